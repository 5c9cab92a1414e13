#include "runtime/speculation/pass_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnrt {
namespace {

// All deviations are in the logarithm of a time.

/// Of the slope against the logarithm of the rows, which is alike over a factor of e^kSlopeReach.
constexpr double kSlopeDeviation = 0.2;
constexpr double kSlopeReach = 1.5;
/// Of one span's rise apart from its neighbours'.
constexpr double kStepDeviation = 0.025;
/// Of the level, from one pass to the next.
constexpr double kDrift = 0.015;
constexpr double kFirstNoise = 0.08;
constexpr double kLeastNoise = 0.02;
/// A pass that another process has interrupted counts as this many deviations at most.
constexpr double kMostSurprise = 2;
constexpr double kNoiseMemory = 1 - 1.0 / 32;
constexpr double kMemory = 1 - 1.0 / 512;
/// No row is free, whatever noise may suggest.
constexpr double kLeastSlope = 0.02;

double square(double value) { return value * value; }

} // namespace

PassCost::PassCost(double balancedRows) : noiseVariance_(square(kFirstNoise)) {
  const auto width = [](size_t i) { return std::log(double{1} * kEnds[i] / kEnds[i - 1]); };
  for (size_t i = 1; i < kEnds.size(); ++i) {
    assumed_[i] = std::log((balancedRows + kEnds[i]) / (balancedRows + kEnds[i - 1]));
    for (size_t j = 1; j < kEnds.size(); ++j) {
      const double distance = std::abs(std::log(double{1} * kEnds[i] / kEnds[j]));
      assumedCovariance_[i][j] =
          square(kSlopeDeviation) * width(i) * width(j) * std::exp(-distance / kSlopeReach);
    }
    assumedCovariance_[i][i] += square(kStepDeviation);
  }
  estimate_ = assumed_;
  covariance_ = assumedCovariance_;
}

PassCost::Vector PassCost::sharesOf(int64_t rows) {
  Vector shares = {1};
  for (size_t i = 1; i < kEnds.size() && rows > kEnds[i - 1]; ++i)
    shares[i] = std::min(static_cast<double>(rows - kEnds[i - 1]) / (kEnds[i] - kEnds[i - 1]), 1.0);
  return shares;
}

double PassCost::seconds(int64_t rows) const {
  const size_t i = std::lower_bound(kEnds.begin() + 1, kEnds.end() - 1, rows) - kEnds.begin();
  return std::lerp(secondsAtEnds_[i - 1], secondsAtEnds_[i],
                   static_cast<double>(rows - kEnds[i - 1]) / (kEnds[i] - kEnds[i - 1]));
}

void PassCost::forgetLevel() { knowsLevel_ = false; }

void PassCost::age() {
  for (size_t i = 1; i < kEnds.size(); ++i) {
    estimate_[i] = std::lerp(assumed_[i], estimate_[i], kMemory);
    covariance_[0][i] = covariance_[i][0] *= knowsLevel_ ? kMemory : 0;
    for (size_t j = 1; j < kEnds.size(); ++j)
      covariance_[i][j] += (1 - square(kMemory)) * (assumedCovariance_[i][j] - covariance_[i][j]);
  }
  constexpr double kUnknown = 1e4;
  covariance_[0][0] = knowsLevel_ ? covariance_[0][0] + square(kDrift) : kUnknown;
}

void PassCost::record(int64_t rows, double seconds) {
  age();
  const Vector shares = sharesOf(rows);
  const auto taken = [&](const Vector &entries) {
    return std::inner_product(shares.begin(), shares.end(), entries.begin(), 0.0);
  };
  Vector gain;
  std::ranges::transform(covariance_, gain.begin(), taken);
  const double variance = taken(gain) + noiseVariance_;
  const double limit = kMostSurprise * std::sqrt(variance);
  const double error =
      std::clamp(std::log(std::max(seconds, 1e-9)) - taken(estimate_), -limit, limit);
  for (size_t i = 0; i < kEnds.size(); ++i) {
    estimate_[i] += gain[i] / variance * error;
    for (size_t j = 0; j < kEnds.size(); ++j)
      covariance_[i][j] -= gain[i] * gain[j] / variance;
  }
  if (knowsLevel_)
    noiseVariance_ =
        std::max(noiseVariance_ * std::lerp(square(error) / variance, 1.0, kNoiseMemory),
                 square(kLeastNoise));
  measured_ = knowsLevel_ = true;
  tabulate();
}

void PassCost::tabulate() {
  double logarithm = estimate_[0];
  secondsAtEnds_[0] = std::exp(logarithm);
  for (size_t i = 1; i < kEnds.size(); ++i) {
    logarithm += estimate_[i];
    const double least = 1 + kLeastSlope * (kEnds[i] - kEnds[i - 1]) / kEnds[i];
    secondsAtEnds_[i] = std::max(std::exp(logarithm), secondsAtEnds_[i - 1] * least);
  }
}

} // namespace attnrt
