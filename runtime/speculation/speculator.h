#pragma once

#include "runtime/speculation/proposer.h"

#include <memory>
#include <span>
#include <vector>

namespace attnrt {

/// Asks the proposers for guesses, and chooses those that are expected to yield more tokens than
/// their time would without them.
class Speculator {
public:
  /// The proposers are asked in order.
  Speculator(std::vector<std::unique_ptr<Proposer>> proposers, const PassCost &passes)
      : proposers_(std::move(proposers)), passes_(passes) {}

  /// For a step that only decodes, with a proposal for each of its sequences: fills in their
  /// guesses, and chooses up to `room` in all.
  void propose(std::span<Proposal> proposals, int64_t room);

  /// What such a step did.
  struct Outcome {
    int64_t sequences = 0;
    int64_t guesses = 0;
    int64_t drawn = 0;
    double proposingSeconds = 0;
    double passSeconds = 0;
  };
  void record(const Outcome &outcome);
  /// Tells the odds of a proposal's guesses, chosen or not, what was drawn in their place.
  static void judge(const Proposal &proposal, std::span<const int32_t> drawn);

  /// As Proposer's.
  bool readsStates() const;
  void follow(RequestId request, const PrefixCache::Text &text, const SequenceStep &step);
  void forget(RequestId request, const PrefixCache::Text &text);

private:
  void choose(std::span<Proposal> proposals, int64_t room, const Prices &prices);

  std::vector<std::unique_ptr<Proposer>> proposers_;
  PassCost passes_;
  int64_t lastSequences_ = 0;
  // Recent means for a step: a sequence's tokens, and the time in passes without guesses.
  double tokens_ = 1;
  double time_ = 1;

  struct Candidate {
    double chance = 0; // that it and all before it are right
    Proposal *proposal = nullptr;
  };
  std::vector<Candidate> candidates_;
};

} // namespace attnrt
