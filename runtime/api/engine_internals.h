#pragma once

#include "attnrt/engine.h"

namespace attnrt {

/// What the project's own benchmarks and tests may do to an engine.
struct EngineInternals {
  /// Puts this many tokens' worth of random keys and values, 0 to kMaxContext, before each later
  /// request's prompt, without running the model on them. The output is then meaningless.
  static void setFillerTokens(const Engine &engine, int64_t count);
};

} // namespace attnrt
