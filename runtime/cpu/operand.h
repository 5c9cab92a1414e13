#pragma once

#include "runtime/backend/operands.h"
#include "runtime/format/panels.h"

// The input of a Linear, converted to what its tiles multiply.
namespace attnrt::cpu {

/// Int8 stays last: dispatch counts up to it.
enum class OperandFormat : uint8_t { F32, BF16, Magnitudes, Int8 };

/// 64 activations, rotated as the weights are, as scale * code.
struct Int8Block {
  int8_t codes[format::kBlockColumns];
  float scale;
  /// The sum of the codes times minus the bias of the weights' codes, which cancels that bias.
  int32_t correction;
};

/// The same for q8 weights on x86 without VNNI, whose byte products take one operand unsigned and
/// overflow unless that is below 128. The activation's sign moves to the weight as a bitwise NOT,
/// which is faster than a negation: for x < 0, |x| * ~w = x * w - |x|.
struct MagnitudeBlock {
  uint8_t codes[format::kBlockColumns];
  /// XORed with a weight's code, removes its bias and inverts it if the activation is negative.
  uint8_t flips[format::kBlockColumns];
  float scale;
  /// The sum of the negative activations' magnitudes.
  int32_t correction;
};

[[gnu::always_inline]] constexpr int64_t blockBytes(OperandFormat kind) {
  if (kind == OperandFormat::Magnitudes)
    return sizeof(MagnitudeBlock);
  if (kind == OperandFormat::Int8)
    return sizeof(Int8Block);
  return format::kBlockColumns * (kind == OperandFormat::F32 ? 4 : 2);
}

/// [groups][blocks][rows of the group][64 columns]: a tile reads one group from start to end.
struct Operand {
  std::byte *data;
  OperandFormat kind;
  int32_t codeBias; // of the weights
  int64_t rows;
  int64_t groupRows; // the last group may have fewer
  int64_t blocks;
};

/// Tokens in a tile of quantised weights, which has both integer and float sums.
inline constexpr int64_t kIntegerTileRows = 6;
/// Up to this many still take one tile, if the registers allow: they wait for memory, not for sums.
inline constexpr int64_t kLoneIntegerTileRows = 8;

/// What differs between instruction sets in an operand.
struct OperandRules {
  int64_t floatTileRows;
  OperandFormat f16;
  OperandFormat bf16;
  OperandFormat q8;
};

[[gnu::always_inline]] constexpr OperandFormat formatFor(WeightType type,
                                                         const OperandRules &rules) {
  if (type == WeightType::F16)
    return rules.f16;
  if (type == WeightType::BF16)
    return rules.bf16;
  if (type == WeightType::Q8)
    return rules.q8;
  return format::isQuantised(type) ? OperandFormat::Int8 : OperandFormat::F32;
}

/// The layout in which `rows` inputs of the matrix are multiplied; it has no data yet.
[[gnu::always_inline]] inline Operand operandFor(const Matrix &matrix, int64_t rows,
                                                 const OperandRules &rules) {
  const int64_t tileRows = format::isQuantised(matrix.type) && rows > kLoneIntegerTileRows
                               ? kIntegerTileRows
                               : rules.floatTileRows;
  return {.data = nullptr,
          .kind = formatFor(matrix.type, rules),
          .codeBias = format::isQuantised(matrix.type) ? 1 << (format::bitsOf(matrix.type) - 1) : 0,
          .rows = rows,
          // Groups of even size: 16 rows are 8 and 8, not 12 and 4.
          .groupRows = rows > 1 ? ceilDiv(rows, ceilDiv(rows, tileRows)) : 1,
          .blocks = ceilDiv(matrix.columns, format::kBlockColumns)};
}

/// The blocks of one row.
struct OperandRow {
  std::byte *first;
  int64_t stride;
};

[[gnu::always_inline]] inline OperandRow rowAt(const Operand &operand, int64_t row) {
  const int64_t groupStart = roundDown(row, operand.groupRows);
  const int64_t bytes = blockBytes(operand.kind);
  return {operand.data + (groupStart * operand.blocks + row - groupStart) * bytes,
          lesser(operand.groupRows, operand.rows - groupStart) * bytes};
}

} // namespace attnrt::cpu
