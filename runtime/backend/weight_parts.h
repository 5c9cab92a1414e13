#pragma once

#include "runtime/backend/rows.h"

// Kernels whose weights may be a part of a whole: a rank's, or what one processor has of them.
namespace attnrt {

/// The row of the kernel's table that a token takes; -1 if it is another rank's.
[[gnu::always_inline]] inline int64_t ownRow(const kernel::Embed &embed, int32_t token) {
  const int64_t row = token - embed.firstToken;
  return row >= 0 && row < embed.table.rows ? row : -1;
}

[[gnu::always_inline]] inline int64_t allExpertsOf(const kernel::Experts &experts) {
  return experts.allExperts > 0 ? experts.allExperts : experts.down.count;
}

/// The matrix of the kernel's stacks that a route names; -1 if it is in another part.
[[gnu::always_inline]] inline int64_t ownExpert(const kernel::Experts &experts, float route) {
  const int64_t index = indexFrom(route, allExpertsOf(experts) - 1) - experts.firstExpert;
  return index >= 0 && index < experts.down.count ? index : -1;
}

} // namespace attnrt
