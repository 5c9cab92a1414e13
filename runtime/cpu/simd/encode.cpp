// Converts activations to a Linear's operand.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/math.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using format::kBlockColumns;

constexpr int kBlockVectors = kBlockColumns / kLanes;
/// A block is one long chain of steps, so with wide vectors it takes several to fill the pipeline.
constexpr int kRowsAtOnce = kLanes == 16 ? 3 : 1;

/// The same columns of some rows.
template <int Count>
using Blocks = F[Count * kBlockVectors];

/// Rotates blocks, and rounds them in place to integer codes times `scales`.
template <int Count>
ATTN_INLINE void quantise(Blocks<Count> &x, float (&scales)[Count]) {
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

  float toCode[Count];
  ATTN_UNROLL
  for (int block = 0; block < Count; ++block) {
    F magnitudes = abs(x[block * kBlockVectors]);
    ATTN_UNROLL
    for (int i = 1; i < kBlockVectors; ++i)
      magnitudes = max(magnitudes, abs(x[block * kBlockVectors + i]));
    const float largest = maxOf(magnitudes);
    toCode[block] = largest > 1e-30F ? 127 / largest : 0;
    scales[block] = largest / (127 * 8); // 8 makes the transform orthonormal
  }
  ATTN_UNROLL
  for (int i = 0; i < Count * kBlockVectors; ++i) // a NaN must not overflow a sum of codes
    x[i] = F(roundToInt(x[i] * toCode[i / kBlockVectors]) << 24 >> 24);
}

ATTN_INLINE void writeBlock(const F *codes, float scale, int32_t codeBias, Int8Block &out) {
  I sums = {};
  ATTN_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    storeBytes(out.codes + i * kLanes, I(codes[i]));
    sums += I(codes[i]);
  }
  out.scale = scale;
  out.correction = -codeBias * sumOf(sums);
}

ATTN_INLINE void writeBlock(const F *codes, float scale, MagnitudeBlock &out) {
  I sums = {};
  ATTN_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    const I negative = I(codes[i]) >> 31;
    storeBytes(out.codes + i * kLanes, (I(codes[i]) ^ negative) - negative);
    storeBytes(out.flips + i * kLanes, negative ^ 0x80);
    sums -= I(codes[i]) & negative;
  }
  out.scale = scale;
  out.correction = sumOf(sums);
}

template <int Count>
ATTN_INLINE void writeBlocks(Blocks<Count> &x, const Operand &operand,
                             const OperandRow (&rows)[Count], int64_t block) {
  const bool quantises = operand.kind != OperandFormat::F32 && operand.kind != OperandFormat::BF16;
  float scales[Count] = {};
  if (quantises)
    quantise<Count>(x, scales);
  ATTN_UNROLL
  for (int r = 0; r < Count; ++r) {
    const F *own = x + r * kBlockVectors;
    std::byte *out = rows[r].first + block * rows[r].stride;
    if (kOperands.q8 == OperandFormat::Magnitudes && operand.kind == kOperands.q8) {
      writeBlock(own, scales[r], *reinterpret_cast<MagnitudeBlock *>(out));
    } else if (quantises) {
      writeBlock(own, scales[r], operand.codeBias, *reinterpret_cast<Int8Block *>(out));
    } else {
      ATTN_UNROLL
      for (int i = 0; i < kBlockVectors; ++i) {
        if (operand.kind == OperandFormat::F32)
          store(out + i * kLanes * 4, own[i]);
        else
          storeBf16(out + i * kLanes * 2, own[i]);
      }
    }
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
