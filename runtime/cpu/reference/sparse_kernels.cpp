#include "runtime/backend/rows.h"
#include "runtime/cpu/reference/reference.h"
#include "runtime/format/packed_rows.h"

#include <cmath>
#include <numeric>

namespace attnrt::reference {
namespace {

Row rowOf(const Matrix &matrix, int64_t row) {
  std::vector<std::byte> panel(format::panelBytes(matrix.type, matrix.columns));
  format::copyRow(matrix.type, matrix.data, {matrix.columns, matrix.byRows, row}, panel.data(),
                  {matrix.columns});
  std::vector<float> weights(matrix.columns);
  format::unpackRow(matrix.type, panel.data(), matrix.columns, 0, weights.data());
  return {weights.begin(), weights.end()};
}

double affine(const Matrix &matrix, const float *bias, int64_t row, const Row &input) {
  const Row weights = rowOf(matrix, row);
  return std::inner_product(weights.begin(), weights.end(), input.begin(), 0.0) +
         (bias != nullptr ? bias[row] : 0);
}

} // namespace

void run(const kernel::SparseFfn &ffn, const Step &) {
  const int64_t width = rowLength(*ffn.out);
  for (int64_t t = 0; t < ffn.out->shape[0]; ++t) {
    const Row input = readRow(rowAt(*ffn.input, t), width);
    Row out = ffn.residual != nullptr ? readRow(rowAt(*ffn.residual, t), width) : Row(width);
    for (int64_t i = 0; i < ffn.gate.rows; ++i) {
      if (ffn.wanted != nullptr && rowAt(*ffn.wanted, t)[i] < 0)
        continue;
      double value = activated(affine(ffn.gate, ffn.gateBias, i, input), ffn.gating);
      if (value == 0 || (ffn.floors != nullptr && std::abs(value) < ffn.floors[i]))
        continue;
      if (ffn.up.rows > 0)
        value *= upFactor(affine(ffn.up, ffn.upBias, i, input), ffn.gating);
      const Row down = rowOf(ffn.down, i);
      for (int64_t n = 0; n < width; ++n)
        out[n] += value * down[n];
    }
    writeRow(out, rowAt(*ffn.out, t));
  }
}

} // namespace attnrt::reference
