// cuBLAS's GEMMs with f32 accumulation. Section numbers are those of the cuBLAS manual.

#include "runtime/format/half.h"
#include "test/cuda/emulator/context.h"
#include "test/cuda/emulator/emulator.h"
#include "test/cuda/emulator/fault.h"
#include "test/cuda/emulator/memory.h"

#include <cublas_v2.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

struct cublasContext {
  int device = 0;
  cudaStream_t stream = nullptr;
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
};

namespace attnrt::emulator {
namespace {

/// Column-major (section 1.1), as it is stored.
struct Operand {
  const void *data;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;
  bool isTf32 = false;

  int64_t elementBytes() const { return type == CUDA_R_32F ? 4 : 2; }
  int64_t span() const { return (columns - 1) * leading + rows; }

  float get(int64_t batch, int64_t row, int64_t column) const {
    const int64_t index = batch * stride + column * leading + row;
    if (isTf32)
      return std::bit_cast<float>((static_cast<const uint32_t *>(data)[index] + 0x1000) & ~0x1FFFU);
    if (type == CUDA_R_32F)
      return static_cast<const float *>(data)[index];
    const uint16_t bits = static_cast<const uint16_t *>(data)[index];
    return type == CUDA_R_16F ? format::fromF16(bits) : format::fromBf16(bits);
  }

  void set(int64_t batch, int64_t row, int64_t column, float value) const {
    const int64_t index = batch * stride + column * leading + row;
    if (type == CUDA_R_32F)
      static_cast<float *>(const_cast<void *>(data))[index] = value;
    else
      static_cast<uint16_t *>(const_cast<void *>(data))[index] =
          type == CUDA_R_16F ? format::toF16(value) : format::toBf16(value);
  }

  void check(int64_t batches, int device) const {
    if (rows == 0 || columns == 0)
      return;
    const int64_t bytes = ((batches - 1) * stride + span()) * elementBytes();
    const Allocation *allocation = findAllocation(data, bytes);
    if (allocation == nullptr)
      fault("cuBLAS accesses {}", describeStray(data, bytes));
    if (!allocation->pinned && allocation->device != device)
      fault("cuBLAS accesses the memory of another device");
    if (std::bit_cast<intptr_t>(data) % elementBytes() != 0)
      fault("misaligned address: {} for a matrix", data);
  }
};

struct Gemm {
  Operand a, b, c;
  bool transposeA, transposeB;
  int64_t batches;
  float alpha, beta; // section 2.1.12: a capture keeps their values
  cublasContext context;

  void operator()() const {
    for (const Operand &operand : {a, b, c})
      operand.check(batches, context.device);
    if (context.workspaceBytes > 0 && !findAllocation(context.workspace, context.workspaceBytes))
      fault("cuBLAS's workspace is {}", describeStray(context.workspace, context.workspaceBytes));
    // This shows an output that overlaps an input.
    for (int64_t batch = 0; beta == 0 && batch < batches; ++batch)
      for (int64_t j = 0; j < c.columns; ++j)
        for (int64_t i = 0; i < c.rows; ++i)
          c.set(batch, i, j, NAN);
    for (int64_t batch = 0; batch < batches; ++batch)
      multiply(batch);
  }

  void multiply(int64_t batch) const {
    const int64_t m = c.rows, depth = transposeA ? a.rows : a.columns;
    const int64_t pitch = (m + 15) / 16 * 16;
    std::vector<float> left(depth * pitch), right(depth);
    for (int64_t i = 0; i < m; ++i)
      for (int64_t k = 0; k < depth; ++k)
        left[k * pitch + i] = transposeA ? a.get(batch, k, i) : a.get(batch, i, k);
    // cuBLAS chooses its kernel by the shape, so no order of summation may be relied on.
    const int64_t run = 16 + 16 * (c.columns % 7);
    for (int64_t j = 0; j < c.columns; ++j) {
      for (int64_t k = 0; k < depth; ++k)
        right[k] = transposeB ? b.get(batch, j, k) : b.get(batch, k, j);
      for (int64_t top = 0; top < m; top += 16) {
        float sums[16] = {};
        for (int64_t first = 0; first < depth; first += run) {
          float part[16] = {};
          for (int64_t k = first; k < std::min(depth, first + run); ++k)
            for (int i = 0; i < 16; ++i)
              part[i] += left[k * pitch + top + i] * right[k];
          for (int i = 0; i < 16; ++i)
            sums[i] += part[i];
        }
        for (int64_t i = top; i < std::min(m, top + 16); ++i)
          c.set(batch, i, j, alpha * sums[i - top] + (beta == 0 ? 0 : beta * c.get(batch, i, j)));
      }
    }
  }
};

cublasStatus_t reject(cublasStatus_t status, const char *mistake) {
  fmt::print(stderr, "CUDA emulator: cuBLAS: {}\n", mistake);
  return status;
}

// Sections 2.8.12 (cublasGemmEx) and 2.8.14 (cublasGemmStridedBatchedEx).
cublasStatus_t validate(const Gemm &gemm) {
  const auto &[a, b, c] = std::tie(gemm.a, gemm.b, gemm.c);
  for (const Operand &operand : {a, b, c}) {
    if (operand.rows < 0 || operand.columns < 0 || gemm.batches < 0)
      return reject(CUBLAS_STATUS_INVALID_VALUE, "a size is negative");
    if (operand.leading < std::max<int64_t>(1, operand.rows))
      return reject(CUBLAS_STATUS_INVALID_VALUE, "a leading dimension is too small");
    if (gemm.batches > 1 && operand.stride <= 0 && operand.rows * operand.columns > 0)
      fault("cuBLAS: a stride between matrices must not be zero");
  }
  const bool isFloat = a.type == CUDA_R_32F || a.type == CUDA_R_16F || a.type == CUDA_R_16BF;
  if (!isFloat || b.type != a.type || (c.type != a.type && c.type != CUDA_R_32F))
    return reject(CUBLAS_STATUS_NOT_SUPPORTED, "this combination of types is not supported");
  const bool interleaved =
      c.stride >= c.rows && c.leading >= (gemm.batches - 1) * c.stride + c.rows;
  if (gemm.batches > 1 && c.stride < c.span() && !interleaved)
    fault("cuBLAS: the outputs of a batch overlap");
  return CUBLAS_STATUS_SUCCESS;
}

} // namespace
} // namespace attnrt::emulator

using namespace attnrt::emulator;

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  const Call call;
  if (call.admit() != cudaSuccess || checkUnsafeCall() != cudaSuccess)
    return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext{currentDevice()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return handle != nullptr ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

// Section 2.4.7: setting the stream forgets the workspace.
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  *handle = {handle->device, streamId};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes) {
  if (std::bit_cast<intptr_t>(workspace) % 256 != 0)
    return reject(CUBLAS_STATUS_INVALID_VALUE, "the workspace is not aligned to 256 bytes");
  *handle = {handle->device, handle->stream, workspace, workspaceSizeInBytes};
  return CUBLAS_STATUS_SUCCESS;
}

// Section 2.2.10: these modes keep at least the precision that a call asks for.
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode) {
  const int base = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  if (base != CUBLAS_DEFAULT_MATH && base != CUBLAS_PEDANTIC_MATH)
    fault("cuBLAS: math mode {} is not emulated", base);
  return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "a misuse that the emulator has described";
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void *alpha, const void *A, cudaDataType Atype, int lda, long long strideA, const void *B,
    cudaDataType Btype, int ldb, long long strideB, const void *beta, void *C, cudaDataType Ctype,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType, cublasGemmAlgo_t) {
  const Call call;
  if (handle == nullptr)
    return CUBLAS_STATUS_NOT_INITIALIZED;
  if (call.admit() != cudaSuccess)
    return CUBLAS_STATUS_EXECUTION_FAILED;
  const bool tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32 && Atype == CUDA_R_32F;
  if (!tf32 && computeType != CUBLAS_COMPUTE_32F && computeType != CUBLAS_COMPUTE_32F_PEDANTIC)
    fault("cuBLAS: compute type {} is not emulated", static_cast<int>(computeType));
  if (handle->device != currentDevice())
    fault("cuBLAS: the handle is not the current device's");
  // Section 2.1.12: without one, a captured call may allocate.
  if (isCapturing(handle->stream) && handle->workspace == nullptr)
    fault("cuBLAS: a captured call has no workspace");
  const bool ta = transa != CUBLAS_OP_N, tb = transb != CUBLAS_OP_N;
  const Gemm gemm = {.a = {A, Atype, ta ? k : m, ta ? m : k, lda, strideA, tf32},
                     .b = {B, Btype, tb ? n : k, tb ? k : n, ldb, strideB, tf32},
                     .c = {C, Ctype, m, n, ldc, strideC},
                     .transposeA = ta,
                     .transposeB = tb,
                     .batches = batchCount,
                     .alpha = *static_cast<const float *>(alpha),
                     .beta = *static_cast<const float *>(beta),
                     .context = *handle};
  if (const cublasStatus_t status = validate(gemm); status != 0 || !m || !n || !batchCount)
    return status;
  counters().gemms += isCapturing(handle->stream) ? 0 : 1;
  return enqueue(handle->stream, gemm) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                      : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
  return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B,
                                    Btype, ldb, 0, beta, C, Ctype, ldc, 0, 1, computeType, algo);
}
