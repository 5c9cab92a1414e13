#pragma once

#include "dialects/attn/ops.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

namespace attnc::shard {

/// Where the results of divided products go, before they must be summed. It is the same on all
/// ranks.
class PartialSums {
public:
  using Products = llvm::SmallSetVector<mlir::Operation *, 2>;

  PartialSums(mlir::Block &block, const Products &divided);

  /// The products that must be repeated instead, so that no layer has more than two sums.
  Products excess() const;

  /// Leaves the terms that are whole to rank 0, and adds the all-reduces.
  void complete(bool isFirstRank) const;

private:
  bool isPartial(mlir::Value value) const { return sources_.contains(value); }
  bool goesOn(mlir::Value value) const;
  void dropWholeTerms(mlir::Operation *op) const;

  Products divided_;
  /// Each partial value, with the products that it comes from.
  llvm::MapVector<mlir::Value, Products> sources_;
};

} // namespace attnc::shard
