// Subspace iteration from a random start (Halko, Martinsson and Tropp, 2011).

#include "compiler/calibrate/principal_axes.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"

#include <random>

namespace attnc {

using attnrt::Result;
using attnrt::Status;

namespace {

constexpr int kIterations = 3;

/// Calls body(first, count) for bands of rows. They are the same for any number of threads.
Status inBands(int64_t rows, const Cores &cores, const auto &body) {
  constexpr int64_t kBand = 256;
  return cores.forEach(attnrt::ceilDiv(rows, kBand), [&](int64_t band) {
    body(band * kBand, attnrt::lesser(kBand, rows - band * kBand));
    return Status();
  });
}

/// By Cholesky's factor of the columns' products. Columns that are nearly dependent are damped, and
/// a second pass then restores their length.
Status orthonormalise(Floats axes, int64_t rows, int64_t rank, const Cores &cores,
                      const Lapack &lapack) {
  for (const float damping : {1e-5F, 1e-6F}) {
    ATTN_ASSIGN(const FloatMatrix products, FloatMatrix::create(rank, rank));
    const Floats gram = products.view();
    ATTN_TRY(addColumnProducts(rank, rank, rows, axes, axes, gram, cores, lapack));
    for (int64_t i = 0; i < rank; ++i)
      gram[i][i] += damping * std::sqrt(static_cast<float>(rank)) * gram[i][i] + 1e-30F;
    if (!lapack.cholesky(rank, gram))
      return attnrt::fail("has activations that are not finite, or too few that differ");
    ATTN_TRY(inBands(rows, cores, [&](int64_t first, int64_t count) {
      lapack.divide(count, rank, axes.from(first, 0), gram, /*transposed=*/true);
    }));
  }
  return {};
}

} // namespace

Status addColumnProducts(int64_t m, int64_t n, int64_t k, Floats a, Floats b, Floats c,
                         const Cores &cores, const Lapack &lapack) {
  return inBands(m, cores, [&](int64_t first, int64_t count) {
    lapack.addColumnProducts(count, n, k, a.from(0, first), b, c.from(first, 0));
  });
}

Result<FloatMatrix> principalAxes(Floats data, int64_t rows, int64_t columns, int64_t rank,
                                  const Cores &cores, const Lapack &lapack) {
  ATTN_ASSIGN(FloatMatrix scores, FloatMatrix::create(rows, rank));
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): plans must repeat
  for (int64_t row = 0; row < rows; ++row)
    std::generate_n(scores.view()[row], rank, [&] { return (random() & 1024) != 0 ? 1 : -1; });
  for (int iteration = 1;; ++iteration) {
    ATTN_ASSIGN(FloatMatrix axes, FloatMatrix::create(columns, rank));
    ATTN_TRY(
        addColumnProducts(columns, rank, rows, data, scores.view(), axes.view(), cores, lapack));
    ATTN_TRY(orthonormalise(axes.view(), columns, rank, cores, lapack));
    if (iteration == kIterations)
      return axes;

    ATTN_ASSIGN(const FloatMatrix turned, FloatMatrix::create(rank, columns));
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t axis = 0; axis < rank; ++axis)
        turned.view()[axis][column] = axes.view()[column][axis];
    ATTN_ASSIGN(scores, FloatMatrix::create(rows, rank));
    ATTN_TRY(inBands(rows, cores, [&](int64_t first, int64_t count) {
      lapack.subtractRowProducts(count, rank, columns, data.from(first, 0), turned.view(),
                                 scores.view().from(first, 0)); // the sign is of no account
    }));
  }
}

} // namespace attnc
