#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/sketch.h"
#include "runtime/backend/step.h"
#include "runtime/support/arithmetic.h"

// How the vector kernels lay out the cache.
//
// A token page holds, head after head, keys as [key_dim][64 tokens] and values as
// [64 tokens][valueStride]. Both are then the right-hand side of a product that runs down the rows
// with a lane per column, so a score or an output has one summation order however many queries
// share the tile. Four-bit codes of rows 2i and 2i + 1 share a byte, the even row's low.
//
// A quantised entry is rotated by Hadamard blocks, which spreads its outlier channels, and stored
// as zero + scale * code; the head's TokenScales follow its values. Codes are signed: with a zero
// point in the middle, the sums over codes and over zero points do not cancel each other.
//
// A latent layer's keys are [64 tokens][keyStride], like its values: both serve as rows, and DSA
// gathers them token by token. So are those of a tied layer, and of one with a stride, whose pages
// have only as many rows as entries.
//
// A layer with sketches has them after all its heads. Its keys are gathered too, so what would be
// each one's column lies in a row.
//
// A summary page holds, head after head, f32 [scored entries][64 blocks] and the trail as
// f32 [kTrailEntries][scored entries].
namespace attnrt::cpu {

inline constexpr int64_t kMaxHeadDim = 1024;
/// Rows are padded to the widest vector.
inline constexpr int64_t kRowPadding = 16;

/// In f16.
struct TokenScales {
  uint16_t scale[kPageEntries];
  uint16_t zero[kPageEntries];
};

/// The offset of element (row, column) in a tile with rows of `stride` elements.
[[gnu::always_inline]] constexpr int64_t tileOffset(CacheType type, int64_t row, int64_t column,
                                                    int64_t stride) {
  if (bitsOf(type) == 4)
    return (row >> 1) * stride + column;
  return (row * stride + column) * (bitsOf(type) / 8);
}

/// Offsets are from the start of a head.
struct PageLayout {
  int64_t keyStride;
  int64_t valueStride;
  int64_t values;
  int64_t keyScales;
  int64_t valueScales;
  int64_t headBytes;
  int64_t summaryHeadBytes;
  SketchLayout sketch;
  int64_t sketches; // from the start of the page
  int64_t sketchBytes;
  int64_t keyRowBytes; // 0 unless sketches make rows of an ordinary layer's keys
};

[[gnu::always_inline]] inline bool keysAreRows(const CacheLayer &layer) {
  return layer.latent || layer.tied || layer.stride > 1;
}

/// The place in its page of the entry at a position.
[[gnu::always_inline]] inline int64_t slotOf(const CacheLayer &layer, int64_t position) {
  return position % kPageEntries >> __builtin_ctzll(layer.stride);
}

[[gnu::always_inline]] inline PageLayout pageLayout(const CacheLayer &layer) {
  const int64_t stride = roundUp(layer.valueDim, kRowPadding);
  const int64_t keyStride = keysAreRows(layer) ? roundUp(layer.keyDim, kRowPadding) : kPageEntries;
  const int64_t keyRows = keysAreRows(layer) ? slotOf(layer, kPageEntries - 1) + 1 : layer.keyDim;
  const int64_t values = tileOffset(layer.type, roundUp(keyRows, 2), 0, keyStride);
  const int64_t end = values + tileOffset(layer.type, kPageEntries, 0, stride);
  const int64_t scales = isQuantised(layer.type) ? sizeof(TokenScales) : 0;
  const SketchLayout sketch = SketchLayout::of(layer.sketchBits, layer.scoredDim());
  return {.keyStride = keyStride,
          .valueStride = stride,
          .values = values,
          .keyScales = end,
          .valueScales = end + scales,
          .headBytes = end + 2 * scales,
          .summaryHeadBytes =
              tileOffset(CacheType::F32, layer.scoredDim(), 0, kPageEntries + kTrailEntries),
          .sketch = sketch,
          .sketches = layer.heads * (end + 2 * scales),
          .sketchBytes = sketch.bytes(),
          .keyRowBytes = layer.sketchBits > 0 && !layer.latent ? values / kPageEntries : 0};
}

} // namespace attnrt::cpu
