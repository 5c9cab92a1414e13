// What one rank of a sharded model has of a weight, and how ranks combine their results.

def Attn_PartOp : Attn_Op<"part", [Pure]> {
  let summary = "Some stretches of a weight, along one dimension";
  let description = [{
    `bounds` has the start and the end of each stretch. A part of a packed weight has that weight's
    values, so sharding does not change how a model is rounded.

    ```mlir
    %own = attn.part %qkv along 0 [0, 192, 576, 640, 768, 832] : <960 x 576, q4n> -> <320 x 576, q4n>
    ```

    - C1: the stretches are not empty, ascend, and lie within that dimension of the input.
    - C2: the result has as many indices there as they have, and is otherwise like the input.
    - C3: a packed weight's columns are cut once, at whole steps of its type.
    - C4: the input is no part, and only launches use the result.
  }];
  let arguments = (ins Attn_Weight:$input, Attn_Count:$axis, DenseI64ArrayAttr:$bounds);
  let results = (outs Attn_Weight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$axis,
                                 "::llvm::ArrayRef<int64_t>":$bounds)>];
  let assemblyFormat = "$input `along` $axis $bounds attr-dict `:` type($input) `->` type($result)";
}

def Attn_AllReduceOp : Attn_KernelOp<"all_reduce", "AllReduce", 35,
    [Input<"input", 0>, Out<1>],
    [Collective]> {
  let summary = "Gives every rank the sum of all ranks' inputs";
  let description = [{
    ```mlir
    %sum = attn.all_reduce %partial : <T x 576> -> <T x 576>
    ```

    - C1: the input is `rows x n`, with `T` or `R` rows, and is contiguous.
    - C2: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
}

def Attn_GatherOp : Attn_KernelOp<"gather", "Gather", 36,
    [Input<"input", 0>, Count<"unit", 1>, Out<2>],
    [Collective]> {
  let summary = "Gives rank 0 all ranks' columns, in order";
  let description = [{
    The result's columns are shared out in whole `unit`s, as evenly as they can be and with any more
    for the first ranks. On other ranks than 0 the result has no values.

    ```mlir
    %logits = attn.gather %own {unit = 16} : <R x 24576> -> <R x 49152>
    ```

    - C1: the input is `rows x n`, with `T` or `R` rows, and is contiguous.
    - C2: the result has its rows, and at least its columns.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$unit, "int64_t":$columns)>];
}
