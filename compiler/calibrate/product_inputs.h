#pragma once

#include "compiler/calibrate/layer_walk.h"

// What each matrix of a model is multiplied by, on real text, whatever has been fused around it.
namespace attnc {

struct MatrixId {
  /// Among the plan's weights.
  size_t weight = 0;
  /// Within a stack; else 0.
  int64_t index = 0;

  auto operator<=>(const MatrixId &) const = default;
};

/// Where a row of inputs comes from.
struct RowOrigin {
  /// Of its token, in its passage.
  int32_t position = 0;
  /// The router sent the token to other experts than this one.
  bool borrowed = false;
};

class InputListener {
public:
  /// Whether anything is to be heard of that weight.
  virtual bool wants(size_t weight) const = 0;
  /// An expert with fewer tokens than this borrows the rest from the others.
  virtual int64_t leastExpertRows(const attnrt::Matrix &gateUp) const = 0;

  /// `rows[origins.size()][columns]` are after any norm. Those of a down projection are the
  /// activations of its network's neurons.
  virtual attnrt::Status take(MatrixId matrix, const attnrt::Tensor &rows,
                              std::span<const RowOrigin> origins) = 0;
  /// It has had all its rows. One expert is finished before the next has any.
  virtual attnrt::Status finish(MatrixId matrix) = 0;

protected:
  ~InputListener() = default;
};

/// The weights that measureStage can tell of, by stage. One that several launches multiply by is
/// heard in the last of them.
std::vector<std::vector<size_t>> measurableWeights(const LayerWalk &walk);

/// Takes the streams through a stage, and tells the listener the inputs of its products.
/// `advanced` is called after each stream.
attnrt::Status measureStage(LayerWalk &walk, size_t stage, std::span<Stream> streams,
                            const Cores &cores, InputListener &listener,
                            const std::function<void(const Stream &)> &advanced);

} // namespace attnc
