#pragma once

#include "attnrt/model.h"
#include "runtime/plan/plan.h"
#include "runtime/text/tokenizer.h"

#include <memory>
#include <optional>
#include <vector>

namespace attnrt {

/// What the copies of a Model share.
struct LoadedModel {
  std::unique_ptr<Plan> plan;
  std::optional<Tokenizer> tokenizer; // points into the plan
  ModelInfo info;

  /// Ids from here on only pad the vocabulary.
  int64_t drawableLimit = 0;
  /// Sorted ids below that limit that have no token; and the same with the stop ids.
  std::vector<int32_t> unusedIds;
  std::vector<int32_t> unusedAndStopIds;
};

} // namespace attnrt
