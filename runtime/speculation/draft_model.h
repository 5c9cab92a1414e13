#pragma once

#include "runtime/model/loaded_model.h"
#include "runtime/speculation/pacer.h"
#include "runtime/speculation/side_model.h"

#include <map>
#include <memory>

namespace attnrt {

/// Names the first difference, unless every id means the same to both. Padding does not count.
Status checkSameVocabulary(const Model &draft, const Model &target);

/// Guesses with a smaller model, which draws as the request will and so shares its noise.
///
/// It runs all its sequences together, for as long as the next guesses are likely to be worth the
/// time. It reads earlier proposers' guesses in its first pass, and keeps those that it agrees
/// with. A request that it has no room for, or fails on, only goes without its guesses.
class DraftModel final : public Proposer {
public:
  using Options = SideModel::Options;
  DraftModel(std::shared_ptr<const LoadedModel> model, std::unique_ptr<Executor> executor,
             const Options &options);

  void propose(std::span<Proposal> proposals, const Prices &prices) override;
  void follow(RequestId request, const PrefixCache::Text &text, const SequenceStep &) override;
  void forget(RequestId request, const PrefixCache::Text &text) override;

private:
  /// The draft's side of a request.
  struct Reader {
    std::unique_ptr<Sequence> sequence;
    /// The sequence holds this many of the request's tokens, and then these guesses but the last.
    int64_t settled = 0;
    std::vector<int32_t> guessed;
    bool failed = false;
  };

  /// A proposal that is being made.
  struct Chain {
    Proposal *proposal;
    Reader *reader;
    SamplingState sampling;
    std::vector<int32_t> input; // of its next pass
    double chance = 1;          // that all its guesses so far are right
  };

  bool makeRoom(Reader &reader, const Proposal &proposal);
  void startChains(std::span<Proposal> proposals);
  void runPass();
  void extend(Chain &chain, const SequenceStep &step);

  std::shared_ptr<const LoadedModel> model_;
  SideModel side_;
  std::map<RequestId, Reader> readers_;
  Sampler sampler_;
  DrawOdds odds_;
  Pacer pacer_;

  std::vector<Chain> chains_;
  std::vector<SequenceStep> batch_; // [chains_]
};

} // namespace attnrt
