#pragma once

#include "runtime/model/loaded_model.h"
#include "runtime/speculation/proposer.h"

#include <map>
#include <memory>
#include <optional>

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
  struct Options {
    /// The most tokens in one of its steps, at least kTrailEntries, and the most rows of logits.
    int64_t chunk = 0;
    int64_t logitRows = 0;
    int64_t cacheBytes = 0;
    /// For reuse; nothing for none.
    std::optional<int64_t> prefixCacheBytes;
  };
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
  /// Both return how many guesses they made.
  int64_t runPass();
  int64_t extend(Chain &chain, const SequenceStep &step);
  void share(const Reader &reader, const PrefixCache::Text &text);

  std::shared_ptr<const LoadedModel> model_;
  std::unique_ptr<Executor> executor_;
  const Options options_;
  KvCache cache_;
  std::optional<PrefixCache> prefixes_;
  std::map<RequestId, Reader> readers_;
  Sampler sampler_;
  std::vector<Odds> odds_; // [grades of lead][alone, with a hint][sampled, greedy]
  double usualChance_;
  /// A pass of one token for each sequence, as a share of the target's.
  double passShare_;

  std::vector<Chain> chains_;
  std::vector<SequenceStep> batch_; // [chains_]
};

} // namespace attnrt
