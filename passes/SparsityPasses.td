def SkipNeurons : Pass<"attn-skip-neurons", "::mlir::func::FuncOp"> {
  let summary = "Makes a ReLU feed-forward network one op, which skips the neurons that are 0";
  let description = [{
    `down(relu(gate(x)) * up(x))`, or the same without `up`, becomes an `attn.sparse_ffn`. Its up
    matrix and its transposed down matrix are packed by rows. The result is exact. It runs after
    `attn-fuse-bias` and before `attn-fuse-swiglu`.

    With `smooth`, it also takes SiLU and GELU gates, whose neurons are never 0. That pays only once
    `attn-predict-neurons` has given them floors.

    Examples: `test/lit/sparse/skip-neurons.mlir`.
  }];
  let options = [Option<"smooth", "smooth", "bool", "false", "Take gates that are never 0 too">];
}

def PredictNeurons : Pass<"attn-predict-neurons", "::mlir::func::FuncOp"> {
  let summary = "Adds what --sparse-ffn measures to each sparse feed-forward network";
  let description = [{
    Every `attn.sparse_ffn` gets its neurons in the order of a measured firing rate. One with a ReLU
    gate gets its `wanted` from two projections through `rank` values, and then skips gate rows too.
    Any other gets floors.

    The new weights are `measured`. While they are 0, the result is the same as before.

    Examples: `test/lit/sparse/predict-neurons.mlir`.
  }];
  let options = [
    Option<"rank", "rank", "int64_t", "-1", "Of a predictor: 0 for none, or -1 for an eighth of the width">
  ];
}
