#pragma once

#include "runtime/cuda/products/matrix_layout.h"
#include "runtime/cuda/queue.h"

// Linear, HeadLinear and both halves of Experts are one computation: each (token, head) multiplies
// its input row by a matrix of a stack. These are its kernels' parameters, and their launchers.
namespace attnrt::cuda::products {

inline constexpr int kPanel = format::kPanelRows;
inline constexpr int kStep = format::kBlockColumns;

/// f32 [tokens, heads, any]
struct Rows {
  float *data = nullptr;
  int64_t tokenStride = 0;
  int64_t headStride = 0;

  __host__ __device__ float *at(int token, int head) const {
    return data + token * tokenStride + head * headStride;
  }
};

/// Of a tensor of rank 2 or 3, or of none.
inline Rows rowsOf(const Tensor *tensor) {
  if (tensor == nullptr)
    return {};
  return {tensor->data, tensor->strides[0], tensor->rank == 3 ? tensor->strides[1] : 0};
}

struct Weights {
  const std::byte *data = nullptr;
  WeightType type = WeightType::F32;
  int count = 0;
  int rows = 0;    // padded
  int columns = 0; // not padded
  int steps = 0;   // of kStep columns
  int64_t panelBytes = 0;
  format::LevelWords table; // with the type's bias

  __host__ __device__ const std::byte *panel(int matrix, int index) const {
    return data + (int64_t{matrix} * (rows / kPanel) + index) * panelBytes;
  }
};

inline Weights weightsOf(const MatrixStack &stack) {
  const Matrix &matrix = stack.first;
  return {.data = matrix.data,
          .type = matrix.type,
          .count = static_cast<int>(stack.count),
          .rows = static_cast<int>(paddedRows(matrix)),
          .columns = static_cast<int>(matrix.columns),
          .steps = static_cast<int>(paddedColumns(matrix) / kStep),
          .panelBytes = format::panelBytes(matrix.type, paddedColumns(matrix)),
          .table = format::levelWords(matrix.type, format::levelBias(matrix.type))};
}

/// The input as tensor cores take it: normalised, rotated if the weights are, padded and
/// converted.
struct Operand {
  std::byte *data = nullptr; // [tokens][heads][steps * kStep]
  WeightType type = WeightType::BF16;
  int heads = 1; // 1 if they share their input
  /// [tokens][heads], for f16 only. A power of two brings each row into f16's range; this undoes
  /// it.
  float *factors = nullptr;

  __host__ __device__ int64_t rowOf(int token, int head) const {
    return int64_t{token} * heads + (heads > 1 ? head : 0);
  }
};

/// As in kernel::Linear.
struct Epilogue {
  Rows out;
  Rows residual;
  int width = 0;
  float alpha = 1;
  /// With routes, [matrices][biasStride].
  const float *bias = nullptr;
  bool swiglu = false;
  Gating gating;
  int biasStride = 0;
  /// If present, a further alpha for each (token, head).
  Rows factors;
};

/// The entries [first, first + count) of Product::order, which all use one matrix.
struct Tile {
  int matrix = 0;
  int first = 0;
  int count = 0;
};

struct Product {
  Weights weights;
  int tokens = 0;
  int heads = 1;
  Rows input;
  Norm norm;
  Operand operand;
  Epilogue epilogue;

  /// If present, holds the index of each (token, head)'s matrix. Otherwise that is its head.
  Rows routes;
  /// Those indices count among so many matrices, of which the weights have some.
  int allMatrices = 0;
  int firstMatrix = 0;
  /// If present, the routes grouped by matrix. Tiles that are not needed are empty.
  const Tile *tiles = nullptr;
  const int *order = nullptr; // token * heads + head
  int tileCount = 0;
};

// How many tokens share a pass over the weights.
inline constexpr int kFloatGemvTokens = 4;
inline constexpr int kQuantisedGemvTokens = 16;
inline constexpr int kGemmTokens = 64;

/// Float weights times the f32 input.
void floatGemv(const Product &product, Queue &queue);
/// Quantised weights times the operand or, without one, times the input, a token at a time.
void quantisedGemv(const Product &product, Queue &queue);
/// Any weights but f32, times the operand.
void tiledGemm(const Product &product, Queue &queue);

/// Fills `product.operand`.
void prepareOperand(const Product &product, Queue &queue);

/// Rows [first, first + rows) of every matrix. `first` is a multiple of two panels.
struct Strip {
  int first = 0;
  int rows = 0;
};

/// Writes a strip of quantised weights, still rotated if they are, as bf16 out[count][rows][steps *
/// kStep].
void dequantise(const Weights &weights, Strip strip, std::byte *out, Queue &queue);
/// Applies the epilogue to a strip's sums[tokens][heads][rows].
void finishStrip(const Product &product, Strip strip, const float *sums, Queue &queue);

/// What groupRoutes() fills in.
struct Groups {
  int tileTokens = 0;
  int tileCount = 0;
  Tile *tiles = nullptr;
  int *order = nullptr;
};
void groupRoutes(const Product &product, const Groups &groups, Queue &queue);

/// Finishes `experts` from each route's unweighted result, which `down` has written.
void combineRoutes(const kernel::Experts &experts, const Product &down, Queue &queue);

} // namespace attnrt::cuda::products
