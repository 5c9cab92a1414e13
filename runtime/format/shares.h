#pragma once

#include "runtime/support/arithmetic.h"

namespace attnrt::format {

/// Where a rank's share of `total` things begins, as in attn.gather. It ends where the next rank's
/// begins, and `rank` may be `ranks` for the end of the last.
constexpr int64_t shareStart(int64_t total, int64_t unit, int64_t rank, int64_t ranks) {
  const int64_t units = ceilDiv(total, unit);
  return lesser((rank * (units / ranks) + lesser(rank, units % ranks)) * unit, total);
}

} // namespace attnrt::format
