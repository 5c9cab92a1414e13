// What the kernels of a Product share: who does what, reading the input, and the epilogue.

#pragma once

#include "runtime/cuda/block_math.cuh"
#include "runtime/cuda/products/product.h"

namespace attnrt::cuda::products {

struct Item {
  int token;
  int head;
};

/// -1 if the route names an expert of another part.
__device__ inline int routedMatrix(const Product &product, Item item) {
  const int matrix =
      clampedIndex(*product.routes.at(item.token, item.head), product.allMatrices - 1) -
      product.firstMatrix;
  return matrix < product.weights.count ? max(matrix, -1) : -1;
}

__host__ __device__ inline int jobCount(const Product &product, int jobTokens) {
  return product.tiles != nullptr ? product.tileCount
                                  : (product.tokens + jobTokens - 1) / jobTokens;
}

/// Blocks that read the same weights are adjacent, so that all but one find them in L2.
inline dim3 gridOf(const Product &product, int jobTokens, int64_t rowBlocks) {
  return {static_cast<unsigned>(rowBlocks * jobCount(product, jobTokens)),
          static_cast<unsigned>(product.tiles != nullptr ? 1 : product.heads)};
}

/// A block's work in such a grid: some rows of one matrix, for `count` items.
struct Job : Tile {
  int rowBlock;

  __device__ Job(const Product &product, int jobTokens) {
    const unsigned jobs = jobCount(product, jobTokens);
    const int job = static_cast<int>(blockIdx.x % jobs);
    rowBlock = static_cast<int>(blockIdx.x / jobs);
    if (product.tiles != nullptr) {
      static_cast<Tile &>(*this) = product.tiles[job];
      return;
    }
    first = job * jobTokens;
    count = min(jobTokens, product.tokens - first);
    matrix = static_cast<int>(blockIdx.y);
    if (product.routes.data != nullptr)
      matrix = routedMatrix(product, {first, matrix});
    if (matrix < 0)
      count = 0;
  }

  /// Past the end, the last item again.
  __device__ Item item(const Product &product, int index) const {
    const int entry = first + min(index, count - 1);
    if (product.tiles == nullptr)
      return {entry, static_cast<int>(blockIdx.y)};
    const int route = product.order[entry];
    return {route / product.heads, route % product.heads};
  }

  /// Past the end, the last panel again; the epilogue drops its sums.
  __device__ const std::byte *panel(const Product &product, int index) const {
    return product.weights.panel(matrix, min(index, product.weights.rows / kPanel - 1));
  }
};

/// x = row[first, first + N), with 0 from `columns` on. `first` and N are multiples of 4.
template <int N>
__device__ __forceinline__ void loadColumns(const float *row, int first, int columns,
                                            float (&x)[N]) {
  if (first + N <= columns && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0) {
#pragma unroll
    for (int i = 0; i < N; i += 4) {
      const auto four = loadAs<float4>(row + first + i);
      x[i] = four.x, x[i + 1] = four.y, x[i + 2] = four.z, x[i + 3] = four.w;
    }
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i)
      x[i] = first + i < columns ? row[first + i] : 0;
  }
}

/// Loads an input's columns times the norm's gain, and adds their squares to `squares`. The rest of
/// the norm is a factor on the whole row, so it can wait until the sums are done.
template <int N>
__device__ __forceinline__ void loadInput(const Product &product, const float *row, int first,
                                          float (&x)[N], float &squares) {
  loadColumns(row, first, product.weights.columns, x);
  if (product.norm.gain == nullptr)
    return;
  float gain[N];
  loadColumns(product.norm.gain, first, product.weights.columns, gain);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    squares = fmaf(x[i], x[i], squares);
    x[i] *= gain[i];
  }
}

__device__ __forceinline__ float normFactor(const Product &product, float squares) {
  return product.norm.gain == nullptr
             ? 1
             : inverseRms(squares, product.weights.columns, product.norm.epsilon);
}

__device__ __forceinline__ float operandFactor(const Operand &operand, Item item) {
  return operand.factors == nullptr ? 1 : operand.factors[operand.rowOf(item.token, item.head)];
}

/// The orthonormal Hadamard transform of 64 values, of which eight adjacent lanes hold eight each.
__device__ __forceinline__ void rotate(float (&x)[8]) {
#pragma unroll
  for (int distance = 1; distance < 8; distance *= 2) {
    const float sign = (laneIndex() & distance) != 0 ? -1.0F : 1.0F;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if ((i & distance) == 0) {
        const float a = x[i], b = x[i + distance];
        x[i] = a + b, x[i + distance] = a - b;
      }
#pragma unroll
    for (float &value : x)
      value = fmaf(sign, value, __shfl_xor_sync(kFullWarp, value, distance));
  }
#pragma unroll
  for (float &value : x)
    value *= 0.125F;
}

template <class T>
__device__ __forceinline__ uint4 pack8(const float (&x)[8]) {
  return {pack2<T>(x[0], x[1]), pack2<T>(x[2], x[3]), pack2<T>(x[4], x[5]), pack2<T>(x[6], x[7])};
}

/// Writes out[index, index + 8), where `out` holds floats of that type.
__device__ inline void storeColumns(std::byte *out, WeightType type, int64_t index,
                                    const float (&x)[8]) {
  if (type == WeightType::F32) {
    storeAs(out + 4 * index, float4{x[0], x[1], x[2], x[3]});
    storeAs(out + 4 * index + 16, float4{x[4], x[5], x[6], x[7]});
  } else {
    storeAs(out + 2 * index, type == WeightType::F16 ? pack8<F16>(x) : pack8<Bf16>(x));
  }
}

/// The floats in 16 bytes.
template <class T, int N>
__device__ __forceinline__ void widen(uint4 bits, float (&x)[N]) {
  const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      x[i] = __uint_as_float(words[i]);
    } else {
      const float2 pair = unpack2<T>(words[i]);
      x[2 * i] = pair.x, x[2 * i + 1] = pair.y;
    }
  }
}

/// The i-th row among those of even panels.
__device__ __forceinline__ int pairedRow(int i) { return i + i / kPanel * kPanel; }

/// Stores the results of the matrix's rows pairedRow(pair) and, a panel below, its partner. These
/// are SwiGLU's gate and up.
__device__ __forceinline__ void finishPair(const Product &product, Item item, int pair, float2 sums,
                                           float factor) {
  const Epilogue &epilogue = product.epilogue;
  const float *bias = epilogue.bias;
  if (bias != nullptr && product.routes.data != nullptr)
    bias += int64_t{epilogue.biasStride} * routedMatrix(product, item);
  if (epilogue.factors.data != nullptr)
    factor *= *epilogue.factors.at(item.token, item.head);
  const auto affine = [&](int row, float sum) {
    return epilogue.alpha * factor * sum + (bias != nullptr ? bias[row] : 0);
  };
  const auto store = [&](int column, float y) {
    if (epilogue.residual.data != nullptr)
      y += epilogue.residual.at(item.token, item.head)[column];
    epilogue.out.at(item.token, item.head)[column] = y;
  };
  const int row = pairedRow(pair);
  if (epilogue.swiglu) {
    if (pair < epilogue.width)
      store(pair, gated(affine(row, sums.x), affine(row + kPanel, sums.y), epilogue.gating));
    return;
  }
  if (row < epilogue.width)
    store(row, affine(row, sums.x));
  if (row + kPanel < epilogue.width)
    store(row + kPanel, affine(row + kPanel, sums.y));
}

} // namespace attnrt::cuda::products
