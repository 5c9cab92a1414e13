def QuantiseWeights : Pass<"attn-quantise-weights", "::mlir::func::FuncOp"> {
  let summary = "Choose each matrix's quantised type and importance (--weight-type q3 to q8)";
  let description = [{
    Every `attn.pack` becomes `q3`, `q4n`, `q5`, `q6` or `q8`, by `bits`. Up to 6 bits, the output
    head and the outer feed-forward matrices get one more, and a table that is only looked up two.
    The stacks of latent attention become `q8`, and a `fixed` one stays as it is. Experts, and
    projections into attention, into and out of a gated product, and into the logits also get an
    `attn.importance`. What a matrix is for comes from the `role` and `layer` of its `attn.weight`,
    at any level, never from names or weight values.

    It adds no importance where the IR has one, where several projections share the matrix, or where
    no weight says anything of the input's channels.

    Examples: `test/lit/passes/quantise-layer.mlir`, `test/lit/passes/quantise-weights.mlir`.
  }];
  let options = [Option<"bits", "bits", "int", "8", "3, 4, 5, 6 or 8">];
}
