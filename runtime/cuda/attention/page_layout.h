#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/sketch.h"
#include "runtime/backend/step.h"
#include "runtime/support/arithmetic.h"

#include <bit>

// How the GPU lays out the cache.
//
// A token page is [heads][64 tokens] rows of [value | key]. Each part is padded to 16 elements, the
// depth of a tensor-core product, so a row is copied to shared memory as it is. A layer with a
// stride has only as many rows in a page as entries.
//
// Each part of a quantised row is rotated by Hadamard blocks and stored as
// zero + scale * (code - 2^(bits-1)), the earlier of two four-bit codes in the low half of their
// byte. The row's last 8 bytes are the value's scale and zero point, then the key's, in f16.
//
// The heads' sketches follow all rows, and are of what a query scores, padded likewise.
//
// A summary page is f32 [heads][what a query scores, padded likewise][64 blocks], and then
// the trail as f32 [heads][kTrailEntries][the same width]. A plain summary is left as the block's
// sum: dividing by a power of two would not change a ranking.
namespace attnrt::cuda::attention {

inline constexpr int kPageRows = kPageEntries;
inline constexpr int kScalesBytes = 8;

constexpr int padded(int64_t dim) { return static_cast<int>(roundUp(dim, 16)); }

/// A query scores [lead | key]. An ordinary row has no lead. A latent row's lead is its value, and
/// an expanded one, [value | lead | key], has its own. Widths and offsets count elements.
struct RowLayout {
  CacheType type = CacheType::F32;
  int valueDim = 0;
  int leadDim = 0;
  int keyDim = 0;
  int scoredOffset = 0;

  constexpr int valueWidth() const { return padded(valueDim); }
  constexpr int scoredWidth() const { return padded(leadDim) + padded(keyDim); }
  constexpr int keyOffset() const { return scoredOffset + padded(leadDim); }
  constexpr int width() const { return scoredOffset + scoredWidth(); }
  constexpr int bytes() const {
    return padded(width() * bitsOf(type) / 8 + (isQuantised(type) ? kScalesBytes : 0));
  }
};

/// What kernels know of a cache layer.
struct LayerView {
  RowLayout row;
  int index = 0;
  int heads = 0;
  int strideShift = 0; // log2 of its stride
  SketchLayout sketch;

  // As in CacheLayer.
  constexpr bool keeps(int position) const {
    return ((position + 1) & ((1 << strideShift) - 1)) == 0;
  }
  constexpr int entriesUpTo(int position) const { return (position + 1) >> strideShift; }
  constexpr int positionOf(int entry) const { return ((entry + 1) << strideShift) - 1; }

  constexpr int64_t rowInPage(int head, int position) const {
    return head * kPageRows + (position % kPageRows >> strideShift);
  }
  constexpr int64_t rowOffset(int head, int position) const {
    return rowInPage(head, position) * row.bytes();
  }
  constexpr int64_t sketchOffset(int head) const {
    return rowOffset(heads, 0) + head * sketch.bytes();
  }
  /// In floats, of the summary's first element. The others are kPageRows apart.
  constexpr int64_t summaryOffset(int head, int block) const {
    return int64_t{head} * row.scoredWidth() * kPageRows + block % kPageRows;
  }
  /// In floats, of the sum before this position.
  constexpr int64_t trailOffset(int head, int position) const {
    return (heads * kPageEntries + head * kTrailEntries + position % kTrailEntries) *
           row.scoredWidth();
  }
};

constexpr LayerView viewOf(const CacheLayer &layer) {
  const auto valueDim = static_cast<int>(layer.valueDim);
  return {.row = {.type = layer.type,
                  .valueDim = valueDim,
                  .leadDim = layer.latent ? valueDim : 0,
                  .keyDim = static_cast<int>(layer.keyDim),
                  .scoredOffset = layer.latent ? 0 : padded(valueDim)},
          .index = layer.index,
          .heads = static_cast<int>(layer.heads),
          .strideShift = std::countr_zero(static_cast<uint64_t>(layer.stride)),
          .sketch = SketchLayout::of(layer.sketchBits,
                                     (layer.latent ? padded(valueDim) : 0) + padded(layer.keyDim))};
}

/// A tied layer as attention reads it, with each row's key as its value too.
constexpr LayerView tiedViewOf(const CacheLayer &layer) {
  LayerView view = viewOf(layer);
  view.row.valueDim = view.row.keyDim;
  return view;
}

} // namespace attnrt::cuda::attention
