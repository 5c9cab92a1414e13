#pragma once

#include "compiler/emit/emit.h"
#include "dialects/plan/ops.h"

#include <llvm/ADT/DenseMap.h>

#include <tuple>

namespace attnc::emit {

/// A weight's entry, but for its offset and checksums.
attnrt::fb::WeightT describeWeight(mlir::Value value);

/// Fills one program's tables of slots, views and cache layers, and the plan's of weights, and
/// gives the index by which a kernel refers to an entry. Entries are added on first use, and an
/// absent value's index is -1.
class Tables {
public:
  /// `entry` and `out` must outlive this.
  Tables(plan::ProgramOp program, attnrt::fb::EntryT &entry, Program &out);

  int32_t view(mlir::Value tensor);

  /// The tensor with the shape of `target`: dimensions of size 1 repeat, with a stride of 0.
  int32_t repeatedView(mlir::Value tensor, attn::ActivationType target);

  /// Leaves the weight's offset to be filled in. A matrix that an earlier program has packed in the
  /// same type is shared, though this one might have rounded it with other importances.
  int32_t weight(mlir::Value weight);

  /// Adds the layer, which is appended to once and before it is read.
  int32_t addLayer(plan::CacheAppendOp append);
  int32_t layer(mlir::FlatSymbolRefAttr name) const { return layers_.at(name); }
  /// Adds a recurrent layer, for the one launch that uses it.
  int32_t addState(int64_t stateSize, int64_t entrySize);

private:
  /// A matrix's name, file and packed type, and the bounds of its part.
  using Source = std::tuple<mlir::Attribute, mlir::Attribute, mlir::Type, mlir::Attribute>;
  /// Nothing unless it is one tensor of the checkpoint, packed as it is.
  static std::optional<Source> sourceOf(mlir::Value weight);

  attnrt::fb::EntryT &entry_;
  Program &out_;
  mlir::SymbolTable symbols_;
  llvm::DenseMap<mlir::Value, int32_t> slots_;
  /// By slot, offset, the tensor's type and the type that it is repeated to.
  llvm::DenseMap<std::tuple<int32_t, int64_t, mlir::Type, mlir::Type>, int32_t> views_;
  llvm::DenseMap<mlir::Value, int32_t> weights_;
  llvm::DenseMap<Source, int32_t> earlierMatrices_;
  llvm::DenseMap<mlir::Attribute, int32_t> layers_;
};

} // namespace attnc::emit
