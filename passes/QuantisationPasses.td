def QuantiseWeights : Pass<"attn-quantise-weights", "::mlir::func::FuncOp"> {
  let summary = "Choose each matrix's quantised type and importance (--weight-type q8, q4)";
  let description = [{
    With `bits=8`, every `attn.pack` becomes `q8`. With `bits=4` it becomes `q4`, but for the output
    head and the outer feed-forward matrices (`q5`), a table that is only looked up (`q6`) and the
    stacks of latent attention (`q8`). A `fixed` one stays as it is. Experts, and projections into attention, into and out of a gated
    product, and into the logits also get an `attn.importance`. What a matrix is for comes from
    the `role` and `layer` of its `attn.weight`, at any level, never from names or weight values.

    It adds no importance where the IR has one, where several projections share the matrix, or where
    no weight says anything of the input's channels.

    Examples: `test/lit/passes/quantise-layer.mlir`, `test/lit/passes/quantise-weights.mlir`.
  }];
  let options = [Option<"bits", "bits", "int", "8", "8 or 4">];
}
