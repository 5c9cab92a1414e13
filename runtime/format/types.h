#pragma once

#include <cstdint>

// The schema's enums, declared without FlatBuffers so that kernels can include them.
namespace attnrt {

/// How a WeightType or a CacheType stores numbers.
struct Encoding {
  /// As users write it, such as "bf16".
  const char *name = "";
  /// Of one element or code.
  int bits = 0;
  bool quantised = false;
  /// Of a weight: the columns in a step of a panel.
  int stepColumns = 1;
};

#include "runtime/generated/types.inc"

[[gnu::always_inline]] constexpr bool isQuantised(CacheType type) {
  return encodingOf(type).quantised;
}

[[gnu::always_inline]] constexpr int bitsOf(CacheType type) { return encodingOf(type).bits; }

} // namespace attnrt
