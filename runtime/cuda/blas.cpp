// Section numbers are those of the cuBLAS 13 manual.

#include "runtime/cuda/blas.h"

#include "runtime/format/panels.h"

#include <cublas_v2.h>
#include <fmt/core.h>

#include <algorithm>
#include <climits>

namespace attnrt::cuda {
namespace {

bool check(cublasStatus_t status, std::string_view call, Queue &queue) {
  if (status != CUBLAS_STATUS_SUCCESS)
    queue.fail(fmt::format("{} failed ({})", call, cublasGetStatusString(status)));
  return status == CUBLAS_STATUS_SUCCESS;
}

cudaDataType typeOf(const BlasMatrices &matrices) {
  if (matrices.type == WeightType::F32)
    return CUDA_R_32F;
  return matrices.type == WeightType::F16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasOperation_t operationOf(const BlasMatrices &matrices) {
  return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

} // namespace

BlasMatrices BlasMatrices::slice(int64_t first, int64_t step) const {
  BlasMatrices result = *this;
  result.data =
      static_cast<const std::byte *>(data) + first * batchStride * (format::bitsOf(type) / 8);
  result.batchStride *= step;
  return result;
}

void startBlas(std::span<std::byte> workspace, Queue &queue) {
  // Split sums stay in f32 even where the output has 16 bits (section 2.1.10).
  constexpr auto kMode = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  // In this order, since setting the stream resets the workspace (2.4.8). With a workspace of ours,
  // cuBLAS allocates nothing under graph capture (2.1.12).
  if (check(cublasCreate(&queue.blas), "cublasCreate", queue) &&
      check(cublasSetMathMode(queue.blas, kMode), "cublasSetMathMode", queue) &&
      check(cublasSetStream(queue.blas, queue.stream), "cublasSetStream", queue))
    check(cublasSetWorkspace(queue.blas, workspace.data(), workspace.size()), "cublasSetWorkspace",
          queue);
}

void stopBlas(Queue &queue) {
  if (queue.blas != nullptr)
    check(cublasDestroy(queue.blas), "cublasDestroy", queue);
  queue.blas = nullptr;
}

void multiply(const BlasProduct &product, Queue &queue) {
  const auto &[a, b, out, m, n, k, batch, alpha, beta, roundsToTf32] = product;
  if (queue.failed() || m == 0 || n == 0 || batch == 0)
    return;
  if (std::max({m, n, k, batch, a.rowStride, b.rowStride, out.rowStride}) > INT_MAX)
    return queue.fail("a matrix is too large for cuBLAS; use a smaller --chunk or --context");
  // One `a` by matrices that follow each other, as their results do, is one product.
  if (batch > 1 && a.batchStride == 0 && b.transposed && b.batchStride == n * b.rowStride &&
      out.batchStride == n)
    return multiply({a, b, out, m, batch * n, k, 1, alpha, beta, roundsToTf32}, queue);
  // Section 2.8.14: a batch's strides "must not be zero".
  if (batch > 1 && (a.batchStride == 0 || b.batchStride == 0 || out.batchStride == 0)) {
    for (int64_t i = 0; i < batch; ++i)
      multiply(
          {a.slice(i, 1), b.slice(i, 1), out.slice(i, 1), m, n, k, 1, alpha, beta, roundsToTf32},
          queue);
    return;
  }
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  // cuBLAS is column-major (1.1), so it sees each matrix transposed, and computes
  // out^T = b^T * a^T. CUBLAS_COMPUTE_32F takes f16, bf16 or f32 operands with an f32 result
  // (2.8.12), and does not round them to TF32 (2.2.10).
  const auto compute = roundsToTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  void *result = const_cast<void *>(out.data);
  if (batch == 1)
    check(cublasGemmEx(queue.blas, operationOf(b), operationOf(a), narrow(n), narrow(m), narrow(k),
                       &alpha, b.data, typeOf(b), narrow(b.rowStride), a.data, typeOf(a),
                       narrow(a.rowStride), &beta, result, typeOf(out), narrow(out.rowStride),
                       compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx", queue);
  else
    check(cublasGemmStridedBatchedEx(
              queue.blas, operationOf(b), operationOf(a), narrow(n), narrow(m), narrow(k), &alpha,
              b.data, typeOf(b), narrow(b.rowStride), b.batchStride, a.data, typeOf(a),
              narrow(a.rowStride), a.batchStride, &beta, result, typeOf(out), narrow(out.rowStride),
              out.batchStride, narrow(batch), compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmStridedBatchedEx", queue);
}

} // namespace attnrt::cuda
