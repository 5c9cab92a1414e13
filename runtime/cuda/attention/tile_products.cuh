// A warp's two products with a tile in shared memory. 16-bit operands use the tensor cores. For
// f32, plain FMAs leave each result in the lane where mma would, so all else is the same code.

#pragma once

#include "runtime/cuda/attention/key_tiles.cuh"

namespace attnrt::cuda::attention {

/// A matrix of `Fragments` * 16 rows and `Columns` columns, as the accumulators of mma hold it
/// (PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type").
template <int Fragments, int Columns>
struct WarpMatrix {
  static constexpr int kLaneRows = 2 * Fragments;

  float c[Fragments][Columns / 8][4] = {};

  /// This lane's element of row rowOf(r) and column columnOf(i).
  __device__ __forceinline__ float &at(int r, int i) { return c[r / 2][i / 2][r % 2 * 2 + i % 2]; }
};

__device__ __forceinline__ int rowOf(int r) { return r * 8 + laneIndex() / 4; }
__device__ __forceinline__ int columnOf(int i) { return i / 2 * 8 + laneIndex() % 4 * 2 + i % 2; }

template <int Fragments>
using Scores = WarpMatrix<Fragments, kTileKeys>;

/// Rows in shared memory. Those from `count` on read as the last.
struct SharedRows {
  const std::byte *data;
  int stride;
  int count;

  __device__ __forceinline__ const std::byte *operator[](int row) const {
    return data + min(row, count - 1) * stride;
  }
};

/// A warp takes every `Parts`-th piece of the dimensions, from the `part`-th.
template <int Parts>
struct Share {
  int part;
  int width;
};

/// scores += queries * keys^T
template <class Operand, int Fragments, int Parts>
__device__ __forceinline__ void multiplyKeys(const SharedRows &queries, const SharedRows &keys,
                                             Share<Parts> share, Scores<Fragments> &scores) {
  const int lane = laneIndex();
  if constexpr (std::is_same_v<Operand, float>) {
    if (rowOf(0) >= queries.count)
      return;
#pragma unroll 1
    for (int offset = share.part * 16; offset < share.width * 4; offset += Parts * 16) {
      float4 q[2 * Fragments];
#pragma unroll
      for (int r = 0; r < 2 * Fragments; ++r)
        q[r] = loadAs<float4>(queries[rowOf(r)] + offset);
#pragma unroll
      for (int i = 0; i < kTileKeys / 4; ++i) {
        const auto k = loadAs<float4>(keys[columnOf(i)] + offset);
#pragma unroll
        for (int r = 0; r < 2 * Fragments; ++r)
          scores.at(r, i) += q[r].x * k.x + q[r].y * k.y + q[r].z * k.z + q[r].w * k.w;
      }
    }
  } else {
    // The four matrices of a load are, for queries, the top and bottom of 8 dimensions and then of
    // the next 8. For keys they are both halves of the dimensions of 8 keys, then of the next 8.
    const std::byte *keyRow =
        keys.data + (lane / 16 * 8 + lane % 8) * keys.stride + lane / 8 % 2 * 16;
#pragma unroll 4
    for (int offset = share.part * 32; offset < share.width * 2; offset += Parts * 32) {
      uint32_t a[Fragments][4];
#pragma unroll
      for (int f = 0; f < Fragments; ++f)
        loadMatrices(a[f], queries[f * kFragmentRows + lane % 16] + lane / 16 * 16 + offset);
#pragma unroll
      for (int half = 0; half < 2 && half * 16 < keys.count; ++half) {
        uint32_t b[4];
        loadMatrices(b, keyRow + half * 16 * keys.stride + offset);
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
          mma<Operand>(scores.c[f][2 * half], a[f], b[0], b[1]);
          mma<Operand>(scores.c[f][2 * half + 1], a[f], b[2], b[3]);
        }
      }
    }
  }
}

/// Values are shared out in pieces this wide. The last may run 16 columns into the row's key.
inline constexpr int kValuePiece = 32;

/// The column of the values that a warp's own `column` stands for.
template <int Parts>
__device__ __forceinline__ int valueColumn(Share<Parts> share, int column) {
  return (column / kValuePiece * Parts + share.part) * kValuePiece + column % kValuePiece;
}

/// sums += weights * values
template <class Operand, int Fragments, int Columns, int Parts>
__device__ __forceinline__ void multiplyValues(Scores<Fragments> &weights, const SharedRows &values,
                                               Share<Parts> share,
                                               WarpMatrix<Fragments, Columns> &sums) {
  // Two accumulators of 8 keys are, lane for lane, the operand A of 16.
  uint32_t a[Fragments][2][4];
#pragma unroll
  for (int f = 0; f < Fragments; ++f)
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const float (&c)[4] = weights.c[f][n];
      a[f][n / 2][n % 2 * 2] = pack2<Operand>(c[0], c[1]);
      a[f][n / 2][n % 2 * 2 + 1] = pack2<Operand>(c[2], c[3]);
    }
  const std::byte *row = values.data + laneIndex() % 16 * values.stride + laneIndex() / 16 * 16;
#pragma unroll
  for (int piece = 0; piece < Columns; piece += kValuePiece) {
    const int column = valueColumn(share, piece);
    if (column >= share.width)
      break;
#pragma unroll
    for (int half = 0; half < 2 && half * 16 < values.count; ++half)
#pragma unroll
      for (int left = 0; left < kValuePiece; left += 16) {
        uint32_t b[4];
        loadMatricesTransposed(b, row + half * 16 * values.stride + (column + left) * 2);
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
          mma<Operand>(sums.c[f][(piece + left) / 8], a[f][half], b[0], b[1]);
          mma<Operand>(sums.c[f][(piece + left) / 8 + 1], a[f][half], b[2], b[3]);
        }
      }
  }
}

/// The same in f32, for `rows` of them. A lane needs its rows' weights of all keys, which it gets
/// by way of staging[16][kWeightsStride].
template <int Columns, int Parts>
__device__ __forceinline__ void multiplyValues(Scores<1> &weights, int rows, float *staging,
                                               const SharedRows &values, Share<Parts> share,
                                               WarpMatrix<1, Columns> &sums) {
  if (valueColumn(share, 0) >= share.width)
    return;
  float *top = staging + rowOf(0) * kWeightsStride;
  float *bottom = staging + rowOf(1) * kWeightsStride;
#pragma unroll
  for (int i = 0; i < kTileKeys / 4; ++i) {
    top[columnOf(i)] = weights.at(0, i);
    bottom[columnOf(i)] = weights.at(1, i);
  }
  __syncwarp();
#pragma unroll
  for (int piece = 0; piece < Columns; piece += kValuePiece) {
    const int column = valueColumn(share, piece);
    if (column >= share.width || rowOf(0) >= rows)
      break;
#pragma unroll 1
    for (int key = 0; key < values.count; ++key) {
      const float upper = top[key];
      const float lower = bottom[key];
#pragma unroll
      for (int n = 0; n < kValuePiece / 8; ++n) {
        const auto v = loadAs<float2>(values[key] + (column + columnOf(2 * n)) * 4);
        float (&c)[4] = sums.c[0][piece / 8 + n];
        c[0] += upper * v.x;
        c[1] += upper * v.y;
        c[2] += lower * v.x;
        c[3] += lower * v.y;
      }
    }
  }
}

} // namespace attnrt::cuda::attention
