#pragma once

#include "runtime/format/plan_generated.h"
#include "runtime/support/json_field.h"

#include <algorithm>
#include <filesystem>
#include <optional>

namespace attnc {

struct Pooling {
  attnrt::fb::PoolingT table;
  /// sentence-transformers' `max_seq_length`, and the tokenizer's `model_max_length`.
  std::optional<int64_t> maxTokens;
  int64_t tokenizerMaxTokens = INT64_MAX;

  /// The longest input that the model is meant for.
  int64_t contextLength(int64_t ofConfig) const {
    return maxTokens.value_or(std::min(ofConfig, tokenizerMaxTokens));
  }
};

/// From the files that sentence-transformers saves in `folder`, and the config's `pooling`, which
/// has the last word. Nothing for a model that generates text.
attnrt::Result<std::optional<Pooling>> readPooling(const std::filesystem::path &folder,
                                                   const attnrt::JsonField &config);

} // namespace attnc
