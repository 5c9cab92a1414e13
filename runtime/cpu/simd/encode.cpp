// Converts activations to a Linear's operand.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/math.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using format::kBlockColumns;
using format::kSmallBlockColumns;

constexpr int kBlockVectors = kBlockColumns / kLanes;
/// A block is one long chain of steps, so with wide vectors it takes several to fill the pipeline.
constexpr int kRowsAtOnce = kLanes == 16 ? 3 : 1;

/// The same columns of some rows.
template <int Count>
using Blocks = F[Count * kBlockVectors];

/// Multiplies each block by 8 times the orthonormal Hadamard matrix.
template <int Count>
ATTN_INLINE void rotate(Blocks<Count> &x) {
  repeat<kLaneBits>([&](auto bit) ATTN_INLINE_LAMBDA {
    ATTN_UNROLL
    for (F &vector : x)
      vector = butterflyLanes<1 << bit>(vector);
  });
  ATTN_UNROLL
  for (int distance = 1; distance < kBlockVectors; distance *= 2) {
    ATTN_UNROLL
    for (int i = 0; i < Count * kBlockVectors; ++i)
      if ((i & distance) == 0) {
        const F difference = x[i] - x[i + distance];
        x[i] += x[i + distance];
        x[i + distance] = difference;
      }
  }
}

/// Unlike max, keeps a NaN: as an integer, that is larger than any magnitude.
template <int Vectors>
ATTN_INLINE float largestMagnitude(const F *x) {
  const auto larger = [](I a, I b) ATTN_INLINE_LAMBDA { return a > b ? a : b; };
  I largest = I(abs(x[0]));
  ATTN_UNROLL
  for (int i = 1; i < Vectors; ++i)
    largest = larger(largest, I(abs(x[i])));
  repeat<kLaneBits>([&](auto bit) ATTN_INLINE_LAMBDA {
    largest = larger(largest, swapLanes<(1 << bit)>(largest));
  });
  return F(largest)[0];
}

template <int Columns>
ATTN_INLINE void writeCodes(const F *codes, int32_t levelBias, Int8Block<Columns> &out) {
  I sums = {};
  ATTN_UNROLL
  for (int i = 0; i < Columns / kLanes; ++i) {
    storeBytes(out.codes + i * kLanes, I(codes[i]));
    sums -= I(codes[i]);
  }
  const int32_t minusSum = sumOf(sums);
  if (levelBias == 0)
    out.minusSum = static_cast<float>(minusSum);
  else
    out.correction = levelBias * minusSum;
}

template <int Columns>
ATTN_INLINE void writeCodes(const F *codes, int32_t /*levelBias*/, MagnitudeBlock<Columns> &out) {
  I sums = {};
  ATTN_UNROLL
  for (int i = 0; i < Columns / kLanes; ++i) {
    const I negative = I(codes[i]) >> 31;
    storeBytes(out.codes + i * kLanes, (I(codes[i]) ^ negative) - negative);
    storeBytes(out.flips + i * kLanes, negative ^ 0x80);
    sums -= I(codes[i]) & negative;
  }
  out.correction = sumOf(sums);
}

/// Rounds `x` to integer codes, and writes each row's as Blocks.
template <template <int> class Block, int Columns, int Count>
ATTN_INLINE void quantise(Blocks<Count> &x, int32_t levelBias, std::byte *const (&out)[Count]) {
  constexpr bool kRotated = Columns == kBlockColumns;
  constexpr int kEach = kBlockColumns / Columns;
  constexpr int kVectors = Columns / kLanes;
  if constexpr (kRotated)
    rotate<Count>(x);
  float largest[Count * kEach];
  ATTN_UNROLL
  for (int i = 0; i < Count * kEach; ++i)
    largest[i] = largestMagnitude<kVectors>(x + i * kVectors);
  ATTN_UNROLL
  for (int i = 0; i < Count * kEach; ++i) {
    const float toCode = largest[i] > 1e-30F ? 127 / largest[i] : 0;
    ATTN_UNROLL
    for (int v = i * kVectors; v < (i + 1) * kVectors; ++v)
      x[v] = F(roundToInt(x[v] * toCode) << 24 >> 24); // a NaN must not overflow a sum of codes
  }
  ATTN_UNROLL
  for (int i = 0; i < Count * kEach; ++i) {
    Block<Columns> &block = reinterpret_cast<Block<Columns> *>(out[i / kEach])[i % kEach];
    block.scale = largest[i] / (kRotated ? 127 * 8 : 127);
    writeCodes(x + i * kVectors, levelBias, block);
  }
}

template <int Count>
ATTN_INLINE void writeBlocks(Blocks<Count> &x, const Operand &operand,
                             const OperandRow (&rows)[Count], int64_t block) {
  std::byte *out[Count];
  ATTN_UNROLL
  for (int r = 0; r < Count; ++r)
    out[r] = rows[r].first + block * rows[r].stride;
  if (operand.kind == OperandFormat::Int8)
    return quantise<Int8Block, kBlockColumns>(x, operand.levelBias, out);
  if (operand.kind == OperandFormat::SmallInt8)
    return quantise<Int8Block, kSmallBlockColumns>(x, operand.levelBias, out);
  if constexpr (kOperands.magnitudes) {
    if (operand.kind == OperandFormat::Magnitudes)
      return quantise<MagnitudeBlock, kBlockColumns>(x, operand.levelBias, out);
    if (operand.kind == OperandFormat::SmallMagnitudes)
      return quantise<MagnitudeBlock, kSmallBlockColumns>(x, operand.levelBias, out);
  }
  ATTN_UNROLL
  for (int i = 0; i < Count * kBlockVectors; ++i) {
    const int column = i % kBlockVectors * kLanes;
    if (operand.kind == OperandFormat::F32)
      store(out[i / kBlockVectors] + column * 4, x[i]);
    else
      storeBf16(out[i / kBlockVectors] + column * 2, x[i]);
  }
}

/// Converts `columns` of Count rows from `row` on. `norm` is for whole rows, or null.
template <int Count>
void encode(Rows values, const Norm *norm, const Operand &operand, int64_t row, Range columns) {
  const int64_t size = columns.end - columns.begin;
  OperandRow rows[Count];
  float factors[Count];
  for (int r = 0; r < Count; ++r) {
    rows[r] = rowAt(operand, row + r);
    factors[r] =
        norm != nullptr ? inverseRms(values.data + r * values.stride, size, norm->epsilon) : 1;
  }
  const auto encodeBlock = [&](int64_t first, int64_t count) ATTN_INLINE_LAMBDA {
    Blocks<Count> x;
    const auto read = [&](const float *source, int i) ATTN_INLINE_LAMBDA {
      const int64_t column = i % kBlockVectors * kLanes;
      return column < count ? load(source + first + column, count - column) : F{};
    };
    ATTN_UNROLL
    for (int i = 0; i < Count * kBlockVectors; ++i)
      x[i] = read(values.data + i / kBlockVectors * values.stride, i);
    if (norm != nullptr) {
      ATTN_UNROLL
      for (int i = 0; i < Count * kBlockVectors; ++i)
        x[i] = x[i] * factors[i / kBlockVectors] * read(norm->gain, i);
    }
    writeBlocks<Count>(x, operand, rows, (columns.begin + first) / kBlockColumns);
  };
  int64_t first = 0;
  for (; first + kBlockColumns <= size; first += kBlockColumns)
    encodeBlock(first, kBlockColumns);
  if (first < size)
    encodeBlock(first, size - first);
}

void encode(Rows values, const Norm *norm, const Operand &operand, Range rows, Range columns) {
  int64_t row = rows.begin;
  for (; row + kRowsAtOnce <= rows.end; row += kRowsAtOnce)
    encode<kRowsAtOnce>(values.from(row - rows.begin), norm, operand, row, columns);
  for (; row < rows.end; ++row)
    encode<1>(values.from(row - rows.begin), norm, operand, row, columns);
}

} // namespace

void encodeColumns(Rows values, const Operand &operand, Range rows, Range columns) {
  encode(values, nullptr, operand, rows, columns);
}

void encodeRows(const kernel::Linear &linear, const Operand &operand, Range rows) {
  encode({rowAt(*linear.input, rows.begin), linear.input->strides[0]},
         linear.norm.gain != nullptr ? &linear.norm : nullptr, operand, rows,
         {0, linear.matrix.columns});
}

} // namespace attnrt::cpu::ATTN_TARGET
