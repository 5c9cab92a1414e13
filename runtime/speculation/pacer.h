#pragma once

#include "runtime/speculation/proposer.h"

#include <vector>

// For proposers that run a model once for each guess.
namespace attnrt {

/// Earlier proposers' guesses stand unexamined from this chance on.
inline constexpr double kSureChance = 0.85;

inline bool isNearlySure(const Proposal &proposal) {
  return !proposal.guesses.empty() && proposal.guesses[0].odds->chance() >= kSureChance;
}

/// The odds of a model's draws, by their lead.
class DrawOdds {
public:
  /// At first they are this share of those of a good draft.
  explicit DrawOdds(double trust = 1);

  /// `hasHint` if an earlier proposer has guessed the same.
  Odds &of(const Draw &draw, bool hasHint, const SamplingState &sampling);

private:
  std::vector<Odds> odds_; // [grades of lead][alone, with a hint][sampled, greedy]
};

/// Learns what a proposer's passes take and yield, and says whether another is likely to pay.
class Pacer {
public:
  Pacer();

  /// Whether to make a first pass. `prices` must outlive the last.
  bool start(const Prices &prices);
  void recordGuess(const Odds &odds);
  /// Only of a pass with about one token for each sequence.
  void recordPass(double seconds);

  /// Leaves the chains of guesses that are worth another pass. `chanceOf` gives the chance that all
  /// of one's guesses are right, or 0 if it can have no more.
  template <class Chain>
  void keepWorthwhile(std::vector<Chain> &chains, const auto &chanceOf) const {
    const double price = guessPrice(std::max<int64_t>(std::ssize(chains), 1));
    const auto profit = [&](const Chain &chain) { return chanceOf(chain) * usualChance_ - price; };
    std::erase_if(chains, [&](const Chain &chain) { return profit(chain) <= 0; });
    double expected = 0;
    for (const Chain &chain : chains)
      expected += profit(chain);
    if (expected <= passPrice_)
      chains.clear();
  }

private:
  /// Of each of that many more in the model's pass.
  double guessPrice(int64_t more) const;

  double usualChance_;
  /// A pass of one token for each sequence, as a share of the model's.
  double passShare_;

  // Since start().
  const Prices *prices_ = nullptr;
  double passPrice_ = 0;
  int64_t guesses_ = 0;
};

} // namespace attnrt
