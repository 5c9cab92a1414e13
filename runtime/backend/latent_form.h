#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/sketch.h"
#include "runtime/backend/step.h"
#include "runtime/support/arithmetic.h"

// Which of its two forms of LatentAttention is cheaper for one sequence's part of a step. Only a
// GPU chooses: the CPU always absorbs.
namespace attnrt {

inline AttentionKernel kernelFor(const kernel::Attention &attention, Phase phase) {
  return phase == Phase::Decode ? attention.decodeKernel : attention.prefillKernel;
}

/// Queries at positions below this see all their keys, whatever MoBA, DSA or a sketch would select.
inline int64_t firstSparsePosition(const kernel::LatentAttention &latent, Phase phase) {
  const kernel::Attention &attention = latent.attention;
  const MobaBudget &budget =
      phase == Phase::Decode ? attention.moba.decode : attention.moba.prefill;
  if (kernelFor(attention, phase) == AttentionKernel::Dsa)
    return latent.positions->shape[1];
  if (kernelFor(attention, phase) == AttentionKernel::Moba && budget.topK > 0)
    return greater(budget.denseBelow, budget.topK * attention.layer.summaryBlock);
  if (kernelFor(attention, phase) == AttentionKernel::Sketch)
    return budgetOf(attention.sketch, phase).firstSparse;
  return INT64_MAX;
}

/// Expanding costs r * (dn + dv) more for each earlier key, and absorbing 2r - dn - dv more for
/// each pair of query and key. Selected keys are never expanded, since each query has its own.
inline bool expandsLatents(const kernel::LatentAttention &latent, const StepSequence &sequence) {
  const kernel::Attention &attention = latent.attention;
  const int64_t end = sequence.firstPosition + sequence.tokenCount;
  if (end > firstSparsePosition(latent, sequence.phase))
    return false;
  const int64_t window =
      kernelFor(attention, sequence.phase) == AttentionKernel::Swa ? attention.window : end;
  const auto pairsBelow = [&](int64_t position) {
    const auto growing = static_cast<double>(lesser(position, window));
    return growing * (growing + 1) / 2 + (static_cast<double>(position) - growing) * growing;
  };
  const double pairs = pairsBelow(end) - pairsBelow(sequence.firstPosition);
  const auto earlierKeys = static_cast<double>(lesser(sequence.firstPosition, window - 1));
  const auto rank = static_cast<double>(attention.layer.valueDim);
  const auto expanded = static_cast<double>(latent.keyUp.first.rows + latent.valueUp.first.rows);
  return earlierKeys * rank * expanded < pairs * (2 * rank - expanded);
}

} // namespace attnrt
