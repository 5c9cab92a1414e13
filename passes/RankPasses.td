def Shard : Pass<"attn-shard", "::mlir::ModuleOp"> {
  let summary = "Leaves one rank's part of a model (--ranks)";
  let description = [{
    It starts from the products whose work can be divided with one sum at the end: projections out of
    attention, down projections, experts, sparse networks and the embedding. The output head is divided
    by rows, and gathered. Each then *demands* only some columns of its input, and that demand runs
    backwards through whatever treats heads or channels alone. What a demand cannot pass is repeated.

    A divided product gives a partial sum, which goes on through sums and scalings. Rank 0 alone adds
    the residual or the bias, and an `attn.all_reduce` comes where the whole is first needed. A layer
    that would need more than two has its lightest products repeated instead.

    It runs last, on fused IR with its weight types chosen. All ranks get the same collectives.

    Examples: `test/lit/ranks/shard.mlir`.
  }];
  let options = [
    Option<"ranks", "ranks", "int64_t", "2", "How many there are">,
    Option<"rank", "rank", "int64_t", "0", "Whose part to leave">
  ];
}
