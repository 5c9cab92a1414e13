#pragma once

#include "compiler/calibrate/gram.h"

namespace attnc {

/// `axes[columns][rank]`, with orthonormal columns that span about the most of
/// `data[rows][columns]` that so few can.
attnrt::Result<FloatMatrix> principalAxes(Floats data, int64_t rows, int64_t columns, int64_t rank,
                                          const Cores &cores, const Lapack &lapack);

/// c[m][n] += a[k][m]^T * b[k][n], on all threads.
attnrt::Status addColumnProducts(int64_t m, int64_t n, int64_t k, Floats a, Floats b, Floats c,
                                 const Cores &cores, const Lapack &lapack);

} // namespace attnc
