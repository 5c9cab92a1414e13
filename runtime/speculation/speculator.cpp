#include "runtime/speculation/speculator.h"

#include "runtime/support/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace attnrt {
namespace {

constexpr double kMemory = 1 - 1.0 / 16;

} // namespace

void Speculator::propose(std::span<Proposal> proposals, int64_t room) {
  if (room <= 0 || !passes_.knows(std::ssize(proposals)))
    return;
  const Prices prices = {.passes = passes_,
                         .sequences = std::ssize(proposals),
                         .speedup = std::max(tokens_ / time_, 1.0)};
  for (Proposal &proposal : proposals)
    proposal.most = lesser(proposal.most, room);
  for (const auto &proposer : proposers_)
    proposer->propose(proposals, prices);
  choose(proposals, room, prices);
}

/// A pass's cost depends only on how many guesses it has, so the best choice is of the likeliest.
void Speculator::choose(std::span<Proposal> proposals, int64_t room, const Prices &prices) {
  candidates_.clear();
  for (Proposal &proposal : proposals)
    for (double chance = 1; const Guess &guess : proposal.guesses)
      candidates_.push_back({chance *= guess.odds->chance(), &proposal});
  std::ranges::sort(candidates_, std::greater(), &Candidate::chance);

  int64_t best = 0;
  double bestProfit = 0;
  double gain = 0;
  for (int64_t count = 1; count <= lesser(room, std::ssize(candidates_)); ++count) {
    gain += candidates_[count - 1].chance;
    if (const double profit = gain - prices.ofGuesses(count); profit > bestProfit) {
      best = count;
      bestProfit = profit;
    }
  }
  for (const Candidate &candidate : std::span(candidates_).first(best))
    ++candidate.proposal->chosen;
}

void Speculator::record(const Outcome &outcome) {
  if (std::exchange(lastSequences_, outcome.sequences) != outcome.sequences)
    passes_.forgetLevel();
  const int64_t rows = outcome.sequences + outcome.guesses;
  passes_.record(rows, outcome.passSeconds);
  const double seconds = passes_.seconds(rows) + outcome.proposingSeconds;
  time_ = std::lerp(seconds / passes_.seconds(outcome.sequences), time_, kMemory);
  tokens_ = std::lerp(static_cast<double>(outcome.drawn) / static_cast<double>(outcome.sequences),
                      tokens_, kMemory);
}

void Speculator::judge(const Proposal &proposal, std::span<const int32_t> drawn) {
  bool wasRight = true;
  for (size_t i = 0; wasRight && i < std::min(proposal.guesses.size(), drawn.size()); ++i) {
    wasRight = proposal.guesses[i].token == drawn[i];
    proposal.guesses[i].odds->record(wasRight);
  }
}

bool Speculator::readsStates() const {
  return std::ranges::any_of(proposers_, &Proposer::readsStates);
}

void Speculator::follow(RequestId request, const PrefixCache::Text &text,
                        const SequenceStep &step) {
  if (step.phase == Phase::Prefill)
    passes_.forgetLevel();
  for (const auto &proposer : proposers_)
    proposer->follow(request, text, step);
}

void Speculator::forget(RequestId request, const PrefixCache::Text &text) {
  for (const auto &proposer : proposers_)
    proposer->forget(request, text);
}

} // namespace attnrt
