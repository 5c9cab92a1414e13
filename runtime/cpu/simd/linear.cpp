// Walks a Linear's task tile by tile and applies the epilogue.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/linear_tiles.h"
#include "runtime/cpu/simd/math.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using format::kPanelRows;

PairFunction pairFunction(WeightType type, int64_t rows, bool isOnlyPass) {
  return format::isQuantised(type) ? integerPairFunction(type, rows, isOnlyPass)
                                   : floatPairFunction(type, rows, isOnlyPass);
}

/// Writes the outputs of one pair from `sums[rows][kPairRows]`.
void finishPair(const kernel::Linear &linear, int64_t pair, Range rows, const float *sums) {
  const int64_t width = linear.swiglu ? kPanelRows : kPairRows;
  const int64_t first = pair * width;
  const F alpha = splat(linear.alpha);
  const Gating gating = linear.gating;
  forEachVector(lesser(width, linear.out->shape[1] - first), [&](int64_t i, int64_t count) {
    const auto bias = [&](int64_t column) {
      return linear.bias != nullptr ? load(linear.bias + pair * kPairRows + column, count) : F{};
    };
    const F firstBias = bias(i);
    const F upBias = linear.swiglu ? bias(kPanelRows + i) : F{};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const float *sum = sums + (row - rows.begin) * kPairRows + i;
      F y = fma(load(sum), alpha, firstBias);
      if (linear.swiglu)
        y = gated(y, fma(load(sum + kPanelRows), alpha, upBias), gating);
      if (const Tensor *residual = linear.residual)
        y += load(residual->data + row * residual->strides[0] + first + i, count);
      store(linear.out->data + row * linear.out->strides[0] + first + i, y, count);
    }
  });
}

/// Asks for what finishPair will touch, which is a line or two of each row, while the pair is
/// multiplied.
ATTN_INLINE void prefetchOutputs(const kernel::Linear &linear, int64_t pair, Range rows) {
  const int64_t width = linear.swiglu ? kPanelRows : kPairRows;
  const int64_t first = pair * width;
  const int64_t bytes = lesser(width, linear.out->shape[1] - first) * int64_t{sizeof(float)};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    prefetchRow<Access::Write>(linear.out->data + row * linear.out->strides[0] + first, bytes);
    if (const Tensor *residual = linear.residual)
      prefetchRow<Access::Read>(residual->data + row * residual->strides[0] + first, bytes);
  }
}

ATTN_INLINE Range rowsOf(const Operand &input, int64_t group) {
  return {group * input.groupRows, lesser((group + 1) * input.groupRows, input.rows)};
}

/// A last panel without a partner stands in for it too.
ATTN_INLINE const std::byte *panelOf(const Matrix &matrix, int64_t pair, int which) {
  const bool paired = pair * kPairRows + kPanelRows < matrix.rows;
  return matrix.data +
         (2 * pair + (paired ? which : 0)) * format::panelBytes(matrix.type, matrix.columns);
}

/// Only the first pass over some pairs would wait for memory. So each of the `tiles` that go over
/// them fetches its share of the following pairs, which this thread is likely to get.
ATTN_INLINE Lookahead shareOfNext(const Matrix &matrix, Range pairs, int64_t tile, int64_t tiles) {
  const int64_t pairBytes = 2 * format::panelBytes(matrix.type, matrix.columns);
  const int64_t share = (pairs.end - pairs.begin) * pairBytes / tiles;
  return {matrix.data, pairs.end * pairBytes + tile * share, share};
}

ATTN_INLINE Range columnsOf(const LinearTask &task) {
  const int64_t width = task.linear->swiglu ? kPanelRows : kPairRows;
  return {task.pairs.begin * width, lesser(task.pairs.end * width, task.linear->out->shape[1])};
}

/// Asks for the first blocks that feedSink will write, which are usually all.
ATTN_INLINE void prefetchSink(const LinearTask &task, Range rows) {
  if (task.sink == nullptr)
    return;
  const OperandRow blocks = rowAt(*task.sink, rows.begin);
  prefetchRow<Access::Write>(
      blocks.first + columnsOf(task).begin / format::kBlockColumns * blocks.stride, blocks.stride);
}

/// Converts the task's outputs in these rows for the next Linear.
void feedSink(const LinearTask &task, Range rows) {
  if (task.sink == nullptr)
    return;
  const Tensor &out = *task.linear->out;
  const Range columns = columnsOf(task);
  encodeColumns({rowAt(out, rows.begin) + columns.begin, out.strides[0]}, *task.sink, rows,
                columns);
}

/// What 16-bit weights are converted to, if they cannot be multiplied as they are.
constexpr WeightType kConverted = ATTN_PAIR_DOTS ? WeightType::BF16 : WeightType::F32;

/// Converts `count` columns of such a panel, from an even one on. bf16 gives whole pairs of
/// columns.
void convertPanel([[maybe_unused]] WeightType type, const std::byte *source, int64_t count,
                  float *out) {
#if ATTN_PAIR_DOTS
  for (int64_t column = 0; column < count; column += 2, source += 2 * sizeof(Halves))
    store(out + column / 2 * kLanes,
          pairBf16(loadF16(source), column + 1 < count ? loadF16(source + sizeof(Halves)) : F{}));
#else
  if (type == WeightType::F16) {
    for (int64_t i = 0; i < count * kPanelRows; i += kLanes)
      store(out + i, loadF16(source + i * 2));
    return;
  }
  for (int64_t first = 0; first < count * kPanelRows; first += 2 * kPanelRows)
    for (int64_t row = 0; row < kPanelRows; row += kLanes) {
      const U pairs = load<U>(source + first * 2 + row * 4);
      store(out + first + row, pairs << 16);
      store(out + first + kPanelRows + row, pairs & 0xFFFF0000U);
    }
#endif
}

/// Likewise for the piece that is converted after the one that ends at column `end`. The input
/// would push anything further ahead out of the L2 cache.
Lookahead shareOfNextPiece(const Matrix &matrix, int64_t pair, int64_t end, int64_t tile,
                           int64_t tiles) {
  const int64_t panelBytes = format::panelBytes(matrix.type, matrix.columns);
  const int64_t start =
      2 * pair * panelBytes + (end == matrix.columns ? 2 * panelBytes : end * kPanelRows * 2);
  const int64_t panelTiles = ceilDiv(tiles, 2);
  const int64_t share = lesser(kWidenedColumns, matrix.columns) * kPanelRows * 2 / panelTiles;
  return {matrix.data, start + tile / panelTiles * panelBytes + tile % panelTiles * share, share};
}

/// Runs every row past one piece of a pair before it converts the next piece.
void multiplyWidened(const LinearTask &task, int64_t pair) {
  const Matrix &matrix = task.linear->matrix;
  const Operand &input = *task.input;
  float *const panels[] = {task.widened, task.widened + kWidenedColumns * kPanelRows};
  const int64_t tiles = task.groups.end - task.groups.begin;
  for (int64_t first = 0; first < matrix.columns; first += kWidenedColumns) {
    const int64_t count = lesser(kWidenedColumns, matrix.columns - first);
    for (int which = 0; which < 2; ++which)
      convertPanel(matrix.type, panelOf(matrix, pair, which) + first * kPanelRows * 2, count,
                   panels[which]);
    float *sums = task.widened + kWidenedColumns * kPairRows;
    for (int64_t group = task.groups.begin; group < task.groups.end; ++group) {
      const Range rows = rowsOf(input, group);
      const OperandRow blocks = rowAt(input, rows.begin);
      if (first + count == matrix.columns)
        prefetchOutputs(*task.linear, pair, rows);
      pairFunction(kConverted, rows.end - rows.begin, false)(
          {.input = blocks.first + first / format::kBlockColumns * blocks.stride,
           .panels = {reinterpret_cast<std::byte *>(panels[0]),
                      reinterpret_cast<std::byte *>(panels[1])},
           .panelBytes = format::panelBytes(kConverted, count),
           .sums = sums,
           .resumes = first > 0,
           .ahead =
               shareOfNextPiece(matrix, pair, first + count, group - task.groups.begin, tiles)});
      if (first + count == matrix.columns)
        finishPair(*task.linear, pair, rows, sums);
      sums += input.groupRows * kPairRows;
    }
  }
}

} // namespace

void linear(const LinearTask &task) {
  const Matrix matrix = task.linear->matrix; // a copy, so that its sizes are worked out once
  const Operand &input = *task.input;
  if (task.widened != nullptr) {
    for (int64_t pair = task.pairs.begin; pair < task.pairs.end; ++pair)
      multiplyWidened(task, pair);
    return feedSink(
        task, {rowsOf(input, task.groups.begin).begin, rowsOf(input, task.groups.end - 1).end});
  }

  alignas(64) float sums[kTileRows * kPairRows];
  const int64_t passes = task.groups.end - task.groups.begin;
  const int64_t tiles = passes * (task.pairs.end - task.pairs.begin);
  int64_t tile = 0;
  for (int64_t group = task.groups.begin; group < task.groups.end; ++group) {
    const Range rows = rowsOf(input, group);
    const PairFunction multiply = pairFunction(matrix.type, rows.end - rows.begin, passes == 1);
    const std::byte *blocks = rowAt(input, rows.begin).first;
    prefetchSink(task, rows);
    for (int64_t pair = task.pairs.begin; pair < task.pairs.end; ++pair) {
      prefetchOutputs(*task.linear, pair, rows);
      multiply(
          {.input = blocks,
           .panels = {panelOf(matrix, pair, 0), panelOf(matrix, pair, 1)},
           .panelBytes = format::panelBytes(matrix.type, matrix.columns),
           .sums = sums,
           .ahead = passes > 1 ? shareOfNext(matrix, task.pairs, tile++, tiles) : Lookahead()});
      finishPair(*task.linear, pair, rows, sums);
    }
    feedSink(task, rows);
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
