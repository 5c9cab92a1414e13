#include "runtime/backend/rows.h"
#include "runtime/cpu/reference/reference.h"

#include <cmath>

namespace attnrt::reference {
namespace {

/// Logit `index` of a row, which is in that part of it, after its scale and bias.
double logitOf(const auto &kernel, int64_t row, int part, int64_t index) {
  return double{rowAt(*kernel.logits, row)[index]} * kernel.scales[part] + kernel.bias[index];
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<Row> sinkhorn(const kernel::UpdateStreams &update, int64_t row, int64_t count) {
  std::vector<Row> mix(count, Row(count));
  for (int64_t j = 0; j < count; ++j) {
    for (int64_t k = 0; k < count; ++k)
      mix[j][k] = logitOf(update, row, 2, (2 + j) * count + k);
    mix[j] = softmax(mix[j]);
    for (double &share : mix[j])
      share += update.epsilon;
  }
  for (int64_t turn = 0; turn < 2 * update.iterations - 1; ++turn)
    for (int64_t line = 0; line < count; ++line) {
      const auto at = [&](int64_t i) -> double & {
        return turn % 2 == 0 ? mix[i][line] : mix[line][i];
      };
      double sum = update.epsilon;
      for (int64_t i = 0; i < count; ++i)
        sum += at(i);
      for (int64_t i = 0; i < count; ++i)
        at(i) /= sum;
    }
  return mix;
}

} // namespace

void run(const kernel::MergeStreams &merge, const Step &) {
  const int64_t width = rowLength(*merge.out);
  for (int64_t row = 0; row < rowCount(*merge.out); ++row) {
    Row out(width);
    for (int64_t j = 0; j < rowLength(*merge.streams) / width; ++j) {
      const double weight = logistic(logitOf(merge, row, 0, j)) + merge.epsilon;
      for (int64_t e = 0; e < width; ++e)
        out[e] += weight * rowAt(*merge.streams, row)[j * width + e];
    }
    writeRow(out, rowAt(*merge.out, row));
  }
}

void run(const kernel::UpdateStreams &update, const Step &) {
  const int64_t width = rowLength(*update.update);
  const int64_t count = rowLength(*update.streams) / width;
  for (int64_t row = 0; row < rowCount(*update.out); ++row) {
    const std::vector<Row> mix = sinkhorn(update, row, count);
    Row out(count * width);
    for (int64_t k = 0; k < count; ++k) {
      const double post = 2 * logistic(logitOf(update, row, 1, count + k));
      for (int64_t e = 0; e < width; ++e) {
        out[k * width + e] = post * rowAt(*update.update, row)[e];
        for (int64_t j = 0; j < count; ++j)
          out[k * width + e] += mix[j][k] * rowAt(*update.streams, row)[j * width + e];
      }
    }
    writeRow(out, rowAt(*update.out, row));
  }
}

} // namespace attnrt::reference
