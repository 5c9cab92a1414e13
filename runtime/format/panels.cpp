#include "runtime/format/panels.h"

#include "runtime/format/half.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace attnrt::format {
namespace {

constexpr int kGroups = kBlockColumns / kGroupColumns;
constexpr int kNibblePlanes = kGroups / 2;

using Plane = std::array<uint8_t, kPlaneBytes>;

template <class T>
T load(const std::byte *base, int64_t index) {
  T value;
  std::memcpy(&value, base + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(std::byte *base, int64_t index, T value) {
  std::memcpy(base + index * sizeof(T), &value, sizeof(T));
}

float readFloat(WeightType type, const std::byte *panel, int64_t row, int64_t column) {
  if (type == WeightType::F32)
    return load<float>(panel, column * kPanelRows + row);
  if (type == WeightType::F16)
    return fromF16(load<uint16_t>(panel, column * kPanelRows + row));
  return fromBf16(load<uint16_t>(panel, (column / 2 * kPanelRows + row) * 2 + column % 2));
}

int readBits(int bits, const std::byte *planes, int64_t row, int64_t column) {
  uint32_t code = 0;
  for (int index = 0; index < codeParts(bits); ++index) {
    const CodePart part = codePart(bits, static_cast<int>(column), index);
    const auto word = load<uint32_t>(planes + part.plane * kPlaneBytes, row);
    code |= (word >> part.shift & ((1U << part.bits) - 1)) << part.place;
  }
  return static_cast<int>(code);
}

int storedLevel(const Encoding &encoding, int bias, int code) {
  return encoding.tabulated ? encoding.table[code] : code - bias;
}

/// `codesOf(group)` gives a group's codes, a byte each.
void writePlanes(int bits, auto codesOf, std::byte *out) {
  std::array<Plane, kGroups> planes{};
  for (int group = 0; group < kGroups; ++group) {
    const Plane codes = codesOf(group);
    const auto put = [&](int firstBit, int count, int plane, int position) {
      for (int64_t i = 0; i < kPlaneBytes; ++i)
        planes[plane][i] |= ((codes[i] >> firstBit) & ((1 << count) - 1)) << position;
    };
    const int nibble = group % 2 * 4;
    if (bits == 8) {
      planes[group] = codes;
    } else if (bits > 3) {
      put(0, 4, group / 2, nibble);
      if (const int extra = bits - 4; extra > 0)
        put(4, extra, kNibblePlanes + group * extra / 8, group * extra % 8);
    } else if (group % 8 < 6) {
      put(0, 3, group / 8 * 3 + group % 8 / 2, nibble);
    } else {
      for (int bit = 0; bit < 3; ++bit)
        put(bit, 1, group / 8 * 3 + bit, nibble + 3);
    }
  }
  std::memcpy(out, planes.data(), kGroups * kPlaneBytes * bits / 8);
}

float readScale(WeightType type, const std::byte *step, int64_t row, int block) {
  const std::byte *scales = step + scalesOffset(type, block);
  if (encodingOf(type).scaleBits == 8)
    return std::bit_cast<float>(uint32_t{load<uint8_t>(scales, row)} << 23);
  return fromF16(load<uint16_t>(scales, row));
}

/// Returns the scale as it is stored.
float writeScale(WeightType type, float scale, int64_t row, int block, std::byte *step) {
  std::byte *scales = step + scalesOffset(type, block);
  if (encodingOf(type).scaleBits == 8)
    store(scales, row, static_cast<uint8_t>(std::bit_cast<uint32_t>(scale) >> 23));
  else
    store(scales, row, toF16(scale));
  return readScale(type, step, row, block);
}

} // namespace

void expandBlock(WeightType type, const SmallBlock &block, int64_t count, float *out) {
  const Encoding encoding = encodingOf(type);
  const int bias = levelBias(type);
  for (int64_t i = 0; i < count; ++i)
    out[i] = block.scale * static_cast<float>(storedLevel(encoding, bias, block.codes[i])) +
             block.offset;
}

void hadamard(float *values, int64_t size) {
  for (int64_t half = 1; half < size; half *= 2)
    for (int64_t first = 0; first < size; first += 2 * half)
      for (int64_t i = first; i < first + half; ++i) {
        const float a = values[i];
        const float b = values[i + half];
        values[i] = a + b;
        values[i + half] = a - b;
      }
  const float norm = 1 / std::sqrt(static_cast<float>(size));
  for (int64_t i = 0; i < size; ++i)
    values[i] *= norm;
}

int readCode(WeightType type, const std::byte *step, int64_t row, int64_t column) {
  return readBits(bitsOf(type), step + planesOffset(type), row, column) - (1 << (bitsOf(type) - 1));
}

void writeBlock(WeightType type, const uint16_t *scales, const int8_t *codes, std::byte *step) {
  std::memcpy(step, scales, kPanelRows * sizeof *scales);
  const int middle = 1 << (bitsOf(type) - 1);
  const auto codesOf = [&](int group) {
    Plane plane;
    for (int64_t row = 0; row < kPanelRows; ++row)
      std::memcpy(&plane[row * kGroupColumns], codes + row * kBlockColumns + group * kGroupColumns,
                  kGroupColumns);
    for (uint8_t &code : plane)
      code += middle;
    return plane;
  };
  writePlanes(bitsOf(type), codesOf, step + planesOffset(type));
}

bool writeSmallBlocks(WeightType type, const SmallBlock *blocks, std::byte *step) {
  constexpr int kBlocks = kBlockColumns / kSmallBlockColumns;
  const int middle = 1 << (bitsOf(type) - 1);
  static constexpr uint8_t kZeroCodes[kSmallBlockColumns] = {};
  const uint8_t *codes[kPanelRows][kBlocks];
  bool finite = true;
  for (int64_t row = 0; row < kPanelRows; ++row)
    for (int index = 0; index < kBlocks; ++index) {
      const SmallBlock &block = blocks[row * kBlocks + index];
      codes[row][index] = block.codes;
      const float scale = writeScale(type, block.scale, row, index, step);
      finite &= std::isfinite(scale);
      if (!encodingOf(type).zeroPoints)
        continue;
      // Measured from the middle code, the scale's rounding moves the weights least.
      const double centre = double{block.scale} * middle + block.offset;
      float zeroPoint = -1;
      if (std::abs(centre) < 0x1p15 * std::abs(scale)) {
        zeroPoint = static_cast<float>(middle - centre / scale);
      } else { // As far as f16 can tell, all its weights are the same.
        finite &= std::isfinite(writeScale(type, static_cast<float>(centre), row, index, step));
        codes[row][index] = kZeroCodes;
      }
      store(step + zeroPointsOffset(type, index), row, toF16(zeroPoint));
    }

  const auto codesOf = [&](int group) {
    const int64_t column = group * kGroupColumns;
    Plane plane;
    for (int64_t row = 0; row < kPanelRows; ++row)
      std::memcpy(&plane[row * kGroupColumns],
                  codes[row][column / kSmallBlockColumns] + column % kSmallBlockColumns,
                  kGroupColumns);
    return plane;
  };
  writePlanes(bitsOf(type), codesOf, step + planesOffset(type));
  return finite;
}

void unpackRow(WeightType type, const std::byte *matrix, int64_t columns, int64_t row, float *out) {
  const std::byte *panel = matrix + row / kPanelRows * panelBytes(type, columns);
  row %= kPanelRows;
  if (!isQuantised(type)) {
    for (int64_t column = 0; column < columns; ++column)
      out[column] = readFloat(type, panel, row, column);
    return;
  }
  const Encoding encoding = encodingOf(type);
  const int bias = levelBias(type);
  const int64_t blockColumns = kBlockColumns / blocksInStep(type);
  for (int64_t first = 0; first < columns; first += kBlockColumns, panel += stepBytes(type)) {
    const std::byte *planes = panel + planesOffset(type);
    std::array<float, kBlockColumns> values;
    for (int block = 0; block < blocksInStep(type); ++block) {
      const float scale = readScale(type, panel, row, block);
      const float zeroPoint =
          encoding.zeroPoints ? fromF16(load<uint16_t>(panel + zeroPointsOffset(type, block), row))
                              : 0;
      for (int64_t column = block * blockColumns; column < (block + 1) * blockColumns; ++column) {
        const int level = storedLevel(encoding, bias, readBits(encoding.bits, planes, row, column));
        values[column] = scale * (static_cast<float>(level) - zeroPoint);
      }
    }
    if (encoding.rotated)
      hadamard(values.data(), kBlockColumns);
    std::copy_n(values.begin(), lesser(kBlockColumns, columns - first), out + first);
  }
}

} // namespace attnrt::format
