#pragma once

#include "runtime/model/loaded_model.h"
#include "runtime/speculation/pacer.h"
#include "runtime/speculation/side_model.h"

#include <map>
#include <memory>

namespace attnrt {

/// Guesses with the plan's own prediction layers, which draw as the request will.
///
/// At position p, layer k takes token p + k + 1 and the hidden state that the layer before it, or
/// the model, gave at p. It predicts the token after that. So each layer adds a guess, and for more
/// the last one goes on from its own hidden state. A request that it has no room for, or fails on,
/// only goes without its guesses.
class PredictionLayers final : public Proposer {
public:
  /// `layers` run the model's entries from 1 on. The model must outlive them.
  PredictionLayers(const LoadedModel &model, std::vector<std::unique_ptr<SideModel>> layers);

  bool readsStates() const override { return true; }
  void propose(std::span<Proposal> proposals, const Prices &prices) override;
  void follow(RequestId request, const PrefixCache::Text &text, const SequenceStep &step) override;
  void forget(RequestId request, const PrefixCache::Text &text) override;

private:
  using Tokens = std::span<const int32_t>;

  /// One layer's side of a request. No guess has gone into what is below these two positions.
  struct Track {
    std::unique_ptr<Sequence> sequence;
    /// The layer has run the positions before `settled`, and has hidden states for the rest before
    /// `known`.
    int64_t settled = 0;
    int64_t known = 0;
    std::vector<float> states; // from `settled` on
  };
  /// A track for each layer; none after a failure. It is moved out of readers_ while it is worked
  /// on, so that an exception is such a failure.
  using Reader = std::vector<Track>;

  /// A proposal that is being made.
  struct Chain {
    Proposal *proposal;
    Reader reader;
    SamplingState sampling;
    std::vector<int32_t> guessed;
    std::vector<int32_t> input; // of its next pass
    double chance = 1;          // that all its guesses so far are right; 0 once it has ended
  };

  Reader open(const PrefixCache::Text &text, int64_t reused);
  /// Adds those of the states, from position `first` on, that the track lacks.
  void append(Track &track, int64_t first, std::span<const float> states) const;
  // These return false after a failure.
  /// Runs the layers from this one on over the known states that have their token, for their
  /// caches.
  bool read(Reader &reader, size_t layer, Tokens tokens);
  /// Stands zeros in for the states before `end` that nothing has given.
  bool fill(Reader &reader, size_t layer, int64_t end, Tokens tokens);
  /// Cuts a track back to its first positions, and drops the states that it has no more use for.
  void settle(Track &track, int64_t length) const;

  void runPass(std::span<Chain *const> chains, size_t depth);
  SequenceStep nextStep(Chain &chain, size_t layer) const;
  void passOn(Chain &chain, size_t layer, const SequenceStep &step) const;
  void guess(Chain &chain, std::span<const float> logits);

  const LoadedModel &model_;
  const int64_t stateSize_;
  std::vector<std::unique_ptr<SideModel>> layers_;
  std::map<RequestId, Reader> readers_;
  Sampler sampler_;
  /// Of the guesses that the layers were trained for, and of those further ahead.
  DrawOdds nearOdds_;
  DrawOdds farOdds_{0.7};
  Pacer pacer_;
  std::vector<SequenceStep> batch_;
};

} // namespace attnrt
