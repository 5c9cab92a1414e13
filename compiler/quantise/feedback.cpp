#include "compiler/quantise/feedback.h"

#include <algorithm>
#include <numeric>

namespace attnc {
namespace {

constexpr int kSize = Feedback::kSize;

/// No column counts for more than this many of the block's least important one, which keeps A
/// positive definite when it is built in f32.
constexpr double kMostRatio = 16384;

/// The squared error of the least important column grows by a little more than the geometric mean
/// of the ratios. Holding that to 3 loses less than one bit, however wrong the importance is.
constexpr double kMostProduct = 3.43e30; // 3^64

/// Each column's importance over the least, which is raised until the product is within its limit.
std::array<float, kSize> limitedRatios(std::span<const float> importance) {
  std::array<float, kSize> ratios;
  ratios.fill(1);
  for (double floor = std::ranges::min(importance);; floor *= 1.25) {
    double product = 1;
    for (size_t i = 0; i < importance.size(); ++i) {
      ratios[i] = static_cast<float>(std::clamp(importance[i] / floor, 1.0, kMostRatio));
      product *= ratios[i];
    }
    if (product <= kMostProduct)
      return ratios;
  }
}

/// H diag(importance) H, up to a factor. Its entry (i, j) depends only on i xor j.
Feedback::Metric rotatedMetric(std::span<const float> importance) {
  std::array<float, kSize> spectrum = limitedRatios(importance);
  attnrt::format::hadamard(spectrum.data(), kSize);
  Feedback::Metric metric;
  for (int i = 0; i < kSize; ++i)
    for (int j = 0; j < kSize; ++j)
      metric[i][j] = spectrum[i ^ j];
  return metric;
}

} // namespace

Feedback::Feedback(std::span<const float> importance) : Feedback(rotatedMetric(importance)) {}

Feedback::Feedback(Metric metric) {
  std::iota(order.begin(), order.end(), 0);
  // An LDL^T factorisation from the last code to the first; a code's row is final once it is
  // chosen. The costs have one product in any order, and the least pivot first makes their sum
  // smaller.
  for (int i = kSize - 1; i >= 0; --i) {
    const auto open = std::span(order).first(i + 1);
    std::swap(order[i], *std::ranges::min_element(open, {}, [&](int c) { return metric[c][c]; }));
    const auto pivot = metric[order[i]];
    for (const int other : open.first(i)) {
      const double share = pivot[other] / pivot[order[i]];
      for (int j = 0; j < kSize; ++j)
        metric[other][j] -= share * pivot[j];
    }
  }
  for (int i = 0; i < kSize; ++i) {
    const auto &row = metric[order[i]];
    cost[i] = static_cast<float>(row[order[i]]);
    for (int j = 0; j < i; ++j)
      carry[carryRow(i) + j] = static_cast<float>(row[order[j]] / row[order[i]]);
  }
}

} // namespace attnc
