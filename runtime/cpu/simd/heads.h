#pragma once

#include "runtime/backend/attention_options.h"
#include "runtime/cpu/page_layout.h"
#include "runtime/cpu/simd/math.h"

// What happens to one head's query, key or value on its way to or from the cache. These rows are
// padded with zeros to a multiple of kRowPadding.
namespace attnrt::cpu::ATTN_TARGET {

/// How far ahead a head's tokens are prefetched.
inline constexpr int64_t kTokensAhead = 4;

/// Prefetches some heads of a token, if the tensor has it.
template <Access Kind>
ATTN_INLINE void prefetchHeads(const Tensor &tensor, int64_t token, int64_t first, int64_t count) {
  for (int64_t head = first; token < tensor.shape[0] && head < first + count; ++head)
    prefetchRow<Kind>(rowAt(tensor, token, head), rowLength(tensor) * int64_t{sizeof(float)});
}

/// Copies a head of `tensor`, normalised if there is a gain and rotated if there are angles.
ATTN_INLINE void loadHead(const Tensor &tensor, int64_t token, int64_t head, const Norm *norm,
                          const Rotation &rotation, float *out) {
  const int64_t size = tensor.shape[2];
  const float *row = rowAt(tensor, token, head);
  for (int64_t i = 0; i < roundUp(size, kRowPadding); i += kLanes)
    store(out + i, i < size ? load(row + i, size - i) : F{});
  if (norm != nullptr && norm->gain != nullptr)
    normalise(out, size, *norm, out);
  if (rotation.angles == nullptr)
    return;
  const int64_t width = rowLength(*rotation.angles);
  float *part = rotation.trailing ? out + size - width : out;
  if (rotation.adjacent)
    rotateAdjacent(part, width, rowAt(*rotation.angles, token), part);
  else
    rotate(part, width, rowAt(*rotation.angles, token), part);
}

/// The rotation of a quantised cache, and its own inverse: orthonormal Hadamard blocks of the
/// largest power of two that divides `size`.
ATTN_INLINE void spreadOutliers(float *row, int64_t size) {
  const int64_t order = size & -size;
  for (int64_t i = 0; i < size; i += kLanes) {
    F x = load(row + i);
    repeat<kLaneBits>([&](auto bit) ATTN_INLINE_LAMBDA {
      if ((1 << bit) < order)
        x = butterflyLanes<1 << bit>(x);
    });
    store(row + i, x);
  }
  for (int64_t distance = kLanes; distance < order; distance *= 2)
    for (int64_t i = 0; i < size; i += kLanes)
      if ((i & distance) == 0) {
        const F a = load(row + i);
        const F b = load(row + i + distance);
        store(row + i, a + b);
        store(row + i + distance, a - b);
      }
  // Last, so that the rounding does not depend on the number of lanes.
  const float factor = 1 / __builtin_sqrtf(static_cast<float>(order));
  for (int64_t i = 0; i < size; i += kLanes)
    store(row + i, load(row + i) * factor);
}

/// The same for a query, or what it scores. The parts of a latent one have no padding of their own.
ATTN_INLINE void spreadScored(const CacheLayer &layer, float *row) {
  if (!layer.latent)
    return spreadOutliers(row, layer.keyDim);
  const auto spreadPart = [](float *part, int64_t size) ATTN_INLINE_LAMBDA {
    alignas(64) float padded[kMaxHeadDim];
    forEachVector(size,
                  [&](int64_t i, int64_t count) { store(padded + i, load(part + i, count)); });
    spreadOutliers(padded, size);
    __builtin_memcpy(part, padded, size * sizeof(float));
  };
  spreadPart(row, layer.valueDim);
  spreadPart(row + layer.valueDim, layer.keyDim);
}

} // namespace attnrt::cpu::ATTN_TARGET
