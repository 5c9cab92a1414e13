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
//   the rest  a step is 64 columns:  [blocks][16 rows] scales, as many zero points if the type has
//             them, then planes of 64 bytes
//
// A row's step is one block, which stores H * w for the orthonormal Hadamard matrix H of order 64,
// or in an unrotated type two blocks of w itself. Encoding, in types.h, says what a code stands
// for. The codes form 16 groups of [16 rows][4 columns]:
//
//   8 bits    plane g is group g
//   4 to 6    plane g/2 has the low four bits of group g, in the high nibble if g is odd
//   5         plane 8 + g/8 has its fifth bit at bit g%8
//   6         plane 8 + g/4 has its top two bits at bit 2*(g%4)
//   3         each eight groups have three planes. The first six groups take the low bits of their
//             nibbles, in the same order. Bit k of the last two is the top bit of plane k's nibbles
namespace attnrt::format {

inline constexpr int64_t kPanelRows = 16;
inline constexpr int64_t kBlockColumns = 64;
inline constexpr int64_t kSmallBlockColumns = 32;
inline constexpr int64_t kGroupColumns = 4;
inline constexpr int64_t kPlaneBytes = 64;

[[gnu::always_inline]] constexpr bool isQuantised(WeightType type) {
  return encodingOf(type).quantised;
}

[[gnu::always_inline]] constexpr bool isRotated(WeightType type) {
  return encodingOf(type).rotated;
}

/// Quantised in small blocks, as other programs' files are.
[[gnu::always_inline]] constexpr bool isUnrotated(WeightType type) {
  return isQuantised(type) && !isRotated(type);
}

/// Bits of one element or code.
[[gnu::always_inline]] constexpr int bitsOf(WeightType type) { return encodingOf(type).bits; }

[[gnu::always_inline]] constexpr int64_t stepColumns(WeightType type) {
  return encodingOf(type).stepColumns;
}

/// Of one row, in a quantised type.
[[gnu::always_inline]] constexpr int blocksInStep(WeightType type) {
  return isRotated(type) ? 1 : kBlockColumns / kSmallBlockColumns;
}

/// Added to a level, makes it unsigned. Without a table, that gives the code.
[[gnu::always_inline]] constexpr int levelBias(WeightType type) {
  return encodingOf(type).zeroPoints ? 0 : 1 << (encodingOf(type).levelBits - 1);
}

/// What a signed code stands for, in a type without zero points. Stored codes count from 0, and
/// signed ones from -2^(bits-1).
[[gnu::always_inline]] constexpr int levelOf(WeightType type, int code) {
  return encodingOf(type).tabulated ? encodingOf(type).table[code + (1 << (bitsOf(type) - 1))]
                                    : code;
}

// Where the parts of a quantised step start.
[[gnu::always_inline]] constexpr int64_t scalesOffset(WeightType type, int block) {
  return block * kPanelRows * (encodingOf(type).scaleBits / 8);
}
[[gnu::always_inline]] constexpr int64_t zeroPointsOffset(WeightType type, int block) {
  return scalesOffset(type, blocksInStep(type)) + block * kPanelRows * 2;
}
[[gnu::always_inline]] constexpr int64_t planesOffset(WeightType type) {
  return zeroPointsOffset(type, encodingOf(type).zeroPoints ? blocksInStep(type) : 0);
}

[[gnu::always_inline]] constexpr int64_t stepBytes(WeightType type) {
  return planesOffset(type) + kPanelRows * stepColumns(type) * bitsOf(type) / 8;
}

[[gnu::always_inline]] constexpr int64_t panelBytes(WeightType type, int64_t columns) {
  return ceilDiv(columns, stepColumns(type)) * stepBytes(type);
}

[[gnu::always_inline]] constexpr int64_t matrixBytes(WeightType type, int64_t rows,
                                                     int64_t columns) {
  return ceilDiv(rows, kPanelRows) * panelBytes(type, columns);
}

/// Some bits of a column's code: `bits` from bit `shift` of the row's four bytes in a plane, which
/// are the code's from bit `place`.
struct CodePart {
  int plane;
  int shift;
  int bits;
  int place;
};

[[gnu::always_inline]] constexpr int codeParts(int bits) {
  return bits == 3 ? 3 : bits == 5 || bits == 6 ? 2 : 1;
}

[[gnu::always_inline]] constexpr CodePart codePart(int bits, int column, int part) {
  const int group = column / static_cast<int>(kGroupColumns);
  const int byte = column % static_cast<int>(kGroupColumns) * 8;
  const int nibble = byte + group % 2 * 4;
  if (bits == 8)
    return {group, byte, 8, 0};
  if (bits == 3)
    return group % 8 < 6 ? CodePart{group / 8 * 3 + group % 8 / 2, nibble + part, 1, part}
                         : CodePart{group / 8 * 3 + part, nibble + 3, 1, part};
  const int position = group * (bits - 4);
  return part == 0 ? CodePart{group / 2, nibble, 4, 0}
                   : CodePart{8 + position / 8, byte + position % 8, bits - 4, 4};
}

/// A type's table as byte shuffles take it, with `bias` added to each level.
struct LevelWords {
  uint32_t words[4] = {};
};

[[gnu::always_inline]] constexpr LevelWords levelWords(WeightType type, int bias) {
  const Encoding encoding = encodingOf(type);
  LevelWords table;
  for (int code = 0; code < 16; ++code)
    table.words[code / 4] |= ((encoding.table[code] + bias) & 0xFFU) << (code % 4 * 8);
  return table;
}

/// A block of an unrotated type before it is packed. A weight is scale * level + offset.
struct SmallBlock {
  float scale;
  /// 0, unless the type has zero points.
  float offset;
  uint8_t codes[kSmallBlockColumns];
};

/// Writes the block's first `count` weights.
void expandBlock(WeightType type, const SmallBlock &block, int64_t count, float *out);

/// Multiplies `values[size]` by the orthonormal Hadamard matrix, which is its own inverse.
/// `size` is a power of two.
void hadamard(float *values, int64_t size);

/// The signed code at (row, column) of one quantised step.
int readCode(WeightType type, const std::byte *step, int64_t row, int64_t column);

/// Writes one rotated step from f16 `scales[16]` and signed `codes[16][64]`.
void writeBlock(WeightType type, const uint16_t *scales, const int8_t *codes, std::byte *step);

/// Writes one unrotated step from `blocks[16][2]`, rounding scales and zero points to the type's.
/// Returns false if one of those is not finite.
[[nodiscard]] bool writeSmallBlocks(WeightType type, const SmallBlock *blocks, std::byte *step);

/// Recovers one row of a packed matrix, as `out[columns]`.
void unpackRow(WeightType type, const std::byte *matrix, int64_t columns, int64_t row, float *out);

} // namespace attnrt::format
