// Weights and what is done to them. The plan writer evaluates these ops; none becomes a launch.

def Attn_WeightOp : Attn_Op<"weight", [Pure]> {
  let summary = "A tensor of the checkpoint, by name";
  let description = [{
    ```mlir
    %w = attn.weight "model.norm.weight" : <576>
    %e = attn.weight "model.layers.3.mlp.experts.*.up_proj.weight"
        {layer = 3, role = #attn.role<up>} : <256 x 2048 x 7168>
    ```

    With `file`, the tensor is in that safetensors file beside the checkpoint. A name with a `*`
    stands for a stack of tensors, whose names have 0, 1, 2... in its place.

    With `plus_one`, a vector is the stored one plus 1. With `ones` it is all 1, and the checkpoint
    has no such tensor. These are the gains of some norms. Nor has it a `measured` one, whose values
    `--sparse-ffn` finds by running the model. Without that they are 0.

    `layer` is the model's layer that it belongs to, and with it the launches that apply it or follow
    from those. `role` is what a matrix is for, which decides how it is quantised:

    | Role | Matrix |
    |---|---|
    | `embedding`, `head` | The table of tokens, which may also give the logits; a matrix that only gives them. |
    | `query`, `key`, `value`, `output` | Into attention and out of it. What makes MLA's latent is its `value`. |
    | `expansion`, `indexer` | From MLA's latent to keys and values, or of a layer's own embedding; into DSA's indexer. |
    | `gate`, `up`, `down`, `router` | Of a feed-forward network or of experts. |

    - C1: the name is not empty.
    - C2: only a stack's name has a `*`, and at most one.
    - C3: only a vector has `plus_one` or `ones`, and not both.
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<StrAttr>:$file, OptionalAttr<Attn_Count>:$layer,
                       OptionalAttr<Attn_WeightRoleAttr>:$role, UnitAttr:$plus_one,
                       UnitAttr:$ones, UnitAttr:$measured);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "::llvm::ArrayRef<int64_t>":$shape,
                                 CArg<"::llvm::StringRef", "{}">:$file)>];
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Attn_AdaptOp : Attn_Op<"adapt", [Pure]> {
  let summary = "What a LoRA adapter makes of a tensor of the checkpoint";
  let description = [{
    `adapter` counts those that the compiler is given, from 0, and `name` is the tensor's in it. As for
    `attn.weight`, a `*` stands for each index of a stack. The adapter may have any of a whole tensor,
    two factors, and a length for each row:

    ```
    sum = (whole or input) + scale * up * down
    result[i] = length[i] * sum[i] / |sum[i]|, or sum[i]
    ```

    This is computed in f32, before anything is rounded. See [adapters](../adapters.md).

    ```mlir
    %w = attn.weight "model.layers.0.self_attn.q_proj.weight" : <576 x 576>
    %m = attn.adapt %w as "model.layers.0.self_attn.q_proj.weight" by 0 : <576 x 576> -> <576 x 576>
    ```

    - C1: the input is an `attn.weight`, or the result of an earlier adapter.
    - C2: the shape does not change, but for the rows of a matrix: an adapter may bring more tokens.
    - C3: only a stack's name has a `*`, and at most one.
  }];
  let arguments = (ins Attn_PlainWeight:$input, StrAttr:$name, Attn_Count:$adapter);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::llvm::StringRef":$name,
                                 "int64_t":$adapter)>];
  let assemblyFormat =
      "$input `as` $name `by` $adapter attr-dict `:` type($input) `->` type($result)";
}

def Attn_ConcatRowsOp : Attn_Op<"concat_rows", [Pure]> {
  let summary = "The rows of several weights, one after another";
  let description = [{
    ```mlir
    %w = attn.concat_rows %a, %b : !attn.weight<8 x 4>, !attn.weight<2 x 4> -> <10 x 4>
    ```

    - C1: there is an input, and the inputs differ only in their rows. None is a stack.
    - C2: the result has all their rows.
  }];
  let arguments = (ins Variadic<Attn_PlainWeight>:$inputs);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$inputs)>];
  let assemblyFormat = "$inputs attr-dict `:` type($inputs) `->` type($result)";
  let hasFolder = 1;
}

def Attn_InterleaveRowsOp : Attn_Op<"interleave_rows", [Pure, AllTypesMatch<["gate", "up"]>]> {
  let summary = "Alternates 16 rows of one weight with 16 of another";
  let description = [{
    Row `32 * (i / 16) + i % 16` of the result is `gate[i]`, and the row 16 after it is `up[i]`.
    The rest are 0. This is the matrix, or the bias, of an `attn.linear` with `swiglu`. Stacks
    are interleaved matrix by matrix.

    ```mlir
    %w = attn.interleave_rows %gate, %up : <20 x 4> -> <64 x 4>
    ```

    - C1: from `n` rows, the result has `2 * roundUp(n, 16)`; its other dimensions are the inputs'.
  }];
  let arguments = (ins Attn_PlainWeight:$gate, Attn_PlainWeight:$up);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$gate, "::mlir::Value":$up)>];
  let assemblyFormat = "$gate `,` $up attr-dict `:` type($gate) `->` type($result)";
  let extraClassDeclaration = [{
    static constexpr int64_t kRunRows = 16;
    static constexpr int64_t getInterleavedRows(int64_t rows) {
      return (rows + kRunRows - 1) / kRunRows * 2 * kRunRows;
    }
  }];
}

def Attn_HeadRowsOp : Attn_Op<"head_rows", [Pure]> {
  let summary = "Some rows of each head of a matrix, as a stack";
  let description = [{
    The input's rows are `heads` equal runs. Matrix `h` of the result is `m` rows of run `h`, from
    `start` on, transposed if `transpose`.

    ```mlir
    %value_up = attn.head_rows %kv_b from 128 : <4096 x 512> -> <16 x 128 x 512>
    %query_down = attn.head_rows %kv_b from 0 {transpose} : <4096 x 512> -> <16 x 512 x 128>
    ```

    - C1: from `n x k`, the result is `heads x m x k`, or `heads x k x m` if transposed.
    - C2: `heads` divides `n`, and the rows lie within a run.
  }];
  let arguments = (ins Attn_PlainWeight:$input, Attn_Count:$start, UnitAttr:$transpose);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "const HeadRows &":$rows)>];
  let assemblyFormat = "$input `from` $start attr-dict `:` type($input) `->` type($result)";
}

def Attn_TakeRowsOp : Attn_Op<"take_rows", [Pure]> {
  let summary = "Some rows of a matrix or a vector, at even distances";
  let description = [{
    The result's rows are counted with one digit for each of `counts`, the last the fastest. Row
    `(i, j, ...)` is row `start + i * strides[0] + j * strides[1] + ...` of the input.

    ```mlir
    %k = attn.take_rows %qkv from 576 counts [192] strides [1] : <960 x 576> -> <192 x 576>
    %gates = attn.take_rows %q from 64 counts [9, 64] strides [128, 1] : <1152 x 576> -> <576 x 576>
    ```

    - C1: there are 1 to 4 counts and as many strides, all positive, and the rows lie within the
      input, which is no stack.
    - C2: the result has as many rows as the product of the counts, and the input's columns.
  }];
  let arguments = (ins Attn_PlainWeight:$input, Attn_Count:$start, DenseI64ArrayAttr:$counts,
                       DenseI64ArrayAttr:$strides);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$start,
                                 "::llvm::ArrayRef<int64_t>":$counts,
                                 "::llvm::ArrayRef<int64_t>":$strides)>];
  let assemblyFormat = [{
    $input `from` $start `counts` $counts `strides` $strides
    attr-dict `:` type($input) `->` type($result)
  }];
}

def Attn_SliceColumnsOp : Attn_Op<"slice_columns", [Pure]> {
  let summary = "Adjacent columns of a matrix";
  let description = [{
    A projection of two inputs that are put end to end is the sum of a projection of each.

    ```mlir
    %right = attn.slice_columns %w from 576 : <576 x 1152> -> <576 x 576>
    ```

    - C1: from `n x k`, the result is `n x m`, where `start + m` is at most `k`.
  }];
  let arguments = (ins Attn_PlainWeight:$input, Attn_Count:$start);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$start, "int64_t":$count)>];
  let assemblyFormat = "$input `from` $start attr-dict `:` type($input) `->` type($result)";
}

def Attn_ImportanceOp : Attn_Op<"importance", [Pure]> {
  let summary = "Estimates from weights alone how large each channel of an activation is";
  let description = [{
    `reader` is a matrix that the activation is multiplied by, and row `j` of each source takes part
    in making channel `j`: a norm's gain, or the two matrices of a gated product. With `c[j]` the mean
    square of the reader's column, and `p[j]` the product of the mean squares of the sources' rows,
    each divided by its median:

    ```
    result = 1 + p^2 + 1 / c^3
    result = 0.3 + p^2 * c        with `logits`, for the output head
    ```

    [Quantisation](../quantisation.md) gives the reasons. Each matrix of a stack that reads has an
    estimate of its own, from the matching matrix of a source that is a stack.

    ```mlir
    %i = attn.importance %v from(%gain : !attn.weight<576>) : <192 x 576> -> <576>
    ```

    - C1: the reader is `n x k` and the result `k`, or they are `count x n x k` and `count x k`.
    - C2: each source has `k` rows, and is a stack only if the reader is one of as many matrices.
    - C3: only `attn.pack` uses the result, as its `importance`.
  }];
  let arguments = (ins Attn_PlainWeight:$reader, Variadic<Attn_PlainWeight>:$sources,
                       UnitAttr:$logits);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$reader, "::mlir::ValueRange":$sources,
                                 "bool":$logits)>];
  let assemblyFormat = [{
    $reader (`from` `(` $sources^ `:` type($sources) `)`)?
    attr-dict `:` type($reader) `->` type($result)
  }];
}

def Attn_PackOp : Attn_Op<"pack", [Pure]> {
  let summary = "Converts or quantises a matrix or a stack, and lays it out in panels";
  let description = [{
    Quantising seeks the least sum over columns of `importance * error^2`; without `importance`,
    columns count alike. Conversion to a floating-point type has no use for it.

    With `fixed`, the type stays whatever `--weight-type` says: a router's rounding errors would
    change which experts run. With `by_rows`, each row's bytes lie together, so that
    `attn.sparse_ffn` can read single rows.

    ```mlir
    %p = attn.pack %w : <576 x 1536> -> <576 x 1536, bf16>
    %q = attn.pack %w importance(%i : !attn.weight<1536>)
        : <576 x 1536> -> <576 x 1536, q4>
    ```

    - C1: the shape does not change.
    - C2: `importance` comes from an `attn.importance`, and has one value for each column of each
      matrix.
    - C3: only `attn.sparse_ffn` reads a matrix that is packed by rows.
  }];
  let arguments = (ins Attn_PlainWeight:$input, Optional<Attn_PlainWeight>:$importance,
                       UnitAttr:$fixed, UnitAttr:$by_rows);
  let results = (outs Attn_Packed:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "WeightType":$type)>];
  let assemblyFormat = [{
    $input (`importance` `(` $importance^ `:` type($importance) `)`)?
    attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDeclaration = [{
    WeightType getWeightType() { return *getType().getPacking(); }
    /// Users read any packing, so nothing else needs to change.
    void setWeightType(WeightType type) {
      getResult().setType(ParameterType::get(getContext(), getType().getShape(), type));
    }
  }];
}
