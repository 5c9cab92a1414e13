// Reads rows of a matrix that is packed by rows.

#include "runtime/cpu/simd/kernels.h"
#include "runtime/format/packed_rows.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using namespace format;

/// What does not depend on the matrix either.
struct Decoding {
  StepParts parts;
  int64_t stepColumns;
  int64_t stepBytes;
  int64_t planesOffset;
  LevelWords table; // of the codes of up to 4 bits
  float bias;
  int bits;
  int blocks;
  bool zeroPoints;
};

inline constexpr auto kDecodings = [] {
  struct {
    Decoding of[static_cast<int>(kLastWeightType) + 1];
  } all = {};
  for (int index = 0; Decoding &decoding : all.of) {
    const auto type = static_cast<WeightType>(index++);
    decoding = {stepPartsOf(type), stepColumns(type), stepBytes(type), planesOffset(type)};
    if (!isQuantised(type))
      continue;
    decoding.table = encodingOf(type).tabulated
                         ? levelWords(type, levelBias(type))
                         : LevelWords{{0x03020100, 0x07060504, 0x0B0A0908, 0x0F0E0D0C}};
    decoding.bias = static_cast<float>(levelBias(type));
    decoding.bits = bitsOf(type);
    decoding.blocks = blocksInStep(type);
    decoding.zeroPoints = encodingOf(type).zeroPoints;
  }
  return all;
}();

/// What does not depend on the row.
struct RowReader : Decoding {
  const std::byte *data;
  int64_t steps;

  ATTN_INLINE explicit RowReader(const Matrix &matrix)
      : Decoding(kDecodings.of[static_cast<int>(matrix.type)]), data(matrix.data),
        steps(ceilDiv(matrix.columns, stepColumns)) {}

  ATTN_INLINE const std::byte *words(int64_t row, int64_t step = 0) const {
    return data + rowOffsets(parts, steps, row).words + step * parts.words * 4;
  }
  ATTN_INLINE const std::byte *fields(int64_t row, int64_t step = 0) const {
    return data + rowOffsets(parts, steps, row).fields + step * parts.narrowBytes();
  }
};

/// Walks the places in a panel of what is `perStep` items of each step.
struct PanelCursor {
  std::byte *next;
  int64_t itemBytes;
  int64_t perStep;
  int64_t stepBytes;
  int64_t item = 0;

  ATTN_INLINE std::byte *take() {
    std::byte *place = next;
    const bool wraps = ++item == perStep;
    next += wraps ? stepBytes - (perStep - 1) * itemBytes : itemBytes;
    item = wraps ? 0 : item;
    return place;
  }
};

/// The words or the fields of kLanes rows, and of those that come next.
struct RowItems {
  const std::byte *rows[kLanes];
  const std::byte *ahead[kLanes];
};

/// Puts `count` items of each row, of `size` bytes, in their panel.
[[gnu::noinline]] void gatherItems(const RowItems &items, int64_t count, int64_t size,
                                   const PanelCursor &start) {
  PanelCursor cursor = start;
  const int64_t bytes = count * size;
  for (int64_t first = 0; first < bytes; first += sizeof(F)) {
    ATTN_UNROLL
    for (const std::byte *row : items.ahead)
      prefetch(row, first);
    F square[kLanes];
    const bool isWhole = first + int64_t{sizeof(F)} <= bytes;
    if (isWhole) {
      ATTN_UNROLL
      for (int r = 0; r < kLanes; ++r)
        square[r] = load(items.rows[r] + first);
    } else {
      F tails[kLanes] = {};
      _Pragma("GCC unroll 1") for (int r = 0; r < kLanes; ++r)
          __builtin_memcpy(&tails[r], items.rows[r] + first, bytes - first);
      ATTN_UNROLL
      for (int r = 0; r < kLanes; ++r)
        square[r] = tails[r];
    }
    transpose(square);
    if (isWhole && size == 4) {
      ATTN_UNROLL
      for (const F words : square)
        store(cursor.take(), words);
      continue;
    }
    alignas(64) U columns[kLanes];
    ATTN_UNROLL
    for (int i = 0; i < kLanes; ++i)
      columns[i] = U(square[i]);
    _Pragma("GCC unroll 1") for (int64_t byte = 0; byte < lesser(bytes - first, sizeof(F));
                                 byte += size) {
      const U item = columns[byte / 4] >> static_cast<uint32_t>(byte % 4 * 8);
      if (size == 4)
        store(cursor.take(), item);
      else if (size == 2)
        store(cursor.take(), __builtin_convertvector(item, Halves));
      else
        storeBytes(cursor.take(), I(item));
    }
  }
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

/// Some columns of one row, on their way to `out`.
struct RowPass {
  int64_t row;
  Range columns;
  float *out;
  /// With one, they are multiplied by it and added to `out`.
  const float *factor = nullptr;
  /// Whose columns are prefetched meanwhile.
  int64_t ahead = row;
};

ATTN_INLINE void put(float *out, F weights, const float *factor) {
  store(out, factor != nullptr ? fma(splat(*factor), weights, load(out)) : weights);
}

/// Only the width of its codes is compiled in, which keeps this small.
template <int Bits>
[[gnu::noinline]] void passCodes(const RowReader &reader, const RowPass &pass) {
  const U table = [&]<int... Lane>(std::integer_sequence<int, Lane...>) ATTN_INLINE_LAMBDA {
    return U{reader.table.words[Lane % 4]...};
  }(std::make_integer_sequence<int, kLanes>{});
  const auto levelsOf = [&](U codes) ATTN_INLINE_LAMBDA {
    return toFloat(I(Bits <= 4 ? lookUpBytes(table, codes) & 0xFFU : codes));
  };
  const int64_t first = pass.columns.begin / kBlockColumns;
  const std::byte *words = reader.words(pass.row, first);
  const std::byte *fields = reader.fields(pass.row, first);
  const int64_t wordsAhead = reader.words(pass.ahead, first) - words;
  const int64_t fieldsAhead = reader.fields(pass.ahead, first) - fields;
  const int64_t fieldStride = reader.parts.narrowBytes();
  const bool hasHalves = reader.blocks == 2;
  const bool hasZeroPoints = reader.zeroPoints;
  const bool hasExponents = reader.parts.fieldBytes == 1;
  const F bias = splat(reader.bias);
  const float factor = pass.factor != nullptr ? *pass.factor : 0;
  const float *const adds = pass.factor != nullptr ? &factor : nullptr;
  float *const end = pass.out + pass.columns.end - pass.columns.begin;
  for (float *out = pass.out; out < end; out += kBlockColumns) {
    prefetch(words, wordsAhead);
    prefetch(fields, fieldsAhead);
    const auto field = [&](int index) ATTN_INLINE_LAMBDA {
      return hasExponents ? F(U(splat(int32_t{load<uint8_t>(fields + index)})) << 23)
                          : splat(fromF16(load<uint16_t>(fields + 2 * index)));
    };
    F scales[2] = {field(0)};
    scales[1] = hasHalves ? field(1) : scales[0];
    F zeros[2] = {bias, bias};
    if (hasZeroPoints)
      zeros[0] = field(2), zeros[1] = field(3);
    F weights[kBlockColumns / kLanes];
    repeat<kBlockColumns / kLanes>([&](auto vector) ATTN_INLINE_LAMBDA {
      constexpr int kHalf = vector * kLanes / kSmallBlockColumns;
      const auto weightsOf = [&](U codes) ATTN_INLINE_LAMBDA {
        return (levelsOf(codes) - zeros[kHalf]) * scales[kHalf];
      };
      const U codes = codesAt<Bits, vector * kLanes>(words);
#if ATTN_VECTOR_BITS == 512
      if constexpr (Bits <= 4) {
        weights[vector] = lookUpLanes(weightsOf(U(laneIndex())), codes);
        return;
      }
#endif
      weights[vector] = weightsOf(codes);
    });
    ATTN_UNROLL
    for (int v = 0; v < kBlockColumns / kLanes; ++v)
      put(out + v * kLanes, weights[v], adds);
    words += 8 * Bits;
    fields += fieldStride;
  }
}

[[gnu::noinline]] void passRow(WeightType type, const RowReader &reader, const RowPass &pass) {
  switch (reader.bits) {
  case 3:
    return passCodes<3>(reader, pass);
  case 4:
    return passCodes<4>(reader, pass);
  case 5:
    return passCodes<5>(reader, pass);
  case 6:
    return passCodes<6>(reader, pass);
  case 8:
    return passCodes<8>(reader, pass);
  default:
    break;
  }
  const auto start = [&](int64_t row) {
    return type == WeightType::F16 ? reader.fields(row) : reader.words(row);
  };
  const int64_t ahead = start(pass.ahead) - start(pass.row);
  const int64_t size = type == WeightType::F32 ? 4 : 2;
  const std::byte *values = start(pass.row) + pass.columns.begin * size;
  _Pragma("GCC unroll 1") for (int64_t i = 0; i < pass.columns.end - pass.columns.begin;
                               i += kLanes) {
    prefetch(values + i * size, ahead);
    put(pass.out + i,
        type == WeightType::F32   ? load(values + 4 * i)
        : type == WeightType::F16 ? loadF16(values + 2 * i)
                                  : loadBf16(values + 2 * i),
        pass.factor);
  }
}

} // namespace

void prefetchColumns(const Matrix &matrix, const RowList &rows, Range columns) {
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

void gatherPanel(const Matrix &matrix, const RowList &rows, std::byte *panel) {
  const RowReader reader(matrix);
  const StepParts &parts = reader.parts;
  for (int64_t first = 0; first < kPanelRows; first += kLanes) {
    RowItems words;
    RowItems fields;
    _Pragma("GCC unroll 1") for (int r = 0; r < kLanes; ++r) {
      const int64_t row = rows[lesser(first + r, rows.count - 1)];
      const int64_t ahead = rows[lesser(first + kLanes + r, rows.count - 1)];
      words.rows[r] = reader.words(row);
      words.ahead[r] = reader.words(ahead);
      fields.rows[r] = reader.fields(row);
      fields.ahead[r] = reader.fields(ahead);
    }
    gatherItems(fields, reader.steps * parts.fields, parts.fieldBytes,
                {panel + first * parts.fieldBytes, kPanelRows * parts.fieldBytes, parts.fields,
                 reader.stepBytes});
    gatherItems(
        words, reader.steps * parts.words, 4,
        {panel + reader.planesOffset + first * 4, kPlaneBytes, parts.words, reader.stepBytes});
  }
}

void widenColumns(const Matrix &matrix, const RowList &rows, Range columns, Rows out) {
  const RowReader reader(matrix);
  columns.end = lesser(columns.end, matrix.columns);
  for (int64_t index = 0; index < rows.count; ++index)
    passRow(matrix.type, reader, {rows[index], columns, out.from(rows.offsets[index]).data});
}

void addRow(const Matrix &matrix, int64_t row, float factor, float *sums, int64_t ahead) {
  passRow(matrix.type, RowReader(matrix), {row, {0, matrix.columns}, sums, &factor, ahead});
}

} // namespace attnrt::cpu::ATTN_TARGET
