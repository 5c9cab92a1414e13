#pragma once

#include "attnrt/result.h"

#include <cstdint>

namespace attnc {

/// A part of a row-major matrix.
struct Floats {
  float *data = nullptr;
  int64_t stride = 0;

  float *operator[](int64_t row) const { return data + row * stride; }
  Floats from(int64_t row, int64_t column) const { return {(*this)[row] + column, stride}; }
};

/// What calibration needs of OpenBLAS, which is 35 MB and so is loaded only for that. Each call
/// stays on its caller's thread, so results do not depend on how many there are.
class Lapack {
public:
  static attnrt::Result<Lapack> load();

  /// c[m][n] -= a[m][k] * b[n][k]^T
  void subtractRowProducts(int64_t m, int64_t n, int64_t k, Floats a, Floats b, Floats c) const;
  /// c[m][n] += a[k][m]^T * b[k][n]
  void addColumnProducts(int64_t m, int64_t n, int64_t k, Floats a, Floats b, Floats c) const;

  /// Replaces the lower triangle of a[n][n] by L, where a = L L^T. False if there is none.
  [[nodiscard]] bool cholesky(int64_t n, Floats a) const;
  /// b[m][n] *= the inverse of the lower triangle of l[n][n], or of its transpose.
  void divide(int64_t m, int64_t n, Floats b, Floats l, bool transposed) const;

private:
  void (*gemm_)(int layout, int transposeA, int transposeB, int m, int n, int k, float alpha,
                const float *a, int strideA, const float *b, int strideB, float beta, float *c,
                int strideC) = nullptr;
  void (*trsm_)(int layout, int side, int triangle, int transpose, int diagonal, int m, int n,
                float alpha, const float *a, int strideA, float *b, int strideB) = nullptr;
  void (*potrf_)(const char *triangle, const int *n, float *a, const int *stride,
                 int *failedAt) = nullptr;
};

} // namespace attnc
