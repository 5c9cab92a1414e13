#pragma once

#include "runtime/engine/executor.h"
#include "runtime/engine/prefix_cache.h"

#include <memory>
#include <optional>

namespace attnrt {

/// A program that a proposer runs beside the model's, with a cache of its own.
class SideModel {
public:
  struct Options {
    /// The most tokens in one of its steps, at least kTrailEntries, and the most rows of logits.
    int64_t chunk = 0;
    int64_t logitRows = 0;
    int64_t cacheBytes = 0;
    /// For reuse; nothing for none.
    std::optional<int64_t> prefixCacheBytes;
  };
  SideModel(std::unique_ptr<Executor> executor, const Options &options);

  const Options &options() const { return options_; }
  void run(std::span<SequenceStep> batch) { executor_->run(batch); }

  /// What it has kept of the first tokens, up to `most`.
  Prefix find(const PrefixCache::Text &text, int64_t most) const;
  /// With room for `length` tokens; null if the cache has none.
  std::unique_ptr<Sequence> open(int64_t length, const Prefix &prefix);
  /// Keeps a sequence's pages for `text`, which is its first tokens.
  void share(const Sequence &sequence, const PrefixCache::Text &text);
  /// After a sequence is closed.
  void trim();

private:
  std::unique_ptr<Executor> executor_;
  const Options options_;
  KvCache cache_;
  std::optional<PrefixCache> prefixes_;
};

} // namespace attnrt
