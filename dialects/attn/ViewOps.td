// Views, which only describe memory, and the ops that copy it.

class Attn_ViewOp<string mnemonic, list<Trait> traits = []>
    : Attn_Op<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Attn_Tensor:$result);
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// The result for an input of this shape in another layout; null if that has no such view.
    ActivationType inferType(ActivationType input);
  }];
}

def Attn_TransposeOp : Attn_ViewOp<"transpose"> {
  let summary = "A view with permuted dimensions";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the input, which has any layout.

    ```mlir
    %t = attn.transpose %q [1, 0, 2] : <T x 9 x 64> -> <9 x T x 64, strides [64, 576, 1]>
    ```

    - C1: `permutation` names each dimension once.
    - C2: the result has the permuted shape and strides.
  }];
  let arguments = (ins Attn_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::llvm::ArrayRef<int64_t>":$permutation)>];
  let assemblyFormat = "$input $permutation attr-dict `:` type($input) `->` type($result)";
}

def Attn_ReshapeOp : Attn_ViewOp<"reshape", [KeepsChannels]> {
  let summary = "A view that splits or merges dimensions";
  let description = [{
    ```mlir
    %h = attn.reshape %q : <T x 576> -> <T x 9 x 64>
    ```

    - C1: the number of elements does not change.
    - C2: dimensions that merge are contiguous with each other, and `T`, `R` and `S` stay in place.
    - C3: the result has the strides that follow from the input's.
  }];
  let arguments = (ins Attn_Tensor:$input);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::llvm::ArrayRef<Extent>":$shape)>];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Attn_SliceOp : Attn_ViewOp<"slice"> {
  let summary = "A view of some columns";
  let description = [{
    `result[..., i] = input[..., start + i]`

    ```mlir
    %k = attn.slice %qkv from 576 : <T x 960> -> <T x 192, strides [960, 1]>
    ```

    - C1: the columns are constant in number and lie within the input's.
    - C2: the result has the input's other dimensions, and its strides.
  }];
  let arguments = (ins Attn_Rows:$input, Attn_Count:$start);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$start, "int64_t":$columns)>];
  let assemblyFormat = "$input `from` $start attr-dict `:` type($input) `->` type($result)";
}

def CopyInput : StridedInput<"input", 0> { let emit = "tables.repeatedView($get(), op.getType())"; }

def Attn_ContiguousOp : Attn_KernelOp<"contiguous", "Copy", 5,
    [CopyInput, Out<1>],
    [KeepsChannels]> {
  let summary = "Copies any layout into row-major order";
  let description = [{
    Its launch, `plan.copy`, also repeats a dimension of size 1 to the result's size, by reading it
    with a stride of 0.

    ```mlir
    %c = attn.contiguous %t : <9 x T x 64, strides [64, 576, 1]> -> <9 x T x 64>
    ```

    - C1: the shape does not change.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
  let hasFolder = 1;
  let launchMnemonic = "copy";
  let launchClass = "CopyOp";
}

def Attn_RepeatHeadsOp : Attn_Op<"repeat_heads", [Pure]> {
  let summary = "Copies each KV head once for every query head of its group";
  let description = [{
    `result[h] = input[h / (heads / kv_heads)]`, from any layout.

    ```mlir
    %r = attn.repeat_heads %k : <3 x S x 64> -> <9 x S x 64>
    ```

    - C1: the input is `kv_heads x m x n` and the result `heads x m x n`.
    - C2: `heads` is a multiple of `kv_heads`.
  }];
  let arguments = (ins Attn_Tensor:$input);
  let results = (outs Attn_Buffer:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "int64_t":$heads)>];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Attn_SelectRowsOp : Attn_KernelOp<"select_rows", "SelectRows", 6,
    [Input<"input", 0>, Sequence, Out<1>],
    [KeepsChannels]> {
  let summary = "Copies the rows of the tokens whose logits are wanted";
  let description = [{
    ```mlir
    %r = attn.select_rows %x, %seq : <T x 576> -> <R x 576>
    ```

    - C1: the input is `T x n`.
    - C2: the result is `R x n`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$sequence)>];
}
