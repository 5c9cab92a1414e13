#pragma once

#include "runtime/format/types.h"
#include "runtime/support/arithmetic.h"

#include <cstddef>
#include <cstdint>

// The packed layout of a weight matrix [rows, columns], the same for every instruction set.
//
// The matrix is a sequence of panels of 16 rows, and a panel a sequence of steps along the columns.
// Padding rows and columns are 0.
//
//   f32, f16  a step is 1 column:   [16 rows]
//   bf16      a step is 2 columns:  [16 rows][2 columns]
//   q8 to q4  a step is a block of 64 columns:  [16 rows] f16 scales, then planes of 64 bytes
//
// A block of a row stores H * w, where H is the orthonormal Hadamard matrix of order 64, as
// scale * (code - 2^(bits-1)). Its codes form 16 groups of [16 rows][4 columns]:
//
//   q8        plane g is group g
//   q6 to q4  plane g/2 has the low four bits of group g, in the high nibble if g is odd
//   q5        plane 8 + g/8 has its fifth bit at bit g%8
//   q6        plane 8 + g/4 has its top two bits at bit 2*(g%4)
namespace attnrt::format {

inline constexpr int64_t kPanelRows = 16;
inline constexpr int64_t kBlockColumns = 64;
inline constexpr int64_t kGroupColumns = 4;
inline constexpr int64_t kPlaneBytes = 64;
inline constexpr int64_t kScaleBytes = kPanelRows * 2;

[[gnu::always_inline]] constexpr bool isQuantised(WeightType type) {
  return encodingOf(type).quantised;
}

/// Bits of one element or code.
[[gnu::always_inline]] constexpr int bitsOf(WeightType type) { return encodingOf(type).bits; }

[[gnu::always_inline]] constexpr int64_t stepColumns(WeightType type) {
  return encodingOf(type).stepColumns;
}

[[gnu::always_inline]] constexpr int64_t stepBytes(WeightType type) {
  return kPanelRows * stepColumns(type) * bitsOf(type) / 8 + (isQuantised(type) ? kScaleBytes : 0);
}

[[gnu::always_inline]] constexpr int64_t panelBytes(WeightType type, int64_t columns) {
  return ceilDiv(columns, stepColumns(type)) * stepBytes(type);
}

[[gnu::always_inline]] constexpr int64_t matrixBytes(WeightType type, int64_t rows,
                                                     int64_t columns) {
  return ceilDiv(rows, kPanelRows) * panelBytes(type, columns);
}

/// Multiplies `values[size]` by the orthonormal Hadamard matrix, which is its own inverse.
/// `size` is a power of two.
void hadamard(float *values, int64_t size);

/// The code at (row, column) of one quantised step, less its bias: -2^(bits-1) to 2^(bits-1) - 1.
int readCode(WeightType type, const std::byte *step, int64_t row, int64_t column);

/// Writes one quantised step from f16 `scales[16]` and unbiased `codes[16][64]`.
void writeBlock(WeightType type, const uint16_t *scales, const int8_t *codes, std::byte *step);

/// Recovers one row of a packed matrix, as `out[columns]`.
void unpackRow(WeightType type, const std::byte *matrix, int64_t columns, int64_t row, float *out);

} // namespace attnrt::format
