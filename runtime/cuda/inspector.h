#pragma once

#include "runtime/cuda/allocator.h"
#include "runtime/cuda/tensors/tensors.h"

namespace attnrt::cuda {

/// Asks the device about a tensor, so that only the answers travel. They are valid once the queue
/// has finished, and until the next question.
class Inspector {
public:
  /// What load() allocates.
  static int64_t bytesFor(const StepLimits &limits);

  Status load(const StepLimits &limits, Allocator &allocator);

  /// Empty if there are too many rows or banned ids.
  std::span<const int32_t> pickTokens(const Tensor &logits, std::span<const WantedPick> rows,
                                      Queue &queue);
  /// Not 0 if there is such a value.
  const int32_t &findNonFinite(const Tensor &tensor, Queue &queue);

private:
  MirroredBuffer questions_; // picks, then banned ids
  MirroredBuffer answers_;
};

} // namespace attnrt::cuda
