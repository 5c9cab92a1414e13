#include "runtime/format/packed_rows.h"

#include <cstring>

namespace attnrt::format {
namespace {

/// Of a row's words, or of its fields.
struct Strides {
  int64_t first;
  int64_t step;
  int64_t item;
};

Strides stridesOf(WeightType type, const RowPlace &place, bool ofWords) {
  const StepParts parts = stepPartsOf(type);
  const int64_t size = ofWords ? 4 : parts.fieldBytes;
  Strides strides = {};
  if (place.byRows) {
    const RowOffsets row = rowOffsets(parts, ceilDiv(place.columns, stepColumns(type)), place.row);
    strides = {ofWords ? row.words : row.fields, (ofWords ? parts.words : parts.fields) * size,
               size};
  } else {
    strides = {place.row / kPanelRows * panelBytes(type, place.columns) +
                   (ofWords ? planesOffset(type) : 0) + place.row % kPanelRows * size,
               stepBytes(type), kPanelRows * size};
  }
  strides.first += place.firstStep * strides.step;
  return strides;
}

template <size_t Size>
void copyItems(const std::byte *from, Strides source, std::byte *to, Strides target, int64_t steps,
               int64_t items) {
  for (int64_t step = 0; step < steps; ++step)
    for (int64_t item = 0; item < items; ++item)
      std::memcpy(to + target.first + step * target.step + item * target.item,
                  from + source.first + step * source.step + item * source.item, Size);
}

} // namespace

void copyRow(WeightType type, const std::byte *from, const RowPlace &source, std::byte *to,
             const RowPlace &target) {
  const StepParts parts = stepPartsOf(type);
  const int64_t steps = ceilDiv(target.columns, stepColumns(type)) - target.firstStep;
  copyItems<4>(from, stridesOf(type, source, true), to, stridesOf(type, target, true), steps,
               parts.words);
  (parts.fieldBytes == 1 ? copyItems<1> : copyItems<2>)(from, stridesOf(type, source, false), to,
                                                        stridesOf(type, target, false), steps,
                                                        parts.fields);
}

} // namespace attnrt::format
