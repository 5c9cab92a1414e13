// What happens to one head's query, key or value on its way to or from the cache. A warp works on
// one f32 row in shared memory, and any of its lanes may read the result.

#pragma once

#include "runtime/backend/overflow.h"
#include "runtime/cuda/attention/batch.cuh"

namespace attnrt::cuda::attention {

/// Fills row[padded(dim)], the padding with zeros.
__device__ inline void loadHead(const HeadSource &source, int token, int head, int dim,
                                float *row) {
  const float *input = source.rows.at(token, head);
  float squares = 0;
#pragma unroll 4
  for (int i = laneIndex(); i < padded(dim); i += kWarpSize) {
    const float x = i < dim ? __ldg(input + i) : 0;
    row[i] = x;
    squares += x * x;
  }
  if (source.norm.gain != nullptr) {
    squares = warpSum(squares);
    const float factor = squares < INFINITY ? 1 / sqrtf(squares / dim + source.norm.epsilon) : NAN;
#pragma unroll 4
    for (int i = laneIndex(); i < dim; i += kWarpSize)
      row[i] = row[i] * factor * __ldg(source.norm.gain + i);
  }
  __syncwarp();
  if (source.pairs == 0)
    return;
  const float *angles = source.angles.at(token);
  float *part = source.trailing ? row + dim - 2 * source.pairs : row;
#pragma unroll 2
  for (int i = laneIndex(); i < source.pairs; i += kWarpSize) {
    const float cos = __ldg(angles + i);
    const float sin = __ldg(angles + source.pairs + i);
    float &a = part[source.adjacent ? 2 * i : i];
    float &b = part[source.adjacent ? 2 * i + 1 : source.pairs + i];
    const float rotated = a * cos - b * sin;
    b = b * cos + a * sin;
    a = rotated;
  }
  __syncwarp();
}

/// The rotation of a quantised cache, and its own inverse: orthonormal Hadamard blocks of the
/// largest power of two that divides `dim`. It rounds as format::hadamard does.
__device__ inline void spreadOutliers(float *row, int dim) {
  const int order = dim & -dim;
  for (int half = 1; half < order; half *= 2) {
    const float factor = 2 * half == order ? 1 / sqrtf(static_cast<float>(order)) : 1;
    for (int pair = laneIndex(); pair < dim / 2; pair += kWarpSize) {
      float *first = row + 2 * pair - (pair & (half - 1));
      const float a = first[0];
      const float b = first[half];
      first[0] = (a + b) * factor;
      first[half] = (a - b) * factor;
    }
    __syncwarp();
  }
}

/// Fills row[scored width].
__device__ inline void loadQuery(const QuerySource &source, const RowLayout &layout, int token,
                                 int head, float *row) {
  if (layout.leadDim > 0)
    loadHead({.rows = source.lead}, token, head, layout.leadDim, row);
  loadHead(source.key, token, head, layout.keyDim, row + padded(layout.leadDim));
}

/// Writes two elements from the even `column` of a row of F32, F16 or BF16: NaN for one that
/// is too large.
__device__ inline void storePair(CacheType type, std::byte *row, int column, float a, float b) {
  a = fabsf(a) < overflowBound(type) ? a : NAN;
  b = fabsf(b) < overflowBound(type) ? b : NAN;
  if (type == CacheType::F32)
    storeAs(row + column * 4, make_float2(a, b));
  else
    storeAs(row + column * 2, type == CacheType::F16 ? pack2<F16>(a, b) : pack2<Bf16>(a, b));
}

/// Writes one row of the task to `out`, by way of staging[scored width].
__device__ inline void prepareQuery(const QueriesTask &task, int token, int head, float *staging,
                                    std::byte *out) {
  const RowLayout &layout = task.row;
  loadQuery(task.source, layout, token, head, staging);
  if (isQuantised(layout.type)) {
    spreadOutliers(staging, layout.leadDim);
    spreadOutliers(staging + padded(layout.leadDim), layout.keyDim);
  }
  const bool isMarked = task.listed.data != nullptr && isnan(*task.listed.at(token));
  const float factor = isMarked ? NAN : task.factor;
  for (int i = 2 * laneIndex(); i < layout.scoredWidth(); i += 2 * kWarpSize)
    storePair(task.operand, out, i, staging[i] * factor, staging[i + 1] * factor);
  __syncwarp();
}

/// Eight elements of a row, from a column that is a multiple of 8.
struct Eight {
  float x[8];
};

template <int Bits>
__device__ __forceinline__ Eight dequantise(const std::byte *row, int column, uint32_t scales) {
  uint2 words = {};
  if constexpr (Bits == 8)
    words = loadAs<uint2>(row + column);
  else
    words.x = loadAs<uint32_t>(row + column / 2);
  const float2 scaleAndZero = unpack2<F16>(scales);
  Eight values;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const uint32_t code =
        (i * Bits < 32 ? words.x : words.y) >> (i * Bits % 32) & ((1 << Bits) - 1);
    // As the low bits of 2^23: the instruction that converts integers is four times slower.
    const float centred = __uint_as_float(0x4B000000 | code) - (0x1p23F + (1 << (Bits - 1)));
    values.x[i] = fmaf(scaleAndZero.x, centred, scaleAndZero.y);
  }
  return values;
}

__device__ __forceinline__ Eight readCodes(const RowLayout &layout, const std::byte *row,
                                           int column) {
  const auto scales =
      loadAs<uint32_t>(row + layout.bytes() - (column < layout.keyOffset() ? kScalesBytes : 4));
  return layout.type == CacheType::Q8 ? dequantise<8>(row, column, scales)
                                      : dequantise<4>(row, column, scales);
}

/// Of a row of any type. A quantised one is left in its rotated basis.
__device__ inline Eight readEight(const RowLayout &layout, const std::byte *row, int column) {
  if (isQuantised(layout.type))
    return readCodes(layout, row, column);
  Eight values;
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    float2 pair;
    if (layout.type == CacheType::F32) {
      pair = loadAs<float2>(row + (column + i) * 4);
    } else {
      const auto bits = loadAs<uint32_t>(row + (column + i) * 2);
      pair = layout.type == CacheType::F16 ? unpack2<F16>(bits) : unpack2<Bf16>(bits);
    }
    values.x[i] = pair.x;
    values.x[i + 1] = pair.y;
  }
  return values;
}

} // namespace attnrt::cuda::attention
