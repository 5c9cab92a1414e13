#pragma once

#include "attnrt/engine.h"
#include "runtime/engine/executor.h"
#include "runtime/engine/prefix_cache.h"
#include "runtime/sampling/sampler.h"
#include "runtime/speculation/pass_cost.h"

#include <span>
#include <vector>

namespace attnrt {

/// With the token before them, as many as a sequence can be cut back by.
inline constexpr int64_t kMostGuesses = kTrailEntries - 1;

/// How often guesses of one kind have lately been right, when those before them were.
class Odds {
public:
  explicit Odds(double prior) : prior_(prior) {}

  double chance() const { return (right_ + kPriorWeight * prior_) / (all_ + kPriorWeight); }

  void record(bool wasRight) {
    right_ = right_ * kMemory + (wasRight ? 1 : 0);
    all_ = all_ * kMemory + 1;
  }

private:
  static constexpr double kPriorWeight = 6;
  static constexpr double kMemory = 1 - 1.0 / 128;

  double prior_;
  double right_ = 0;
  double all_ = 0;
};

struct Guess {
  int32_t token = 0;
  /// Its proposer's. The speculator records in them whether it was right.
  Odds *odds = nullptr;
};

/// Guesses at one request's next tokens.
struct Proposal {
  RequestId request = 0;
  /// Its prompt and its answer so far. The model has run all but the last token.
  PrefixCache::Text text;
  /// As it will draw the next token.
  const SamplingState *sampling = nullptr;
  /// How many more tokens it may draw, and how many may be guessed now: 0 to kMostGuesses.
  int64_t remaining = 0;
  int64_t most = 0;

  std::vector<Guess> guesses;
  /// How many of those the step is to run, once the speculator has chosen.
  int64_t chosen = 0;
};

/// What time is worth in a step, in the tokens that it would otherwise yield.
struct Prices {
  const PassCost &passes;
  int64_t sequences = 0;
  /// What a sequence has lately gained in the time of a pass without guesses.
  double speedup = 1;

  double ofSeconds(double seconds) const {
    return speedup * static_cast<double>(sequences) * seconds / passes.seconds(sequences);
  }
  /// Of lengthening the pass by that many guesses in all.
  double ofGuesses(int64_t count) const {
    return ofSeconds(passes.seconds(sequences + count) - passes.seconds(sequences));
  }
};

/// A source of guesses. Whatever it guesses, every request draws the same tokens.
class Proposer {
public:
  virtual ~Proposer() = default;

  /// Before a step that only decodes, and has room for guesses. It may extend or replace those of
  /// the proposers before it. Guesses that are not worth running are dropped afterwards, so it
  /// needs `prices` only to weigh its own time.
  virtual void propose(std::span<Proposal> proposals, const Prices &prices) = 0;

  /// Whether the steps that it follows should have the model's hidden states.
  virtual bool readsStates() const { return false; }

  /// After every step, for each request that it served, prompts too. The request has drawn its
  /// tokens, and its sequence has been cut back to those before the last.
  virtual void follow(RequestId, const PrefixCache::Text &, const SequenceStep &) {}

  /// The request has ended or been paused.
  virtual void forget(RequestId request, const PrefixCache::Text &text) = 0;
};

} // namespace attnrt
