#include "runtime/speculation/pass_cost.h"

#include <algorithm>
#include <cmath>

namespace attnrt {
namespace {

/// A span is settled by this many samples, for this many passes.
constexpr size_t kLeastSamples = 3;
constexpr int64_t kFreshPasses = 128;
/// After this many, its samples are dropped.
constexpr int64_t kStalePasses = 1024;
/// No row is free, whatever noise may suggest.
constexpr double kLeastSlope = 0.05;

} // namespace

double PassCost::Samples::median() const {
  auto sorted = values_;
  const size_t size = std::min(count_, sorted.size());
  // Of two, the longer is the likelier to have been interrupted.
  const size_t middle = (size - 1) / 2;
  std::nth_element(sorted.begin(), sorted.begin() + middle, sorted.begin() + size);
  return sorted[middle];
}

size_t PassCost::spanOf(int64_t rows) {
  return std::lower_bound(kEnds.begin(), kEnds.end() - 1, rows) - kEnds.begin();
}

double PassCost::seconds(int64_t rows) const {
  const size_t i = std::max<size_t>(spanOf(rows), 1);
  return std::lerp(secondsAtEnds_[i - 1], secondsAtEnds_[i],
                   static_cast<double>(rows - kEnds[i - 1]) / (kEnds[i] - kEnds[i - 1]));
}

double PassCost::costAtEnd(size_t span) const {
  const auto isKnown = [&](size_t i) { return spans_[i].factors.count() > 0; };
  const auto cost = [&](size_t known, size_t i) {
    return spans_[known].factors.median() * assumed(kEnds[i]);
  };
  size_t below = span;
  size_t above = span;
  while (below > 0 && !isKnown(below))
    --below;
  while (above + 1 < kEnds.size() && !isKnown(above))
    ++above;
  if (below == above || !isKnown(below) || !isKnown(above))
    return isKnown(below)   ? cost(below, span)
           : isKnown(above) ? cost(above, span)
                            : assumed(kEnds[span]);
  return std::lerp(cost(below, below), cost(above, above),
                   static_cast<double>(kEnds[span] - kEnds[below]) / (kEnds[above] - kEnds[below]));
}

bool PassCost::isSettled(size_t span) const {
  return spans_[span].factors.count() >= kLeastSamples &&
         passes_ - spans_[span].lastPass < kFreshPasses;
}

void PassCost::record(int64_t rows, double seconds) {
  const size_t i = spanOf(rows);
  Span &span = spans_[i];
  const double excess = std::max(seconds, 1e-9) / assumed(rows);
  const bool setsLevel = level_.count() == 0;
  if (setsLevel)
    level_.add(excess / (costAtEnd(i) / assumed(kEnds[i])));
  // A run of passes in one span shows only how the level drifts.
  if (span.factors.count() == 0 || (!setsLevel && (i != lastSpan_ || !isSettled(i))))
    span.factors.add(excess / level_.median());
  if (!setsLevel && span.factors.count() >= kLeastSamples)
    level_.add(excess / span.factors.median());
  span.lastPass = ++passes_;
  lastSpan_ = i;
  for (Span &other : spans_)
    if (passes_ - other.lastPass > kStalePasses)
      other = {};
  tabulate();
}

void PassCost::tabulate() {
  const double level = level_.median();
  secondsAtEnds_[0] = level * costAtEnd(0);
  for (size_t i = 1; i < kEnds.size(); ++i) {
    const int rows = kEnds[i] - kEnds[i - 1];
    const double least = secondsAtEnds_[i - 1] * (1 + kLeastSlope * rows / kEnds[i]);
    const bool isWorthTrying = !isSettled(i) && isSettled(i - 1);
    secondsAtEnds_[i] = isWorthTrying ? least : std::max(level * costAtEnd(i), least);
  }
}

} // namespace attnrt
