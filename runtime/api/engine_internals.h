#pragma once

#include "attnrt/engine.h"

namespace attnrt {

class Speculator;

/// What the project's own benchmarks and tests may do to an engine.
struct EngineInternals {
  /// Puts this many tokens' worth of random keys and values, 0 to kMaxContext, before each later
  /// request's prompt, without running the model on them. The output is then meaningless.
  static void setFillerTokens(const Engine &engine, int64_t count);
  /// Replaces the engine's own, before its first step.
  static void speculateWith(const Engine &engine, std::unique_ptr<Speculator> speculator);
};

} // namespace attnrt
