#include "compiler/gguf/blocks.h"

#include "runtime/format/half.h"

#include <algorithm>
#include <cmath>

// Each function's comment gives its block's fields, in order. `d` and `m` are f16.
namespace attnc::gguf {
namespace {

float half(const uint8_t *bytes) { return attnrt::format::fromF16(bytes[0] | bytes[1] << 8); }

/// The `index`th field of `width` bits, from the low end.
int field(int bits, int width, int index) { return bits >> (width * index) & ((1 << width) - 1); }

template <class CodeOf>
void fill(Group &group, float scale, float offset, const CodeOf &codeOf) {
  group.scale = scale;
  group.offset = offset;
  for (int i = 0; i < kGroupColumns; ++i)
    group.codes[i] = static_cast<uint8_t>(codeOf(i));
}

/// 32 columns in 16 bytes: the low nibbles, then the high ones.
void fillFromNibbles(Group *groups, float scale, float offset, const uint8_t *nibbles) {
  for (int g = 0; g < 2; ++g)
    fill(groups[g], scale, offset, [&](int i) { return field(nibbles[i], 4, g); });
}

/// d, [m,] [32 fifth bits,] nibbles
template <bool HasOffset, bool HasFifthBit>
void unpackPlain(const uint8_t *block, Group *groups) {
  const uint8_t *fifths = block + (HasOffset ? 4 : 2);
  fillFromNibbles(groups, half(block), HasOffset ? half(block + 2) : 0,
                  fifths + (HasFifthBit ? 4 : 0));
  if constexpr (HasFifthBit)
    for (int i = 0; i < 2 * kGroupColumns; ++i)
      groups[i / kGroupColumns].codes[i % kGroupColumns] |= field(fifths[i / 8], 1, i % 8) << 4;
}

/// d, 32 signed bytes
void unpackQ8(const uint8_t *block, Group *groups) {
  for (int g = 0; g < 2; ++g)
    fill(groups[g], half(block), 0, [&](int i) { return block[2 + 16 * g + i] ^ 0x80; });
}

/// A power of two, nibbles. The levels are twice e2m1's values.
void unpackMxfp4(const uint8_t *block, Group *groups) {
  fillFromNibbles(groups, std::ldexp(1.0F, block[0] - 128), 0, block + 1);
}

// The other blocks have 256 columns, and small integers that multiply `d` for parts of them.

/// Of column `i` of group `g`, where each 32 bytes hold a field of `Width` bits for several runs of
/// 32 columns.
template <int Width>
int planeBits(const uint8_t *planes, int g, int i) {
  constexpr int kRuns = 8 / Width;
  return field(planes[g / 2 / kRuns * 32 + g % 2 * 16 + i], Width, g / 2 % kRuns);
}

/// 16 bytes of a scale and a minimum, 2-bit planes, d, m
void unpackQ2K(const uint8_t *block, Group *groups) {
  for (int g = 0; g < 16; ++g)
    fill(groups[g], half(block + 80) * field(block[g], 4, 0),
         -(half(block + 82) * field(block[g], 4, 1)),
         [&](int i) { return planeBits<2>(block + 16, g, i); });
}

/// A plane of third bits, 2-bit planes, the scales' low 4 bits and high 2 bits, d
void unpackQ3K(const uint8_t *block, Group *groups) {
  for (int g = 0; g < 16; ++g) {
    const int scale = field(block[96 + g % 8], 4, g / 8) | field(block[104 + g % 4], 2, g / 4) << 4;
    fill(groups[g], half(block + 108) * (scale - 32), 0,
         [&](int i) { return planeBits<2>(block + 32, g, i) | planeBits<1>(block, g, i) << 2; });
  }
}

/// d, m, 8 scales and 8 minima of 6 bits, [a plane of fifth bits,] 4-bit planes
template <bool HasFifthBit>
void unpackQ4K(const uint8_t *block, Group *groups) {
  // The first four of a kind have a byte each, whose top bits belong to the other four.
  const auto sixBits = [&](int kind, int run) {
    const int shared = block[4 + 4 * kind + run % 4];
    return run < 4 ? shared & 63 : field(block[8 + run], 4, kind) | shared >> 6 << 4;
  };
  for (int g = 0; g < 16; ++g)
    fill(groups[g], half(block) * sixBits(0, g / 2), -(half(block + 2) * sixBits(1, g / 2)),
         [&](int i) {
           return HasFifthBit ? planeBits<4>(block + 48, g, i) | planeBits<1>(block + 16, g, i) << 4
                              : planeBits<4>(block + 16, g, i);
         });
}

/// Nibbles, 64 bytes for each 128 columns; 2-bit planes; 16 signed scales; d
void unpackQ6K(const uint8_t *block, Group *groups) {
  for (int g = 0; g < 16; ++g) {
    const uint8_t *nibbles = block + g / 8 * 64 + g % 4 * 16;
    fill(groups[g], half(block + 208) * static_cast<int8_t>(block[192 + g]), 0, [&](int i) {
      return field(nibbles[i], 4, g / 4 % 2) | planeBits<2>(block + 128, g, i) << 4;
    });
  }
}

/// d, the 8 scales' high 2 bits and low 4 bits, nibbles for each 32 columns
void unpackIq4Xs(const uint8_t *block, Group *groups) {
  for (int run = 0; run < 8; ++run) {
    const int scale = field(block[4 + run / 2], 4, run % 2) | field(block[2 + run / 4], 2, run % 4)
                                                                  << 4;
    fillFromNibbles(groups + 2 * run, half(block) * (scale - 32), 0, block + 8 + 16 * run);
  }
}

using enum attnrt::WeightType;

// clang-format off
constexpr TensorType kTypes[] = {
    {0,  "F32",      1,   4, F32},
    {1,  "F16",      1,   2, F16},
    {30, "BF16",     1,   2, BF16},
    {26, "I32",      1,   4},
    {2,  "Q4_0",    32,  18, Int4,  unpackPlain<false, false>},
    {3,  "Q4_1",    32,  20, Uint4, unpackPlain<true, false>},
    {12, "Q4_K",   256, 144, Uint4, unpackQ4K<false>},
    {20, "IQ4_NL",  32,  18, Nl4,   unpackPlain<false, false>},
    {23, "IQ4_XS", 256, 136, Nl4,   unpackIq4Xs},
    {39, "MXFP4",   32,  17, Fp4,   unpackMxfp4},
    {6,  "Q5_0",    32,  22, Int5,  unpackPlain<false, true>},
    {7,  "Q5_1",    32,  24, Uint5, unpackPlain<true, true>},
    {13, "Q5_K",   256, 176, Uint5, unpackQ4K<true>},
    {10, "Q2_K",   256,  84, Q8,    unpackQ2K},
    {11, "Q3_K",   256, 110, Q8,    unpackQ3K,   4},
    {14, "Q6_K",   256, 210, Q8,    unpackQ6K,  32},
    {8,  "Q8_0",    32,  34, Q8,    unpackQ8,  128},
    {9, "Q8_1"}, {15, "Q8_K"}, {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},
    {21, "IQ3_S"}, {22, "IQ2_S"}, {24, "I8"}, {25, "I16"}, {27, "I64"}, {28, "F64"}, {29, "IQ1_M"},
    {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {34, "TQ1_0"}, {35, "TQ2_0"},
    {40, "NVFP4"}, {41, "Q1_0"}, {42, "Q2_0"}};
// clang-format on

template <class Key>
const TensorType *findBy(Key TensorType::*member, Key key) {
  const auto *found = std::ranges::find(kTypes, key, member);
  return found == std::end(kTypes) ? nullptr : found;
}

} // namespace

const TensorType *findType(uint32_t id) { return findBy(&TensorType::id, id); }

const TensorType *findType(std::string_view name) { return findBy(&TensorType::name, name); }

std::string listTypes() {
  std::string names;
  for (const TensorType &type : kTypes)
    if (type.packing)
      names.append(names.empty() ? "" : ", ").append(type.name);
  return names;
}

} // namespace attnc::gguf
