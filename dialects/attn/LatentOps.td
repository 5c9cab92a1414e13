// DeepSeek's latent attention (MLA), and the selection of its sparse form (DSA).

def Attn_DsaSelectOp : Attn_CacheReaderOp<"dsa_select", "DsaSelect", 22,
    [Input<"queries", 1>, Input<"weights", 2>, Cache<0>, Out<3>]> {
  let summary = "Selects positions by an indexer's keys";
  let description = [{
    Key `j` scores the sum over `h` of `weights[t, h] * max(0, queries[t, h] . key[j])`. `result[t]`
    is the `top_k` best positions up to the token's own, ascending, and then -1. Ties go to the
    earlier. Of a layer with a stride, it lists the entries that are complete by then.

    ```mlir
    %p = attn.dsa_select %q, %w, %index : <T x 64 x 128>, <T x 64> -> <T x 2048>
    ```

    - C1: the cache comes from an `attn.cache_append`.
    - C2: the queries are `T x heads x key_dim`, and the weights `T x heads`.
    - C3: the result is `T x top_k`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$queries, "::mlir::Value":$weights,
                                 "::mlir::Value":$cache, "int64_t":$topK)>];
}

def Attn_LatentAttentionOp : Attn_CacheReaderOp<"latent_attention", "LatentAttention", 23,
    [Input<"queries", 1>, Cache<0>, Stack<"key_up", 10>, Stack<"value_up", 11>,
     Stack<"query_down", 12>, Input<"angles", 9, "rope">, Input<"positions", 8, "positions">,
     Factor<"scale", 3>, Window<6>, MobaSettings<7, OptionalAttr<Attn_MobaAttr>>,
     SketchSettings<13, OptionalAttr<Attn_SketchAttr>>,
     SelectedKernel<"prefill_kernel", 4>, SelectedKernel<"decode_kernel", 5>, Out<2>],
    [Attends]> {
  let summary = "Causal attention over a latent layer's pages, in the cheaper of two forms";
  let description = [{
    A head's query is `[qn | qr]`, and `rope` rotates `qr` in adjacent pairs. With `c` and `kr` a
    token's cached values and keys:

    ```
    expanded  s = scale * (qn . key_up[h] c + qr . kr)       result = sum of softmax(s) * value_up[h] c
    absorbed  s = scale * (query_down[h] qn . c + qr . kr)   result = value_up[h] * sum of softmax(s) * c
    ```

    `query_down[h]` must be `key_up[h]` transposed, for the runtime chooses a form in each step.
    `window` and `positions` are as in `attn.mask`, and `moba` and `sketch` as in their select ops,
    where they score with `[query_down[h] qn | qr]`. The token at position `p` attends to the first
    `min(top_k, p + 1)` of its positions, each clamped to `0..p`.

    ```mlir
    %o = attn.latent_attention %q, %kv, %key_up, %value_up, %query_down
        rope(%angles : !attn.tensor<T x 64>) {scale = 0.1147 : f32}
        : <T x 16 x 192>, <16 x 128 x 512, q8>, <16 x 128 x 512, q8>, <16 x 512 x 128, q8>
        -> <T x 16 x 128>
    ```

    - C1: the cache comes from an `attn.cache_append`.
    - C2: with `r` its `value_dim`, `key_up` is `heads x dn x r`, `value_up` is `heads x dv x r` of
      the same type, and `query_down` is `heads x r x dn`.
    - C3: the queries are `T x heads x (dn + key_dim)`, and the result `T x heads x dv`.
    - C4: the positions are `T x top_k`.
    - C5: the angles are `T x key_dim`, with `key_dim` even.
    - C6: there is at most one of `window`, `moba`, `sketch` and `positions`.
    - C7: a phase's kernel is one that computes what those say.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$queries, "::mlir::Value":$cache,
                                 "const LatentStacks &":$stacks, "float":$scale)>];
  let extraClassDeclaration = readerDeclaration # [{
    VisibleKeys getVisibleKeys() {
      return {getWindow(), getMobaAttr(), getSketchAttr(), getPositions()};
    }
  }];
  let embeds = "Attention";
}
