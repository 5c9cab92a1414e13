#pragma once

#include "runtime/format/panels.h"

// The layout of a matrix whose rows are read singly. It has the bytes of format/panels.h, and each
// panel is where it is there, but within a panel a row's bytes lie together:
//
//   [16 rows][steps][words]   the row's four bytes of each plane; of f32 and bf16, its values
//   [16 rows][steps][fields]  its scales and then its zero points; of f16, its values
namespace attnrt::format {

/// What one row has of a step: some words, and some narrower fields of one size.
struct StepParts {
  int64_t words = 0;
  int64_t fields = 0;
  int64_t fieldBytes = 2;

  [[gnu::always_inline]] constexpr int64_t narrowBytes() const { return fields * fieldBytes; }
};

[[gnu::always_inline]] constexpr StepParts stepPartsOf(WeightType type) {
  if (!isQuantised(type))
    return type == WeightType::F16 ? StepParts{.fields = 1} : StepParts{.words = 1};
  const Encoding encoding = encodingOf(type);
  return {.words = 2 * int64_t{encoding.bits},
          .fields = int64_t{blocksInStep(type)} * (encoding.zeroPoints ? 2 : 1),
          .fieldBytes = encoding.scaleBits / 8};
}

/// Where a row's words and its fields begin, in a matrix that is packed by rows.
struct RowOffsets {
  int64_t words;
  int64_t fields;
};

[[gnu::always_inline]] constexpr RowOffsets rowOffsets(const StepParts &parts, int64_t steps,
                                                       int64_t row) {
  const int64_t wordBytes = steps * parts.words * 4;
  const int64_t fieldBytes = steps * parts.narrowBytes();
  const int64_t panel = roundDown(row, kPanelRows) * (wordBytes + fieldBytes);
  return {panel + row % kPanelRows * wordBytes,
          panel + kPanelRows * wordBytes + row % kPanelRows * fieldBytes};
}

/// A row of a matrix in either layout, from some step on.
struct RowPlace {
  int64_t columns = 0; // of the matrix
  bool byRows = false;
  int64_t row = 0;
  int64_t firstStep = 0;
};

/// Fills a row of `to` to its end.
void copyRow(WeightType type, const std::byte *from, const RowPlace &source, std::byte *to,
             const RowPlace &target);

} // namespace attnrt::format
