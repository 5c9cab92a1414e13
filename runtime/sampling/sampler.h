#pragma once

#include "attnrt/sampling.h"
#include "runtime/backend/step.h"

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace attnrt {

/// What sampling remembers of one sequence. A draw depends only on this and the logits, and its
/// randomness only on the seed and the position.
class SamplingState {
public:
  /// `settings` are valid. `banned` must outlive the state.
  SamplingState(const Sampling &settings, std::span<const int32_t> prompt,
                std::span<const int32_t> banned);

  /// Replaces the banned tokens.
  void ban(std::span<const int32_t> banned) { banned_ = banned; }

  /// Moves on to the next position.
  void append(int32_t token);

  bool isGreedy() const { return settings_.temperature == 0; }
  /// The next draw, unless it has biases or penalties. Each later one is at the next position.
  std::optional<RandomDraw> plainDraw() const;

private:
  friend class Sampler;

  bool shiftsLogits() const;
  bool changesLogits() const { return shiftsLogits() || !banned_.empty(); }

  Sampling settings_;
  std::span<const int32_t> banned_;
  std::vector<int32_t> penalised_;        // sorted and distinct; empty without a penalty
  std::map<int32_t, int32_t> timesDrawn_; // empty without a presence or frequency penalty
  uint64_t seed_;
  int64_t position_;
};

struct Draw {
  int32_t token = 0;
  /// By how much its logit could fall before another token would be drawn.
  float lead = 0;
};

/// Says which tokens may come next.
class TokenFilter {
public:
  virtual bool admits(int32_t token) = 0;
  /// The same for every token at once, a bit each. It may cost as much as thousands of the above.
  virtual std::span<const uint32_t> mask() = 0;

protected:
  ~TokenFilter() = default;
};

/// Draws tokens in time linear in the vocabulary. It holds only scratch space, which all sequences
/// share and which stops growing after the first draws.
///
/// A random draw adds Gumbel noise to each score and takes the largest. So two models whose logits
/// are alike mostly draw the same token from the same state.
class Sampler {
public:
  /// Draws an index into `logits`, which are finite and not all banned.
  Draw draw(std::span<const float> logits, const SamplingState &state);
  /// As if the tokens that the filter refuses were banned; nothing if that leaves none. Where it
  /// can, it asks only about the likeliest, and the others then count towards top-k and top-p.
  std::optional<int32_t> drawAdmitted(std::span<const float> logits, const SamplingState &state,
                                      TokenFilter &filter);

private:
  /// A place in the ranking by score, then id. It admits those that rank no lower.
  struct Rank {
    float score = 0;
    int32_t id = 0;

    bool admits(const Rank &other) const {
      return other.score > score || (other.score == score && other.id <= id);
    }
  };

  std::span<const float> adjust(std::span<const float> logits, const SamplingState &state);
  void scan(std::span<const float> scores);
  /// From what was scanned.
  Draw pick(const SamplingState &state);
  /// Makes what was scanned the sampler's own to change.
  void ownScores();
  /// Takes a token out of what was scanned.
  void ban(int32_t token);
  /// Bans the refused among the best scores. Returns whether enough others were among them.
  bool siftLeaders(const SamplingState &state, TokenFilter &filter);
  Draw largest() const;
  Draw drawAtRandom(const SamplingState &state);
  /// The largest after noise, among those that `last` admits and min-p keeps.
  Draw race(const Rank &last, const SamplingState &state) const;
  /// The lowest of the `count` best.
  Rank lastOfBest(size_t count);
  /// The probability of those that `last` admits, over the likeliest token's.
  double weightOf(const Rank &last, float temperature) const;
  std::span<const float> block(size_t index) const;

  std::vector<float> adjusted_; // [vocabulary]
  std::span<const float> scores_;
  std::vector<float> maxima_; // [blocks]
  std::vector<float> rankedMaxima_;
  size_t bestBlock_ = 0;
  std::vector<Rank> ranked_;
};

} // namespace attnrt
