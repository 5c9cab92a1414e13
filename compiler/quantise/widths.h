#pragma once

#include "runtime/format/panels.h"

#include <algorithm>
#include <array>

namespace attnc {

/// The types that attnc rounds to, narrowest first.
inline constexpr std::array kWidths = {attnrt::WeightType::Q3, attnrt::WeightType::Q4N,
                                       attnrt::WeightType::Q5, attnrt::WeightType::Q6,
                                       attnrt::WeightType::Q8};

/// The narrowest with at least so many bits, or else the widest.
constexpr attnrt::WeightType typeWithBits(int bits) {
  return *std::ranges::lower_bound(kWidths.begin(), kWidths.end() - 1, bits, {},
                                   [](auto type) { return attnrt::format::bitsOf(type); });
}

constexpr attnrt::WeightType widened(attnrt::WeightType type, int bits) {
  return typeWithBits(attnrt::format::bitsOf(type) + bits);
}

} // namespace attnc
