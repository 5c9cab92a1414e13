#pragma once

#include "attnrt/sampling.h"

#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

namespace attnrt {

/// What sampling remembers of one sequence. Each has its own generator, so that its tokens do not
/// depend on its neighbours in a batch.
class SamplingState {
public:
  /// `settings` are valid. `banned` must outlive the state.
  SamplingState(const Sampling &settings, std::span<const int32_t> prompt,
                std::span<const int32_t> banned);

  /// Replaces the banned tokens.
  void ban(std::span<const int32_t> banned) { banned_ = banned; }

  /// Whether every draw is the largest raw logit that is not banned.
  bool takesLargestLogit() const { return settings_.temperature == 0 && !shiftsLogits(); }

private:
  friend class Sampler;

  bool shiftsLogits() const;
  bool changesLogits() const { return shiftsLogits() || !banned_.empty(); }
  void remember(int32_t token);
  /// In [0, 1).
  double uniform();

  Sampling settings_;
  std::span<const int32_t> banned_;
  std::vector<int32_t> penalised_;        // sorted and distinct; empty without a penalty
  std::map<int32_t, int32_t> timesDrawn_; // empty without a presence or frequency penalty
  std::mt19937_64 generator_;
};

/// Draws tokens in time linear in the vocabulary. It holds only scratch space, which all sequences
/// share and which stops growing after the first draws.
class Sampler {
public:
  /// Draws an index into `logits`, which are finite and not all banned, and adds it to the state.
  int32_t sample(std::span<const float> logits, SamplingState &state);

private:
  struct Candidate {
    int32_t id = 0;
    float score = 0;
    float weight = 0; // its probability over the likeliest token's
  };
  static bool outranks(const Candidate &a, const Candidate &b);

  std::span<const float> adjust(std::span<const float> logits, const SamplingState &state);
  int32_t drawAtRandom(std::span<const float> scores, SamplingState &state);

  /// Both return the sum of the weights.
  double weighTopK(std::span<const float> scores, float best, const Sampling &settings);
  double weighAll(std::span<const float> scores, float best, float temperature);

  void collectHeavy(std::span<const float> scores, float leastWeight);
  /// Returns the lowest score kept.
  float keepBest(size_t count);
  void keepMass(double mass);
  void keepUpTo(const Candidate &last);

  int32_t drawFromAll(double target) const;
  int32_t drawFromCandidates(double uniform) const;

  std::vector<float> adjusted_;       // [vocabulary]
  std::vector<float> weights_;        // [blocks, kBlock]
  std::vector<double> blockWeights_;  // [blocks]
  std::vector<Candidate> candidates_; // by id, so no draw depends on how a library partitions
  std::vector<Candidate> ranked_;     // a copy of them to partition
};

} // namespace attnrt
