#include "compiler/calibrate/probes.h"

#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnc {

using namespace attnrt;

namespace {

/// A token this far below the likeliest, in nats, adds nothing to a sum of probabilities.
constexpr float kNegligible = 14;

/// One matrix's errors are no larger than those of rounding all later layers' activations, which
/// change with any nudge. So they are magnified, to about what two bits would leave.
float gainFor(WeightType type) { return std::ldexp(1.0F, format::bitsOf(type) - 2); }

void magnify(Stream &fork, const Stream &trunk, float gain) {
  for (auto &[key, values] : fork.held)
    std::ranges::transform(values, trunk.held.at(key), values.begin(),
                           [&](float value, float base) { return base + gain * (value - base); });
}

/// KL(softmax(expected) || softmax(actual)), in a form that does not cancel when they are close.
double divergence(std::span<const float> expected, const float *actual) {
  const float top = std::ranges::max(expected);
  double total = 0;
  double meanShift = 0;
  double growth = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i] < top - kNegligible)
      continue;
    const double share = std::exp(expected[i] - top);
    const float shift = actual[i] - expected[i];
    total += share;
    meanShift += share * shift;
    growth += share * std::exp(double{shift});
  }
  return std::log(growth / total) - meanShift / total;
}

double cosineDistance(std::span<const float> expected, const float *actual) {
  const auto dot = [&](const float *a, const float *b) {
    return std::inner_product(a, a + expected.size(), b, 0.0);
  };
  return 1 - dot(expected.data(), actual) /
                 std::sqrt(dot(expected.data(), expected.data()) * dot(actual, actual));
}

} // namespace

double outputDistance(const LayerWalk &walk, std::span<const float> expected, const float *actual) {
  return (walk.program().logits >= 0 ? divergence : cosineDistance)(expected, actual);
}

Probes::Probes(LayerWalk &walk, const Cores &cores, std::span<const Passage> passages)
    : walk_(walk), cores_(cores) {
  for (const Passage &passage : passages) {
    trees_.push_back({.trunk = {passage}});
    tokens_ += std::ssize(passage);
  }
}

Status Probes::advance(size_t stage, std::span<const Substitute> rounded,
                       const std::function<void(const Stream &)> &advanced) {
  const bool isLast = stage + 1 == walk_.stages().size();
  for (Tree &tree : trees_) {
    const size_t older = tree.forks.size();
    for (const Substitute &substitute : rounded)
      tree.forks.push_back({tree.trunk, substitute.weight, isLast ? 1 : gainFor(substitute.type)});
    ATTN_TRY(walk_.advance(tree.trunk, stage, {}));
    std::vector<float> expected;
    if (const Tensor &output = walk_.output(); isLast)
      expected.assign(output.data, output.data + output.shape[0] * output.shape[1]);

    for (size_t i = 0; i < tree.forks.size(); ++i) {
      Fork &fork = tree.forks[i];
      const auto substitute = i < older ? std::nullopt : std::optional(rounded[i - older]);
      ATTN_TRY(walk_.advance(fork.stream, stage, {.substitute = substitute}));
      if (isLast)
        ATTN_TRY(judge(fork, expected));
      else if (substitute)
        magnify(fork.stream, tree.trunk, fork.gain);
      advanced(fork.stream);
    }
  }
  return {};
}

Status Probes::judge(const Fork &fork, std::span<const float> expected) {
  const Tensor &output = walk_.output();
  std::vector<double> distances(output.shape[0]);
  ATTN_TRY(cores_.forEach(output.shape[0], [&](int64_t row) {
    const double found = outputDistance(
        walk_, expected.subspan(row * output.shape[1], output.shape[1]), rowAt(output, row));
    distances[row] = std::isfinite(found) ? found : kNegligible;
    return Status();
  }));
  divergences_[fork.weight] += std::accumulate(distances.begin(), distances.end(), 0.0) /
                               (fork.gain * fork.gain * static_cast<double>(tokens_));
  return {};
}

} // namespace attnc
