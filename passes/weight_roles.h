#pragma once

#include "dialects/attn/ops.h"

#include <llvm/ADT/DenseMap.h>

#include <optional>

namespace attnc {

/// The operands of the attn.importance that describes a projection's input.
struct ChannelEvidence {
  mlir::Value reader;
  llvm::SmallVector<mlir::Value, 2> sources;
  bool logits = false;
};

/// What each projection of a step is for, by the roles that its weights state, at any -O level.
class WeightRoles {
public:
  explicit WeightRoles(mlir::func::FuncOp function);

  /// Whether the projection's result becomes the step's logits.
  static bool isOutputHead(attn::LinearOp linear);

  /// Whether it is the down matrix of the first or last feed-forward network, or the gate or up
  /// matrix of the last two. Where a network is a mixture, this holds for its shared experts.
  bool isOuterFeedForward(attn::PackOp matrix) const;

  /// The weights that reveal the large channels of the projection's input, if any do.
  std::optional<ChannelEvidence> findEvidence(attn::LinearOp linear) const;

  /// As that, for the input of one of the two stacks of `experts`.
  static std::optional<ChannelEvidence> findEvidence(attn::ExpertsOp experts, attn::PackOp stack);

  /// And for the input of a sparse network's gate and up matrices.
  static ChannelEvidence findEvidence(attn::SparseFfnOp ffn);

private:
  /// An activation, and the gain of a norm that the projection applies to it.
  using Input = std::pair<mlir::Value, mlir::Value>;

  /// The layers of the first and the last feed-forward network.
  int64_t firstLayer_ = INT64_MAX;
  int64_t lastLayer_ = -1;
  /// The gate and up matrices that come before each down projection.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 2>> gatedProducts_;
  /// The value or up matrix that reads each input. Their results pass on linearly, so training
  /// shrinks their columns where the input is large. A softmax or a gate in the way hides that.
  llvm::DenseMap<Input, mlir::Value> linearReaders_;
};

} // namespace attnc
