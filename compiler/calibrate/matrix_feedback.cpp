#include "compiler/calibrate/matrix_feedback.h"

#include "compiler/quantise/block.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnc {

using namespace attnrt;
using namespace attnrt::format;

namespace {

/// The side of a task's part of a matrix: whole blocks, and enough for the BLAS's full rate.
constexpr int64_t kTile = 256;

/// No channel counts for more than this many typical ones, so that f32 can factorise the matrix.
/// One token in a sequence may have a few that are a billion times the rest.
constexpr float kMostPower = 3e4F;

/// Turns the sum into the G that rounding goes by, but for the rotation.
struct Conditioning {
  /// Of each channel. It makes the typical power 1.
  std::vector<float> factors;
  /// Correlations measured on few rows are partly chance, and only this share of each is believed.
  float belief = 1;
  /// Added to every power, so that no error goes where the text only happened to be quiet.
  float floor = 0;

  float at(Floats sum, int64_t i, int64_t j) const {
    const float value = (i < j ? sum[j][i] : sum[i][j]) * factors[i] * factors[j];
    return i == j ? value + floor : value * belief;
  }
};

Result<Conditioning> conditioningOf(const Gram::Sum &gram, int64_t padded, bool lookedUp) {
  std::vector<float> powers(padded);
  for (int64_t i = 0; i < padded; ++i)
    powers[i] = gram.lower.view()[i][i];
  if (!std::ranges::all_of(powers, [](float power) { return std::isfinite(power); }))
    return fail("meets values that are not finite when the model runs; the checkpoint is damaged");
  std::vector<float> live = powers;
  std::erase_if(live, [](float power) { return !std::isnormal(power); });
  std::ranges::sort(live);
  const float typical = live.empty() ? 1 : live[live.size() / 2];

  const auto share = static_cast<float>(gram.columns) / static_cast<float>(greater(gram.rows, 1));
  Conditioning conditioning = {.belief = 0.98F / (1 + 1.5F * share),
                               .floor = lookedUp ? 0.2F : 0.02F};
  for (const float power : powers)
    conditioning.factors.push_back(1 / std::sqrt(std::max(typical, power / kMostPower)));
  return conditioning;
}

/// Replaces the block at (row, column) of the sum by H G H.
void conditionAndRotate(Floats sum, const Conditioning &conditioning, int64_t row, int64_t column) {
  std::array<Block, kBlockColumns / kPanelRows> strips;
  for (int64_t i = 0; i < kBlockColumns; ++i)
    for (int64_t j = 0; j < kBlockColumns; ++j)
      strips[j / kPanelRows][i][j % kPanelRows] = conditioning.at(sum, row + i, column + j);
  for (Block &strip : strips)
    rotate(strip);
  for (int64_t i = 0; i < kBlockColumns; i += kPanelRows) {
    Block turned;
    for (int64_t j = 0; j < kBlockColumns; ++j)
      for (int64_t lane = 0; lane < kPanelRows; ++lane)
        turned[j][lane] = strips[j / kPanelRows][i + lane][j % kPanelRows];
    rotate(turned);
    for (int64_t lane = 0; lane < kPanelRows; ++lane)
      for (int64_t j = 0; j < kBlockColumns; ++j)
        sum[row + i + lane][column + j] = turned[j][lane];
  }
}

/// L L^T, of the lower triangle of one block.
Feedback::Metric squareOf(Floats factor) {
  Feedback::Metric metric;
  for (int i = 0; i < Feedback::kSize; ++i)
    for (int j = 0; j <= i; ++j)
      metric[i][j] = metric[j][i] = std::inner_product(factor[j], factor[j] + j + 1, factor[i], 0.0,
                                                       std::plus(), std::multiplies<double>());
  return metric;
}

/// Writes the rotated rows from `first` on as the columns of `out[padded][count]`.
Status readRotated(const WeightRows &weights, int64_t first, int64_t count, Floats out) {
  std::vector<float> panel(kPanelRows * weights.columns);
  for (int64_t lane = 0; lane < count; lane += kPanelRows) {
    const int64_t rows = lesser(kPanelRows, weights.rows - first - lane);
    for (int64_t row = 0; row < rows; ++row)
      ATTN_TRY(weights.read(first + lane + row, &panel[row * weights.columns]));
    for (int64_t column = 0; column < weights.columns; column += kBlockColumns) {
      Block block =
          loadBlock(std::span(panel).first(rows * weights.columns), weights.columns, column);
      rotate(block);
      for (int64_t i = 0; i < kBlockColumns; ++i)
        std::ranges::copy(block[i], out[column + i] + lane);
    }
  }
  return {};
}

} // namespace

Result<MatrixFeedback> MatrixFeedback::create(Gram::Sum gram, bool lookedUp, const Cores &cores,
                                              const Lapack &lapack) {
  MatrixFeedback feedback;
  feedback.cores_ = &cores;
  feedback.lapack_ = &lapack;
  feedback.padded_ = roundUp(gram.columns, kBlockColumns);
  ATTN_ASSIGN(const Conditioning conditioning, conditioningOf(gram, feedback.padded_, lookedUp));
  feedback.carries_ = std::move(gram.lower);
  ATTN_TRY(cores.forEach(feedback.padded_ / kBlockColumns, [&](int64_t row) {
    for (int64_t column = 0; column <= row; ++column)
      conditionAndRotate(feedback.carries_.view(), conditioning, row * kBlockColumns,
                         column * kBlockColumns);
    return Status();
  }));
  ATTN_TRY(feedback.factorise());
  ATTN_TRY(feedback.divideByPivots());
  return feedback;
}

/// Cholesky's method, a column of tiles at a time.
Status MatrixFeedback::factorise() const {
  const Floats matrix = carries_.view();
  for (int64_t column = 0; column < padded_; column += kTile) {
    const int64_t width = lesser(kTile, padded_ - column);
    const Floats pivot = matrix.from(column, column);
    const auto forTilesFrom = [&](int64_t first, auto work) {
      return cores_->forEach(ceilDiv(padded_ - first, kTile), [&](int64_t tile) {
        const int64_t row = first + tile * kTile;
        work(lesser(kTile, padded_ - row), matrix.from(row, 0));
        return Status();
      });
    };
    ATTN_TRY(forTilesFrom(column, [&](int64_t height, Floats rows) {
      lapack_->subtractRowProducts(height, width, column, rows, matrix.from(column, 0),
                                   rows.from(0, column));
    }));
    if (!lapack_->cholesky(width, pivot))
      return fail("has inputs whose Gram matrix cannot be factorised; calibrate on other text");
    ATTN_TRY(forTilesFrom(column + width, [&](int64_t height, Floats rows) {
      lapack_->divide(height, width, rows.from(0, column), pivot, /*transposed=*/true);
    }));
  }
  return {};
}

Status MatrixFeedback::divideByPivots() {
  blocks_.resize(padded_ / kBlockColumns);
  return cores_->forEach(std::ssize(blocks_), [&](int64_t block) {
    const int64_t first = block * kBlockColumns;
    const Floats pivot = carries_.view().from(first, first);
    blocks_[block].emplace(squareOf(pivot));
    if (const int64_t below = padded_ - first - kBlockColumns; below > 0)
      lapack_->divide(below, kBlockColumns, pivot.from(kBlockColumns, 0), pivot,
                      /*transposed=*/false);
    return Status();
  });
}

Result<double> MatrixFeedback::round(const WeightRows &weights, WeightType type,
                                     std::byte *out) const {
  std::vector<double> costs(ceilDiv(weights.rows, kTile));
  ATTN_TRY(cores_->forEach(std::ssize(costs), [&](int64_t tile) -> Status {
    ATTN_ASSIGN(costs[tile], roundRows(weights, tile * kTile, type,
                                       out + matrixBytes(type, tile * kTile, weights.columns)));
    return {};
  }));
  return std::accumulate(costs.begin(), costs.end(), 0.0);
}

Result<double> MatrixFeedback::roundRows(const WeightRows &weights, int64_t firstRow,
                                         WeightType type, std::byte *out) const {
  const int64_t lanes = roundUp(lesser(kTile, weights.rows - firstRow), kPanelRows);
  // Both are [columns][lanes]. A block's weights become its errors when it is rounded.
  ATTN_ASSIGN(const FloatMatrix memory, FloatMatrix::create(padded_ + kTile, lanes));
  const Floats errors = memory.view();
  const Floats targets = errors.from(padded_, 0);
  ATTN_TRY(readRotated(weights, firstRow, lanes, errors));
  const auto carry = [&](int64_t from, int64_t end, int64_t to, int64_t width) {
    if (from < end)
      lapack_->addColumnProducts(width, lanes, end - from, carries_.view().from(from, to),
                                 errors.from(from, 0), targets.from(to % kTile, 0));
  };

  const Levels levels(type, Effort::Thorough);
  double total = 0;
  for (int64_t tile = roundDown(padded_ - 1, kTile); tile >= 0; tile -= kTile) {
    const int64_t end = lesser(tile + kTile, padded_);
    std::copy(errors[tile], errors[end], targets.data);
    carry(end, padded_, tile, end - tile);
    for (int64_t first = end - kBlockColumns; first >= tile; first -= kBlockColumns) {
      carry(first + kBlockColumns, end, first, kBlockColumns);
      for (int64_t lane = 0; lane < lanes; lane += kPanelRows) {
        Block block;
        for (int64_t i = 0; i < kBlockColumns; ++i)
          std::copy_n(targets[first - tile + i] + lane, kPanelRows, block[i].begin());
        const int64_t index = first / kBlockColumns;
        const std::optional<double> cost =
            roundBlock(levels, *blocks_[index], block,
                       out + matrixBytes(type, lane, weights.columns) + index * stepBytes(type));
        if (!cost)
          return tooLargeToRound(first, weights.columns);
        total += *cost;
        for (int64_t i = 0; i < kBlockColumns; ++i)
          for (int64_t row = 0; row < kPanelRows; ++row)
            errors[first + i][lane + row] -= block[i][row];
      }
    }
  }
  return total;
}

} // namespace attnc
