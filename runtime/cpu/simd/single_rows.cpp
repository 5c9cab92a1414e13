// Reads rows of a matrix that is packed by rows.

#include "runtime/cpu/simd/kernels.h"
#include "runtime/format/packed_rows.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using namespace format;

/// What does not depend on the row.
struct RowReader {
  const std::byte *data;
  StepParts parts;
  int64_t stepColumns;
  int64_t steps;

  ATTN_INLINE explicit RowReader(const Matrix &matrix)
      : data(matrix.data), parts(stepPartsOf(matrix.type)),
        stepColumns(format::stepColumns(matrix.type)), steps(ceilDiv(matrix.columns, stepColumns)) {
  }

  ATTN_INLINE const std::byte *words(int64_t row, int64_t step = 0) const {
    return data + rowOffsets(parts, steps, row).words + step * parts.words * 4;
  }
  ATTN_INLINE const std::byte *fields(int64_t row, int64_t step = 0) const {
    return data + rowOffsets(parts, steps, row).fields + step * parts.narrowBytes();
  }
};

/// Calls put(v) for each four bytes of kLanes rows, where v has them of each row. Past `bytes`
/// they are 0.
template <class Put>
ATTN_INLINE void forEachWord(const std::byte *const *rows, int64_t bytes, Put put) {
  for (int64_t first = 0; first < bytes; first += sizeof(F)) {
    F square[kLanes];
    if (first + int64_t{sizeof(F)} <= bytes) {
      ATTN_UNROLL
      for (int r = 0; r < kLanes; ++r)
        square[r] = load(rows[r] + first);
    } else {
      F tails[kLanes] = {};
      _Pragma("GCC unroll 1") for (int r = 0; r < kLanes; ++r)
          __builtin_memcpy(&tails[r], rows[r] + first, bytes - first);
      __builtin_memcpy(square, tails, sizeof square);
    }
    transpose(square);
    const int64_t count = lesser(ceilDiv(bytes - first, 4), kLanes);
    _Pragma("GCC unroll 1") for (int64_t i = 0; i < count; ++i) put(U(square[i]));
  }
}

/// Walks the places in a panel of what is `perStep` items of each step.
struct PanelCursor {
  std::byte *next;
  int64_t itemBytes;
  int64_t perStep;
  int64_t stepBytes;
  int64_t item = 0;

  ATTN_INLINE std::byte *take() {
    std::byte *place = next + item * itemBytes;
    if (++item == perStep) {
      item = 0;
      next += stepBytes;
    }
    return place;
  }
};

/// Puts `count` words or fields of kLanes rows, each of `size` bytes, in their panel.
[[gnu::noinline]] void gatherItems(const std::byte *const *rows, int64_t count, int64_t size,
                                   PanelCursor cursor) {
  forEachWord(rows, count * size, [&](U words) ATTN_INLINE_LAMBDA {
    if (size == 4)
      return store(cursor.take(), words);
    for (int64_t byte = 0; byte < 4 && count > 0; byte += size, --count, words >>= 8 * size) {
      if (size == 2)
        store(cursor.take(), __builtin_convertvector(words, Halves));
      else
        storeBytes(cursor.take(), I(words));
    }
  });
}

/// The codes of kLanes columns of a step, from the row's words.
template <int Bits, int First>
ATTN_INLINE U codesAt(const std::byte *words) {
  U codes = {};
  repeat<codeParts(Bits)>([&](auto part) ATTN_INLINE_LAMBDA {
    constexpr int kPart = decltype(part)::value;
    constexpr CodePart kAny = codePart(Bits, First, kPart);
    codes |= [&]<int... Lane>(std::integer_sequence<int, Lane...>) ATTN_INLINE_LAMBDA {
      const U chosen = {load<uint32_t>(words + 4 * codePart(Bits, First + Lane, kPart).plane)...};
      const U shifts = {static_cast<uint32_t>(codePart(Bits, First + Lane, kPart).shift)...};
      return (chosen >> shifts & ((1U << kAny.bits) - 1)) << kAny.place;
    }(std::make_integer_sequence<int, kLanes>{});
  });
  return codes;
}

/// Only the width of its codes is compiled in, which keeps this small.
template <int Bits>
[[gnu::noinline]] void widenCodes(WeightType type, const RowReader &reader,
                                  const RowList &rows, Range steps,
                                  Rows out) {
  const Encoding encoding = encodingOf(type);
  const int bias = levelBias(type);
  U table = {};
  for (int lane = 0; Bits <= 4 && lane < kLanes; ++lane)
    table[lane] = encoding.tabulated ? levelWords(type, bias).words[lane % 4]
                                     : 0x03020100U + 0x04040404U * (lane % 4);
  const int blocks = blocksInStep(type);
  for (int64_t index = 0; index < rows.count; ++index) {
    const std::byte *words = reader.words(rows[index], steps.begin);
    const std::byte *fields = reader.fields(rows[index], steps.begin);
    float *values = out.from(rows.offsets[index]).data;
    for (int64_t step = steps.begin; step < steps.end; ++step) {
      const auto field = [&](int index) ATTN_INLINE_LAMBDA {
        return encoding.scaleBits == 8
                   ? F(U(splat(int32_t{load<uint8_t>(fields + index)})) << 23)
                   : splat(fromF16(load<uint16_t>(fields + 2 * index)));
      };
      F scales[2] = {field(0), field(blocks - 1)};
      F zeros[2] = {splat(static_cast<float>(bias)), splat(static_cast<float>(bias))};
      if (encoding.zeroPoints)
        zeros[0] = field(2), zeros[1] = field(3);
      repeat<kBlockColumns / kLanes>([&](auto vector) ATTN_INLINE_LAMBDA {
        constexpr int kFirst = decltype(vector)::value * kLanes;
        U levels = codesAt<Bits, kFirst>(words);
        if constexpr (Bits <= 4)
          levels = lookUpBytes(table, levels) & 0xFFU;
        constexpr int kHalf = kFirst / kSmallBlockColumns;
        store(values + kFirst, (toFloat(I(levels)) - zeros[kHalf]) * scales[kHalf]);
      });
      words += 8 * Bits;
      fields += reader.parts.narrowBytes();
      values += kBlockColumns;
    }
  }
}

} // namespace

void prefetchColumns(const Matrix &matrix, const RowList &rows,
                     Range columns) {
  const RowReader reader(matrix);
  const int64_t first = columns.begin / reader.stepColumns;
  const int64_t steps = lesser(ceilDiv(columns.end, reader.stepColumns), reader.steps) - first;
  for (int64_t index = 0; index < rows.count; ++index) {
    for (int64_t byte = 0; byte < steps * reader.parts.narrowBytes(); byte += 64)
      prefetch(reader.fields(rows[index], first), byte);
    for (int64_t byte = 0; byte < steps * reader.parts.words * 4; byte += 64)
      prefetch(reader.words(rows[index], first), byte);
  }
}

void gatherPanel(const Matrix &matrix, const RowList &rows,
                 std::byte *panel) {
  const RowReader reader(matrix);
  const StepParts &parts = reader.parts;
  const auto last = rows.count - 1;
  for (int64_t first = 0; first < kPanelRows; first += kLanes) {
    const std::byte *words[kLanes];
    const std::byte *fields[kLanes];
    for (int r = 0; r < kLanes; ++r) {
      words[r] = reader.words(rows[lesser(first + r, last)]);
      fields[r] = reader.fields(rows[lesser(first + r, last)]);
    }
    gatherItems(words, reader.steps * parts.words, 4,
                {panel + planesOffset(matrix.type) + first * 4, kPlaneBytes, parts.words,
                 stepBytes(matrix.type)});
    gatherItems(fields, reader.steps * parts.fields, parts.fieldBytes,
                {panel + first * parts.fieldBytes, kPanelRows * parts.fieldBytes, parts.fields,
                 stepBytes(matrix.type)});
  }
}

void widenColumns(const Matrix &matrix, const RowList &rows,
                  Range columns, Rows out) {
  const RowReader reader(matrix);
  const WeightType type = matrix.type;
  const int64_t end = lesser(columns.end, matrix.columns);
  if (isQuantised(type)) {
    const int bits = bitsOf(type);
    const auto widen = bits == 3   ? widenCodes<3>
                       : bits == 4 ? widenCodes<4>
                       : bits == 5 ? widenCodes<5>
                       : bits == 6 ? widenCodes<6>
                                   : widenCodes<8>;
    return widen(type, reader, rows,
                 {columns.begin / kBlockColumns, ceilDiv(end, kBlockColumns)}, out);
  }
  for (int64_t index = 0; index < rows.count; ++index) {
    const std::byte *values =
        type == WeightType::F16 ? reader.fields(rows[index]) : reader.words(rows[index]);
    for (int64_t i = columns.begin; i < end; i += kLanes)
      store(out.from(rows.offsets[index]).data + i - columns.begin, type == WeightType::F32 ? load(values + 4 * i)
                                                     : type == WeightType::F16
                                                         ? loadF16(values + 2 * i)
                                                         : loadBf16(values + 2 * i));
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
