// Walks a Linear's task tile by tile and applies the epilogue.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/linear_tiles.h"
#include "runtime/cpu/simd/math.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using format::kPanelRows;

/// Many rows, which only AVX-512 has registers for, share each loaded activation between both
/// panels. One or two rows take both to have more sums in flight, except where wide vectors keep up
/// with memory anyway. The rest read one panel after the other, as they lie.
template <WeightType Type, int Rows>
void multiplyPair(Tile tile) {
  constexpr bool kWaitsForSums = Rows <= 2 && (kLanes < 16 || Type == WeightType::F16);
  constexpr int kPanels = Rows > 8 || kWaitsForSums ? 2 : 1;
  tile.ahead.bytes /= 2 / kPanels;
  for (int panel = 0; panel < 2; panel += kPanels) {
    if constexpr (format::isQuantised(Type))
      integerTile<Type, Rows, kPanels>(tile);
    else
      floatTile<Type, Rows, kPanels>(tile);
    tile.panels[0] = tile.panels[1];
    tile.sums += kPanelRows;
    tile.ahead.offset += tile.ahead.bytes;
  }
}

using PairFunction = void (*)(Tile);

PairFunction pairFunction(WeightType type, int64_t rows) {
  PairFunction function = nullptr;
  withEnum<kLastWeightType>(type, [&](auto constant) {
    withConstant<kTileRows>(
        rows, [&](auto count) { function = multiplyPair<decltype(constant)::value, count>; });
  });
  return function;
}

/// Writes the outputs of one pair from `sums[rows][kPairRows]`.
void finishPair(const kernel::Linear &linear, int64_t pair, Range rows, const float *sums) {
  const int64_t width = linear.swiglu ? kPanelRows : kPairRows;
  const int64_t first = pair * width;
  const F alpha = splat(linear.alpha);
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
        y = silu(y) * fma(load(sum + kPanelRows), alpha, upBias);
      if (const Tensor *residual = linear.residual)
        y += load(residual->data + row * residual->strides[0] + first + i, count);
      store(linear.out->data + row * linear.out->strides[0] + first + i, y, count);
    }
  });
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

/// Converts the task's outputs in these rows for the next Linear.
void feedSink(const LinearTask &task, Range rows) {
  if (task.sink == nullptr)
    return;
  const Tensor &out = *task.linear->out;
  const int64_t width = task.linear->swiglu ? kPanelRows : kPairRows;
  const Range columns = {task.pairs.begin * width, lesser(task.pairs.end * width, out.shape[1])};
  for (int64_t row = rows.begin; row < rows.end; ++row)
    encodeColumns(rowAt(out, row) + columns.begin, *task.sink, row, columns);
}

/// Writes `count` columns of a 16-bit panel, from an even one on, as an f32 panel. bf16 writes
/// whole pairs of columns.
void widenPanel(WeightType type, const std::byte *source, int64_t count, float *out) {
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
}

/// Runs every row past one piece of a pair before it converts the next piece.
void multiplyWidened(const LinearTask &task, int64_t pair) {
  const Matrix &matrix = task.linear->matrix;
  const Operand &input = *task.input;
  float *const panels[] = {task.widened, task.widened + kWidenedColumns * kPanelRows};
  const int64_t tiles =
      ceilDiv(matrix.columns, kWidenedColumns) * (task.groups.end - task.groups.begin);
  int64_t tile = 0;
  for (int64_t first = 0; first < matrix.columns; first += kWidenedColumns) {
    const int64_t count = lesser(kWidenedColumns, matrix.columns - first);
    for (int which = 0; which < 2; ++which)
      widenPanel(matrix.type, panelOf(matrix, pair, which) + first * kPanelRows * 2, count,
                 panels[which]);
    float *sums = task.widened + kWidenedColumns * kPairRows;
    for (int64_t group = task.groups.begin; group < task.groups.end; ++group) {
      const Range rows = rowsOf(input, group);
      const OperandRow blocks = rowAt(input, rows.begin);
      pairFunction(WeightType::F32, rows.end - rows.begin)(
          {.input = blocks.first + first / format::kBlockColumns * blocks.stride,
           .panels = {reinterpret_cast<std::byte *>(panels[0]),
                      reinterpret_cast<std::byte *>(panels[1])},
           .panelBytes = format::panelBytes(WeightType::F32, count),
           .sums = sums,
           .resumes = first > 0,
           .ahead = shareOfNext(matrix, {pair, pair + 1}, tile++, tiles)});
      if (first + count == matrix.columns)
        finishPair(*task.linear, pair, rows, sums);
      sums += input.groupRows * kPairRows;
    }
  }
}

} // namespace

void linear(const LinearTask &task) {
  const Matrix &matrix = task.linear->matrix;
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
    const PairFunction multiply = pairFunction(matrix.type, rows.end - rows.begin);
    const std::byte *blocks = rowAt(input, rows.begin).first;
    for (int64_t pair = task.pairs.begin; pair < task.pairs.end; ++pair) {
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
