// Runs of tokens that are pooled into one entry, and attention over such entries.

// A second cache, which may be absent: its layer then has no heads.
def PooledCache : Cache<1> {
  let name = "pooled";
  let storedName = "pooled";
  let member = "pooled";
  let argument = (ins Optional<Attn_Cache>:$pooled);
  let launchArgument = (ins OptionalAttr<FlatSymbolRefAttr>:$pooled);
  let isOptionalOperand = true;
  let lead = "";
  let launchLead = "";
  let clause = "(`pooled` `(` $pooled^ `)`)?";
  let lower = "op.getPooledLayer()";
  let emit = "op.getPooled() ? tables.layer($getAttr()) : -1";
  let storedType = "int = -1";
}

def Attn_TiedAttentionOp : Attn_CacheReaderOp<"tied_attention", "TiedAttention", 24,
    [Input<"queries", 2>, Cache<0>, PooledCache, Input<"positions", 3, "positions">,
     Gain<"norm_gain", 4, "k.attention.layer.keyDim", "norm">, Input<"angles", 5, "rope">,
     Sinks<6, "k.attention">, Factor<"scale", 7>, Count<"window", 8>, FusedEpsilon<9>,
     Flag<"adjacent", 10>, Flag<"trailing", 11>, SelectedKernel<"prefill_kernel", 12>,
     SelectedKernel<"decode_kernel", 13>, Out<14>],
    [Attends]> {
  let summary = "Attention over a window and pooled entries, whose keys are also their values";
  let description = [{
    One softmax covers the last `window` keys of the cache, and the entries of `pooled` that are
    complete at the query's position. With `positions` from `attn.dsa_select`, it takes only those
    entries: as many as are complete, each clamped to them. All else is as in `attn.attention`.

    ```mlir
    %o = attn.tied_attention %q, %recent pooled(%entries) positions(%p : !attn.tensor<T x 512>)
        sinks(%s : !attn.weight<64>) {scale = 0.0442 : f32, window = 128}
        : <T x 64 x 512> -> <T x 64 x 512>
    ```

    - C1: each cache comes from an `attn.cache_append`, and they have one `key_dim`.
    - C2: the queries and the result are `T x heads x key_dim`.
    - C3: the positions are `T x top_k`, and come with `pooled`.
    - C4: `norm_gain` has `key_dim` values, and comes with `norm_epsilon`.
    - C5: the angles are `T x d`, with `d` even and at most `key_dim`.
    - C6: `sinks` has a value for each head.
    - C7: both kernels are `swa`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$queries, "::mlir::Value":$cache, "float":$scale,
                                 "int64_t":$window)>];
  let extraClassDeclaration = readerDeclaration # [{
    VisibleKeys getVisibleKeys() { return {.window = getWindow()}; }
    ::mlir::Attribute removeMobaAttr() { return {}; }
    /// Null without `pooled`.
    ::mlir::FlatSymbolRefAttr getPooledLayer();
  }];
  let embeds = "Attention";
}

def Attn_PoolOp : Attn_CacheReaderOp<"pool", "Pool", 25,
    [Cache<0>, Vector<"bias", 1, "k.stride * k.layer.heads * k.layer.keyDim">, Count<"stride", 2>,
     Out<3>]> {
  let summary = "Pools runs of tokens, with a softmax over the tokens for each channel";
  let description = [{
    At the last token `t` of each run of `stride`, it pools as many runs as the cache has heads: the
    latest through the last head, the one before through the head before, as far as there are any.
    With `h` the head of position `j`:

    ```
    result[t, 0, e] = sum over j of softmax over j (key[j, h, e] + bias[j % stride, h, e]) * value[j, h, e]
    ```

    The other tokens' rows are 0.

    ```mlir
    %entry = attn.pool %inputs, %bias {stride = 4} : <4 x 1024> -> <T x 1 x 512>
    ```

    - C1: the cache comes from an `attn.cache_append`, with keys and values of one size `n`.
    - C2: the bias is `stride x (heads * n)`.
    - C3: the result is `T x 1 x n`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$cache, "::mlir::Value":$bias, "int64_t":$stride)>];
}
