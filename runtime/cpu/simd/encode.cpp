// Converts activations to a Linear's operand.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/math.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using format::kBlockColumns;

constexpr int kBlockVectors = kBlockColumns / kLanes;
using Block = F[kBlockVectors];

/// Rotates a block, and rounds it to `codes` times the scale that it returns.
ATTN_INLINE float quantise(Block &x, I (&codes)[kBlockVectors]) {
  ATTN_UNROLL
  for (F &vector : x)
    vector = hadamardLanes(vector);
  ATTN_UNROLL
  for (int distance = 1; distance < kBlockVectors; distance *= 2) {
    ATTN_UNROLL
    for (int i = 0; i < kBlockVectors; ++i)
      if ((i & distance) == 0) {
        const F difference = x[i] - x[i + distance];
        x[i] += x[i + distance];
        x[i + distance] = difference;
      }
  }

  F magnitudes = abs(x[0]);
  ATTN_UNROLL
  for (const F vector : x)
    magnitudes = max(magnitudes, abs(vector));
  const float largest = maxOf(magnitudes);
  const float toCode = largest > 1e-30F ? 127 / largest : 0;
  ATTN_UNROLL
  for (int i = 0; i < kBlockVectors; ++i)
    codes[i] = roundToInt(x[i] * toCode) << 24 >> 24; // a NaN must not overflow a sum of them
  return largest / (127 * 8);                         // 8 makes the transform orthonormal
}

ATTN_INLINE void writeBlock(Block &x, int32_t codeBias, Int8Block &out) {
  I codes[kBlockVectors];
  out.scale = quantise(x, codes);
  I sums = {};
  ATTN_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    storeBytes(out.codes + i * kLanes, codes[i]);
    sums += codes[i];
  }
  out.correction = -codeBias * sumOf(sums);
}

ATTN_INLINE void writeBlock(Block &x, MagnitudeBlock &out) {
  I codes[kBlockVectors];
  out.scale = quantise(x, codes);
  I sums = {};
  ATTN_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    const I negative = codes[i] >> 31;
    storeBytes(out.codes + i * kLanes, (codes[i] ^ negative) - negative);
    storeBytes(out.flips + i * kLanes, negative ^ 0x80);
    sums -= codes[i] & negative;
  }
  out.correction = sumOf(sums);
}

/// Converts `columns` of a row; read(i, count) gives the vector at i from their start.
template <class Read>
ATTN_INLINE void encode(const Operand &operand, int64_t row, Range columns, Read read) {
  const OperandRow blocks = rowAt(operand, row);
  std::byte *out = blocks.first + columns.begin / kBlockColumns * blocks.stride;
  const int64_t size = columns.end - columns.begin;
  for (int64_t first = 0; first < size; first += kBlockColumns, out += blocks.stride) {
    Block x;
    ATTN_UNROLL
    for (int i = 0; i < kBlockVectors; ++i) {
      const int64_t column = first + i * kLanes;
      x[i] = column < size ? read(column, size - column) : F{};
    }
    if (operand.kind == OperandFormat::Int8) {
      writeBlock(x, operand.codeBias, *reinterpret_cast<Int8Block *>(out));
      continue;
    }
    if (kOperands.q8 == OperandFormat::Magnitudes && operand.kind == kOperands.q8) {
      writeBlock(x, *reinterpret_cast<MagnitudeBlock *>(out));
      continue;
    }
    ATTN_UNROLL
    for (int i = 0; i < kBlockVectors; ++i) {
      if (operand.kind == OperandFormat::F32)
        store(out + i * kLanes * 4, x[i]);
      else
        storeBf16(out + i * kLanes * 2, x[i]);
    }
  }
}

} // namespace

void encodeColumns(const float *values, const Operand &operand, int64_t row, Range columns) {
  encode(operand, row, columns,
         [&](int64_t i, int64_t count) ATTN_INLINE_LAMBDA { return load(values + i, count); });
}

void encodeRows(const kernel::Linear &linear, const Operand &operand, Range rows) {
  const int64_t size = linear.matrix.columns;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *values = rowAt(*linear.input, row);
    if (linear.norm.gain == nullptr) {
      encodeColumns(values, operand, row, {0, size});
      continue;
    }
    const float factor = inverseRms(values, size, linear.norm.epsilon);
    encode(operand, row, {0, size}, [&](int64_t i, int64_t count) ATTN_INLINE_LAMBDA {
      return load(values + i, count) * factor * load(linear.norm.gain + i, count);
    });
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
