// Several residual streams, which a sublayer reads and writes through weights of each token's own.

def Attn_MergeStreamsOp : Attn_KernelOp<"merge_streams", "MergeStreams", 26,
    [Input<"streams", 0>, Input<"logits", 1>, Vector<"scales", 2, "1">,
     Vector<"bias", 3, "rowLength(*k.logits)">, Factor<"epsilon", 4>, Out<5>],
    [TokenWise, Rowwise<8>]> {
  let summary = "A weighted sum of a token's residual streams";
  let description = [{
    A row of `streams` is `n` streams, end to end.

    ```
    result = sum over j < n of (sigmoid(logits[j] * scales[0] + bias[j]) + epsilon) * streams[j]
    ```

    The logits, scales and bias may go on with those of an `attn.update_streams`.

    ```mlir
    %x = attn.merge_streams %streams, %logits, %scales, %bias {epsilon = 1.0e-6 : f32}
        : <T x 16384>, <T x 24>, <3>, <24> -> <T x 4096>
    ```

    - C1: the streams are `rows x (n * width)` and the result `rows x width`, with `n` at most 8.
    - C2: there are `n` logits in a row and 1 scale, or `n * (n + 2)` and 3.
    - C3: the bias has a value for each logit.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$streams, "const StreamWeights &":$weights,
                                 "int64_t":$width)>];
}

def Attn_UpdateStreamsOp : Attn_KernelOp<"update_streams", "UpdateStreams", 27,
    [Input<"streams", 0>, Input<"logits", 1>, Vector<"scales", 2, "3">,
     Vector<"bias", 3, "rowLength(*k.logits)">, Input<"update", 4>, Factor<"epsilon", 5>,
     Count<"iterations", 6>, Out<7>],
    [TokenWise, Rowwise<10>]> {
  let summary = "Mixes a token's residual streams, and adds a sublayer's result to each";
  let description = [{
    A row of logits is `n` that `attn.merge_streams` uses, `n` for `post` and `n x n` for `mix`. Each
    of the three parts is multiplied by its scale, and then has the bias added.

    ```
    result[k] = 2 * sigmoid(post[k]) * update + sum over j of sinkhorn(mix)[j, k] * streams[j]
    ```

    `sinkhorn` takes the softmax of each row plus `epsilon`, and then divides columns and rows in
    turn by their sums plus `epsilon`, until it has divided the columns `iterations` times.

    ```mlir
    %next = attn.update_streams %streams, %logits, %scales, %bias, %y
        {epsilon = 1.0e-6 : f32, iterations = 20}
        : <T x 16384>, <T x 24>, <3>, <24>, <T x 4096> -> <T x 16384>
    ```

    - C1: the streams and the result are `rows x (n * width)` and the update `rows x width`, with
      `n` at most 8.
    - C2: there are `n * (n + 2)` logits in a row, and 3 scales.
    - C3: the bias has a value for each logit.
    - C4: there are at most 1000 iterations.
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$streams, "const StreamWeights &":$weights,
                                 "::mlir::Value":$update, "int64_t":$iterations)>];
}
