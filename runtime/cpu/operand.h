#pragma once

#include "runtime/backend/operands.h"
#include "runtime/cpu/operand_formats.h"

// The input of a Linear, converted to what its tiles multiply.
namespace attnrt::cpu {

/// [groups][blocks][rows of the group][64 columns]: a tile reads one group from start to end.
struct Operand {
  std::byte *data;
  OperandFormat kind;
  int32_t levelBias; // of the weights; 0 if they have zero points
  int64_t rows;
  int64_t groupRows; // the last group may have fewer
  int64_t blocks;
};

/// The layout in which `rows` inputs of the matrix are multiplied; it has no data yet.
[[gnu::always_inline]] inline Operand operandFor(const Matrix &matrix, int64_t rows,
                                                 const OperandRules &rules) {
  const int64_t tileRows = format::isQuantised(matrix.type) && rows > kLoneIntegerTileRows
                               ? kIntegerTileRows
                               : rules.floatTileRows;
  return {.data = nullptr,
          .kind = formatFor(matrix.type, rules),
          .levelBias = format::isQuantised(matrix.type) ? format::levelBias(matrix.type) : 0,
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
