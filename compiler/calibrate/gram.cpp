#include "compiler/calibrate/gram.h"

#include "compiler/weights/elements.h"
#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

#include <algorithm>

namespace attnc {

using namespace attnrt;
using namespace attnrt::format;

namespace {

constexpr int64_t kLineFloats = 16;
/// Enough that a pass over the sum is bound by arithmetic and not by memory.
constexpr int64_t kBatchRows = 1024;
/// The triangle is a staircase of products with this many rows, which stay in the L2 cache.
constexpr int64_t kStairRows = 192;

} // namespace

Result<FloatMatrix> FloatMatrix::create(int64_t rows, int64_t columns) {
  FloatMatrix matrix;
  matrix.stride_ = roundUp(columns, 2 * kLineFloats) + kLineFloats;
  ATTN_TRY(matrix.memory_.reserve(rows * matrix.stride_ * int64_t{sizeof(float)}));
  return matrix;
}

Result<Gram> Gram::create(int64_t columns, const Cores &cores) {
  Gram gram;
  gram.cores_ = &cores;
  gram.sum_.columns = columns;
  gram.padded_ = roundUp(columns, kBlockColumns);
  ATTN_ASSIGN(gram.sum_.lower, FloatMatrix::create(gram.padded_, gram.padded_));
  ATTN_ASSIGN(gram.waiting_, FloatMatrix::create(gram.padded_, kBatchRows));
  ATTN_TRY(gram.panels_.reserve(matrixBytes(WeightType::BF16, gram.padded_, kBatchRows)));
  return gram;
}

Status Gram::add(const Tensor &rows, std::span<const float> factors) {
  for (int64_t first = 0; first < std::ssize(factors);) {
    const int64_t count = lesser(std::ssize(factors) - first, kBatchRows - waitingRows_);
    const Floats waiting = waiting_.view().from(0, waitingRows_);
    ATTN_TRY(cores_->forEach(padded_ / kBlockColumns, [&](int64_t block) {
      const int64_t end = lesser((block + 1) * kBlockColumns, sum_.columns);
      for (int64_t row = 0; row < count; ++row) {
        const float *values = rowAt(rows, first + row);
        const float factor = factors[first + row];
        for (int64_t column = block * kBlockColumns; column < end; ++column)
          waiting[column][row] = factor * values[column];
      }
      return Status();
    }));
    first += count;
    waitingRows_ += count;
    if (waitingRows_ == kBatchRows)
      ATTN_TRY(flush());
  }
  return {};
}

Status Gram::flush() {
  const int64_t count = std::exchange(waitingRows_, 0);
  const Floats waiting = waiting_.view();
  sum_.rows += count;
  ATTN_TRY(cores_->forEach(padded_ / kPanelRows, [&](int64_t panel) {
    std::array<uint16_t, kPanelRows * kBatchRows> halves;
    for (int64_t row = 0; row < kPanelRows; ++row)
      convertElements(WeightType::F32, waiting[panel * kPanelRows + row], count, WeightType::BF16,
                      &halves[row * count]);
    packPanel(WeightType::BF16, reinterpret_cast<const std::byte *>(halves.data()), count,
              panels_.data() + panel * panelBytes(WeightType::BF16, count));
    return Status();
  }));
  const Floats sum = sum_.lower.view();
  for (int64_t first = 0; first < padded_; first += kStairRows) {
    const int64_t end = lesser(first + kStairRows, padded_);
    const Tensor input = rowsAt(waiting[first], end - first, count, waiting.stride);
    const Tensor stair = rowsAt(sum[first], end - first, end, sum.stride);
    ATTN_TRY(cores_->run(kernel::Linear{.input = &input,
                                        .matrix = {panels_.data(), WeightType::BF16, end, count},
                                        .out = &stair,
                                        .residual = &stair}));
  }
  return {};
}

Result<Gram::Sum> Gram::finish() && {
  if (waitingRows_ > 0)
    ATTN_TRY(flush());
  return std::move(sum_);
}

} // namespace attnc
