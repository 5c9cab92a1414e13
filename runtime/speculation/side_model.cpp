#include "runtime/speculation/side_model.h"

#include <array>

namespace attnrt {

SideModel::SideModel(std::unique_ptr<Executor> executor, const Options &options)
    : executor_(std::move(executor)), options_(options),
      cache_(executor_->program().layers, executor_->backend(), options.cacheBytes) {
  if (options.prefixCacheBytes && !cache_.layers().empty())
    prefixes_.emplace(cache_, *options.prefixCacheBytes);
}

Prefix SideModel::find(const PrefixCache::Text &text, int64_t most) const {
  return prefixes_ ? prefixes_->find(text, most) : Prefix();
}

std::unique_ptr<Sequence> SideModel::open(int64_t length, const Prefix &prefix) {
  const SequenceLimits limits = {.length = length, .chunk = options_.chunk};
  if (!cache_.hasRoomFor(limits, prefix))
    return nullptr;
  Result<std::unique_ptr<Sequence>> opened = cache_.open(limits, prefix);
  return opened ? *std::move(opened) : nullptr;
}

void SideModel::share(const Sequence &sequence, const PrefixCache::Text &text) {
  if (prefixes_)
    prefixes_->insert(sequence, text, std::array{std::ssize(text.tokens)});
}

void SideModel::trim() {
  if (prefixes_)
    prefixes_->trim();
}

} // namespace attnrt
