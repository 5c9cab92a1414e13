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

  // The rest is of quantised weights. Each is scale * (level - zero point), where its code chooses
  // the level and its block has the scale and the zero point.

  /// Blocks have 64 columns and are Hadamard-rotated. Otherwise they have 32, and are not.
  bool rotated = false;
  /// 16 for f16, or 8 for the exponent of an f32.
  int scaleBits = 0;
  /// Blocks have one, in f16, and levels are the codes. Otherwise levels are signed.
  bool zeroPoints = false;
  /// What the levels fit in.
  int levelBits = 0;
  /// `table` has each code's level. Otherwise levels are consecutive.
  bool tabulated = false;
  int8_t table[16] = {};
};

#include "runtime/generated/types.inc"

[[gnu::always_inline]] constexpr bool isQuantised(CacheType type) {
  return encodingOf(type).quantised;
}

[[gnu::always_inline]] constexpr int bitsOf(CacheType type) { return encodingOf(type).bits; }

} // namespace attnrt
