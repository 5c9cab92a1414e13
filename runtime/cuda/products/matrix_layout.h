#pragma once

#include "runtime/backend/kernels.h"

// A matrix on the device has its rows padded to a multiple of 16 and its columns to one of 64, with
// zeros. f32, f16 and bf16 are row-major, for cuBLAS. Quantised types keep the layout of
// format/panels.h. A stack's matrices follow each other, which MatrixStack::operator[] does not
// describe. A matrix that is packed by rows stays just as it is in the plan.
namespace attnrt::cuda {

inline int64_t paddedRows(const Matrix &matrix) { return roundUp(matrix.rows, format::kPanelRows); }

inline int64_t paddedColumns(const Matrix &matrix) {
  return roundUp(matrix.columns, format::kBlockColumns);
}

inline int64_t deviceBytes(const Matrix &matrix) {
  return format::matrixBytes(matrix.type, matrix.rows,
                             matrix.byRows ? matrix.columns : paddedColumns(matrix));
}

} // namespace attnrt::cuda
