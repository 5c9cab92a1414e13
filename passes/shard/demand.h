#pragma once

#include "passes/shard/columns.h"

#include <llvm/ADT/DenseMap.h>

namespace attnc::shard {

/// What is left of an op on one rank. It has the whole of any operand that is not listed.
struct Cut {
  struct Operand {
    unsigned index;
    Columns columns;
    /// Of a weight.
    int64_t axis = 0;
  };

  Columns result;
  llvm::SmallVector<Operand, 3> operands;

  /// Of that value wherever the op has it; it may be null.
  void keep(mlir::Operation *op, mlir::Value value, const Columns &columns, int64_t axis = 0);
};

using Cuts = llvm::DenseMap<mlir::Operation *, Cut>;

/// Given the cuts of some ops, its terminator's among them, cuts every other op of the block to
/// what its users demand of it.
Cuts followDemand(mlir::Block &block, const Cuts &given);

/// The rows of a gate and an up matrix that are interleaved, for those runs of neurons.
inline Columns interleavedRows(const Columns &neurons) {
  constexpr int64_t kRun = attn::InterleaveRowsOp::kRunRows;
  return neurons.runs(kRun).times(2 * kRun);
}

/// How many columns of a value belong to one head, and to a group of heads that share their keys.
struct HeadWidths {
  int64_t head = 1;
  int64_t group = 1;
};
/// Of the heads that the value was last made of; 1 if it was not.
HeadWidths headWidthsOf(mlir::Value value);

} // namespace attnc::shard
