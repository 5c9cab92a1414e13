#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/step.h"
#include "runtime/support/arithmetic.h"

// What every backend's sketch attention has in common. attn.sketch_select has the formula.
namespace attnrt {

/// Which keys the queries of one phase read in full.
struct SketchBudget {
  int64_t least = 0;
  int64_t oneIn = 0;
  int64_t keepFirst = 0;
  int64_t keepRecent = 0;
  /// Queries at earlier positions read all their keys.
  int64_t firstSparse = INT32_MAX;

  [[gnu::always_inline]] constexpr int64_t keysAt(int64_t position) const {
    return greater(least, oneIn > 0 ? (position + 1) / oneIn : 0);
  }
  /// The keys from here on are read whatever they score. All pages before it are complete.
  [[gnu::always_inline]] constexpr int64_t recentFrom(int64_t position) const {
    return roundDown(position + 1 - keepRecent, kPageEntries);
  }
};

[[gnu::always_inline]] constexpr SketchBudget budgetOf(const Sketch &sketch, Phase phase) {
  const int64_t keys = phase == Phase::Decode ? sketch.keys : sketch.prefillKeys;
  if (keys == 0)
    return {};
  return {keys, sketch.oneIn, sketch.keepFirst, sketch.keepRecent,
          greater(phase == Phase::Decode ? sketch.denseBelow : sketch.prefillDenseBelow, keys)};
}

/// The distance between levels, in standard deviations, that suits a normal distribution best.
[[gnu::always_inline]] constexpr float sketchStep(int64_t bits) {
  return bits == 1 ? 1.596F : bits == 2 ? 0.996F : 0.335F;
}

/// A code's level is the code less this.
[[gnu::always_inline]] constexpr float sketchMiddle(int64_t bits) {
  return static_cast<float>((1 << bits) - 1) / 2;
}

/// Queries are rounded to integers of at most this magnitude.
inline constexpr float kSketchQueryRange = 127;

/// One head's sketch of a page: the mean key as bf16 [width], the keys' scales as bf16 [64], and
/// their codes as uint32 [words][64]. Shifting a word by a multiple of `bits` and masking its bytes
/// gives four consecutive codes, as a dot product of bytes wants them.
struct SketchLayout {
  int bits = 0;
  int width = 0;

  static constexpr int kPadding = 32;

  [[gnu::always_inline]] static constexpr SketchLayout of(int64_t bits, int64_t dim) {
    return {static_cast<int>(bits), bits > 0 ? static_cast<int>(roundUp(dim, kPadding)) : 0};
  }
  [[gnu::always_inline]] constexpr int words() const { return width * bits / 32; }
  [[gnu::always_inline]] constexpr int64_t scales() const { return int64_t{2} * width; }
  [[gnu::always_inline]] constexpr int64_t codes() const { return scales() + 2 * kPageEntries; }
  [[gnu::always_inline]] constexpr int64_t bytes() const {
    return bits > 0 ? codes() + kPageEntries * 4 * words() : 0;
  }
};

} // namespace attnrt
