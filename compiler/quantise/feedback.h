#pragma once

#include "runtime/format/panels.h"

#include <array>
#include <cstdint>
#include <span>

namespace attnc {

/// How the codes of one block make up for each other's rounding.
///
/// An error e in the rotated block costs e^T A e. Completing the squares gives, with the codes
/// taken in `order`,
///
///   sum over i of  cost[i] * (e[i] + sum over j < i of carry[i][j] * e[j])^2
///
/// so each code in turn is rounded to make its own term small.
struct Feedback {
  static constexpr int kSize = attnrt::format::kBlockColumns;
  using Metric = std::array<std::array<double, kSize>, kSize>;

  /// A is `metric`, which is positive definite.
  explicit Feedback(Metric metric);
  /// A is H diag(importance) H. `importance` is positive and has up to 64 entries; padding columns
  /// get the least of them.
  explicit Feedback(std::span<const float> importance);

  /// Where carry[i][0] is in the packed triangle.
  static constexpr int carryRow(int i) { return i * (i - 1) / 2; }

  std::array<uint8_t, kSize> order;
  std::array<float, kSize> cost;
  std::array<float, kSize *(kSize - 1) / 2> carry;
};

} // namespace attnc
