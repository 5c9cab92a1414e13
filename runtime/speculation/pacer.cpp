#include "runtime/speculation/pacer.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace attnrt {
namespace {

/// The odds to start from, for a draw with at least this lead.
struct Grade {
  float lead;
  double alone;
  double withHint;
};
constexpr std::array<Grade, 8> kGrades = {{{0, 0.35, 0.5},
                                           {0.3F, 0.45, 0.6},
                                           {0.7F, 0.55, 0.7},
                                           {1.2F, 0.68, 0.8},
                                           {2, 0.8, 0.88},
                                           {3, 0.9, 0.94},
                                           {4.5F, 0.95, 0.97},
                                           {6.5F, 0.98, 0.99}}};

constexpr double kFirstChance = 0.7;
constexpr double kFirstPassShare = 0.1;
constexpr double kMemory = 1 - 1.0 / 16;
/// While it does not draft, it returns to those two at this pace, and so tries again.
constexpr double kIdleMemory = 1 - 1.0 / 256;

} // namespace

DrawOdds::DrawOdds(double trust) {
  for (const Grade &grade : kGrades)
    for (const double chance : {trust * grade.alone, grade.withHint})
      odds_.insert(odds_.end(), 2, Odds(chance));
}

Odds &DrawOdds::of(const Draw &draw, bool hasHint, const SamplingState &sampling) {
  const auto grade =
      std::ranges::upper_bound(kGrades, draw.lead, {}, &Grade::lead) - kGrades.begin() - 1;
  return odds_[4 * grade + (hasHint ? 2 : 0) + (sampling.isGreedy() ? 1 : 0)];
}

Pacer::Pacer() : usualChance_(kFirstChance), passShare_(kFirstPassShare) {}

double Pacer::guessPrice(int64_t more) const {
  return (prices_->ofGuesses(guesses_ + more) - prices_->ofGuesses(guesses_)) /
         static_cast<double>(more);
}

bool Pacer::start(const Prices &prices) {
  prices_ = &prices;
  passPrice_ = prices.ofSeconds(passShare_ * prices.passes.seconds(prices.sequences));
  guesses_ = 0;
  if ((usualChance_ - guessPrice(prices.sequences)) * static_cast<double>(prices.sequences) >
      passPrice_)
    return true;
  usualChance_ = std::lerp(kFirstChance, usualChance_, kIdleMemory);
  passShare_ = std::lerp(kFirstPassShare, passShare_, kIdleMemory);
  return false;
}

void Pacer::recordGuess(const Odds &odds) {
  usualChance_ = std::lerp(odds.chance(), usualChance_, kMemory);
  ++guesses_;
}

void Pacer::recordPass(double seconds) {
  // An interrupted pass counts for no more than twice the usual.
  const double share = seconds / prices_->passes.seconds(prices_->sequences);
  passShare_ = std::lerp(std::min(share, 2 * passShare_), passShare_, kMemory);
}

} // namespace attnrt
