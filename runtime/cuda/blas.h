#pragma once

#include "runtime/cuda/queue.h"
#include "runtime/format/types.h"

namespace attnrt::cuda {

/// A batch of row-major matrices in device memory. Strides count elements, and the batch's may be
/// 0.
struct BlasMatrices {
  const void *data = nullptr;
  WeightType type = WeightType::F32; // F32, F16 or BF16
  int64_t rowStride = 0;
  int64_t batchStride = 0;
  bool transposed = false; // what is stored is the operand's transpose; never so for `out`

  /// Every `step`-th matrix, from `first` on.
  BlasMatrices slice(int64_t first, int64_t step) const;
};

/// out[m, n] = alpha * a[m, k] * b[k, n] + beta * out, summed in f32. `a` and `b` have one type,
/// and `out` has that or f32. Tensor cores want addresses and strides in multiples of 16 bytes.
struct BlasProduct {
  BlasMatrices a;
  BlasMatrices b;
  BlasMatrices out;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  float alpha = 1;
  float beta = 0;
  /// Lets tensor cores take f32 operands, with the precision of f16 and their own range.
  bool roundsToTf32 = false;
};

/// Sets `queue.blas` up to use the queue's stream and that device memory.
void startBlas(std::span<std::byte> workspace, Queue &queue);
void stopBlas(Queue &queue);

void multiply(const BlasProduct &product, Queue &queue);

} // namespace attnrt::cuda
