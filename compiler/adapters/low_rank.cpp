#include "compiler/adapters/low_rank.h"

#include "compiler/weights/elements.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace attnc {

using attnrt::fail;
using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;

namespace {

using Floats = std::vector<float>;

Result<Floats> readRows(const Tensor &tensor, int64_t firstRow, int64_t count) {
  Floats values(count * tensor.columns());
  ATTN_TRY(
      tensor.read(firstRow, count, WeightType::F32, reinterpret_cast<std::byte *>(values.data())));
  return values;
}

/// Gives `[rows][columns]`.
Result<Floats> gather(const Factor &factor, int64_t firstRow, int64_t rows, int64_t columns) {
  const auto &[elements, offset, rowStride, columnStride] = factor;
  if (!elements)
    return Floats(rows * columns, 1);
  const int64_t first = offset + firstRow * rowStride;
  if (columnStride == 1 && rowStride == columns)
    return readRows(*elements, first, rows * columns);
  // An embedding's columns are a vocabulary apart, so each is read by itself.
  constexpr int64_t kFarApart = 1 << 12;
  const int64_t together = columnStride < kFarApart ? columns : 1;
  Floats gathered(rows * columns);
  for (int64_t left = 0; left < columns; left += together) {
    ATTN_ASSIGN(const Floats span,
                readRows(*elements, first + left * columnStride,
                         (rows - 1) * rowStride + (together - 1) * columnStride + 1));
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < together; ++column)
        gathered[row * columns + left + column] = span[row * rowStride + column * columnStride];
  }
  return gathered;
}

/// `row += weights * down`. Four terms at a time spare most of the row's loads and stores.
void addProduct(std::span<const float> weights, const float *down, std::span<float> row) {
  const size_t width = row.size();
  size_t term = 0;
  for (; term + 4 <= weights.size(); term += 4, down += 4 * width) {
    const std::array w = {weights[term], weights[term + 1], weights[term + 2], weights[term + 3]};
    for (size_t i = 0; i < width; ++i)
      row[i] += (w[0] * down[i] + w[1] * down[width + i]) +
                (w[2] * down[2 * width + i] + w[3] * down[3 * width + i]);
  }
  for (; term < weights.size(); ++term, down += width)
    for (size_t i = 0; i < width; ++i)
      row[i] += weights[term] * down[i];
}

void setLength(std::span<float> row, float length) {
  double squares = 0;
  for (const double value : row)
    squares += value * value;
  const auto factor = static_cast<float>(length / std::sqrt(squares));
  for (float &value : row)
    value *= factor;
}

class WithLowRank final : public Tensor {
public:
  WithLowRank(TensorPtr matrix, LowRank update)
      : Tensor(std::array{matrix->rows(), matrix->columns()}), matrix_(std::move(matrix)),
        update_(std::move(update)) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    if (count == 0)
      return {};
    const int64_t rank = update_.rank;
    ATTN_ASSIGN(Floats sums, readRows(*matrix_, firstRow, count));
    ATTN_ASSIGN(Floats up, gather(update_.up, firstRow, count, rank));
    ATTN_ASSIGN(const Floats down, gather(update_.down, 0, rank, columns()));
    ATTN_ASSIGN(const Floats lengths,
                update_.lengths ? readRows(*update_.lengths, firstRow, count) : Floats());
    for (float &weight : up)
      weight *= update_.scale;
    for (int64_t index = 0; index < count; ++index) {
      const std::span row = std::span(sums).subspan(index * columns(), columns());
      addProduct(std::span(up).subspan(index * rank, rank), down.data(), row);
      if (update_.lengths)
        setLength(row, lengths[index]);
    }
    convertElements(WeightType::F32, sums.data(), std::ssize(sums), type, out);
    if (const std::optional<int64_t> bad = findNonFinite(type, out, std::ssize(sums)))
      return fail("{} makes the value {} in row {}, which the weight type cannot hold; check the "
                  "adapter and its scale",
                  update_.origin, sums[*bad], firstRow + *bad / columns());
    return {};
  }

private:
  TensorPtr matrix_;
  LowRank update_;
};

class MatrixOfStack final : public Tensor {
public:
  MatrixOfStack(TensorPtr stack, int64_t index)
      : Tensor(std::array{stack->matrixRows(), stack->columns()}), stack_(std::move(stack)),
        index_(index) {}

  Status read(int64_t firstRow, int64_t count, WeightType type, std::byte *out) const override {
    return stack_->read(index_ * rows() + firstRow, count, type, out);
  }

private:
  TensorPtr stack_;
  int64_t index_;
};

} // namespace

TensorPtr addLowRank(TensorPtr matrix, LowRank update) {
  return std::make_shared<WithLowRank>(std::move(matrix), std::move(update));
}

TensorPtr matrixOfStack(TensorPtr stack, int64_t index) {
  return std::make_shared<MatrixOfStack>(std::move(stack), index);
}

} // namespace attnc
