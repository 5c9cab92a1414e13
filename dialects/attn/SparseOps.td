// Feed-forward networks that skip the neurons which do not fire, and their weights.

def Attn_SparseFfnOp : Attn_KernelOp<"sparse_ffn", "SparseFfn", 34,
    [Input<"input", 0>, NeuronMatrix<"gate", 1>, NeuronMatrix<"down", 2>,
     NeuronMatrix<"up", 3, "up">, Vector<"gate_bias", 4, "k.gate.rows", "gate_bias">,
     Vector<"up_bias", 5, "k.gate.rows", "up_bias">, Vector<"floors", 6, "k.gate.rows", "floors">,
     Input<"wanted", 7, "wanted">, Residual<8>] # GatingFields<9, 13>.fields # [Out<14>],
    [TokenWise, NamedByWeight]> {
  let summary = "A feed-forward network that reads only the weights of the neurons that fire";
  let description = [{
    Each matrix has a row for each neuron. With `f` and its settings as in `attn.gate`:

    ```
    a[i]   = f(gate[i] . input + gate_bias[i])
    result = residual + sum over the i that fire of a[i] * (up[i] . input + up_bias[i]) * down[i]
    ```

    Without `up`, its factor is 1. A neuron fires unless its `wanted` is below 0, `a` is 0, or `|a|` is
    below its floor. Of a matrix that is packed by rows, only the rows that some token needs are read.

    ```mlir
    %y = attn.sparse_ffn %x, %gate, %down up(%up : !attn.weight<11008 x 4096, q4n>)
        {gate_function = #attn.function<relu>}
        : <T x 4096>, <11008 x 4096, q4n>, <11008 x 4096, q4n> -> <T x 4096>
    ```

    - C1: the input is `rows x n`, with `T` or `R` rows, and each matrix is `neurons x n`.
    - C2: the biases and the floors have a value for each neuron, and `wanted` is `rows x neurons`.
    - C3: the result and `residual` have the input's shape.
    - C4: `down` is packed by rows, and `up_bias` comes with `up`.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "const NeuronMatrices &":$matrices)>];
}

def Attn_TransposedOp : Attn_Op<"transposed", [Pure]> {
  let summary = "A matrix with its columns as rows";
  let description = [{
    ```mlir
    %by_neuron = attn.transposed %down : <4096 x 11008> -> <11008 x 4096>
    ```

    - C1: from `n x k`, the result is `k x n`.
  }];
  let arguments = (ins Attn_PlainWeight:$input);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Attn_SortRowsOp : Attn_Op<"sort_rows", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The rows of a matrix or a vector, in descending order of their keys";
  let description = [{
    Rows with equal keys keep their order.

    ```mlir
    %hot_first = attn.sort_rows %up by %rates : <11008 x 4096>, <11008>
    ```

    - C1: the input is no stack, and `keys` has a value for each of its rows.
  }];
  let arguments = (ins Attn_PlainWeight:$input, Attn_PlainWeight:$keys);
  let results = (outs Attn_PlainWeight:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$keys)>];
  let assemblyFormat = "$input `by` $keys attr-dict `:` type($input) `,` type($keys)";
}
