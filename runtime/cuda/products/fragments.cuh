// A step of a panel, 16 rows by 64 columns, from global memory straight into mma's A registers.
//
// A product does not care in which order it meets rows and columns. So lane (g, t) takes what it
// can load widely: rows 2g and 2g + 1, which mma calls g and g + 8, and in each half h of the step
// the eight columns from 32h + 8t. Four of those make one mma, as its columns 2t, 2t + 1, 2t + 8
// and 2t + 9. The lane's B registers are the same columns of token g: 16 bytes for each half.

#pragma once

#include "runtime/cuda/products/product.cuh"

namespace attnrt::cuda::products {

/// Calls body(std::integral_constant<WeightType, type>) if the type is quantised, and says if it
/// is.
template <WeightType Type = kLastWeightType, class Body>
bool withQuantisedType(WeightType type, Body body) {
  if constexpr (format::isQuantised(Type)) {
    if (type == Type) {
      body(std::integral_constant<WeightType, Type>{});
      return true;
    }
  }
  if constexpr (Type == WeightType{})
    return false;
  else
    return withQuantisedType<static_cast<WeightType>(static_cast<int>(Type) - 1)>(type, body);
}

// Eight columns are a pair of groups. A row has their codes in a word of each of a few planes of
// format/panels.h.
inline constexpr int kMostPairPlanes = 3;

__host__ __device__ constexpr int pairPlanes(int bits) { return bits == 4 ? 1 : bits == 3 ? 3 : 2; }

/// One of those planes.
__device__ __forceinline__ int planeOf(int bits, int pair, int index) {
  return bits == 8    ? 2 * pair + index
         : bits == 3  ? pair / 4 * 3 + index
         : index == 0 ? pair
                      : 8 + pair * (bits - 4) / 4;
}

/// Of that, in a panel's step.
__device__ __forceinline__ int planeOffset(WeightType type, int pair, int index) {
  return format::planesOffset(type) +
         planeOf(format::bitsOf(type), pair, index) * format::kPlaneBytes;
}

/// The codes of one group of a pair, a byte each.
__device__ __forceinline__ uint32_t codesOf(int bits, int pair, int odd,
                                            const uint32_t (&words)[kMostPairPlanes]) {
  if (bits == 8)
    return words[odd];
  if (bits == 3) {
    const uint32_t tops =
        (words[0] >> 3 & 0x11111111) | (words[1] >> 2 & 0x22222222) | (words[2] >> 1 & 0x44444444);
    const uint32_t both =
        pair % 4 < 2 ? (pair % 2 == 0 ? words[0] : words[1]) : (pair % 2 == 0 ? words[2] : tops);
    return both >> (odd * 4) & 0x07070707;
  }
  const int extra = bits - 4;
  const uint32_t extraMask = 0x01010101U * ((1 << extra) - 1);
  return (words[0] >> (odd * 4) & 0x0f0f0f0f) |
         (words[1] >> ((2 * pair + odd) * extra % 8) & extraMask) << 4;
}

/// Four codes' entries in a table. A permutation chooses among eight bytes, so it takes three.
__device__ __forceinline__ uint32_t lookUp(const format::LevelWords &table, uint32_t codes) {
  const uint32_t nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
  return __byte_perm(__byte_perm(table.words[0], table.words[1], nibbles & 0x7777),
                     __byte_perm(table.words[2], table.words[3], nibbles & 0x7777),
                     0x3210 | (nibbles & 0x8888) >> 1);
}

/// One row's step, in either layout: its fields and its words are each `spacing` of theirs apart.
struct RowStep {
  const std::byte *fields;
  const std::byte *words;
  int spacing;
};

/// A pair of its groups.
__device__ inline void loadQuantised(const Weights &weights, const RowStep &step, int pair,
                                     float (&x)[8]) {
  const WeightType type = weights.type;
  const int bits = format::bitsOf(type), blocks = format::blocksInStep(type);
  const int block = pair * blocks / 8;
  const auto half = [&](int field) {
    return toFloat(loadAs<F16>(step.fields + 2 * field * step.spacing));
  };
  const float scale =
      encodingOf(type).scaleBits == 8
          ? __uint_as_float(uint32_t{loadAs<uint8_t>(step.fields + block * step.spacing)} << 23)
          : half(block);
  const float zeroPoint = encodingOf(type).zeroPoints ? half(blocks + block)
                                                      : static_cast<float>(format::levelBias(type));
  uint32_t words[kMostPairPlanes] = {};
#pragma unroll
  for (int i = 0; i < kMostPairPlanes; ++i)
    if (i < pairPlanes(bits))
      words[i] = loadAs<uint32_t>(step.words + 4 * planeOf(bits, pair, i) * step.spacing);
#pragma unroll
  for (int odd = 0; odd < 2; ++odd) {
    const uint32_t codes = codesOf(bits, pair, odd, words);
    const uint32_t levels = encodingOf(type).tabulated ? lookUp(weights.table, codes) : codes;
#pragma unroll
    for (int i = 0; i < 4; ++i) { // A byte in the last of 2^23 is 2^23 + that byte.
      const float level = __uint_as_float(__byte_perm(levels, 0x4b000000, 0x7440 + i)) - 0x1p23F;
      x[4 * odd + i] = scale * (level - zeroPoint);
    }
  }
}

/// Blocks is how many scales a row has in a step.
template <class Element, int Blocks>
struct Fragments {
  uint32_t a[4][4];
  float2 scales[2]; // [block], of the two rows

  /// sums = rows (2g, 2g, 2g + 1, 2g + 1) times tokens (2t, 2t + 1, 2t, 2t + 1)
  __device__ void multiply(const uint4 (&b)[2], float (&sums)[4]) const {
    float blocks[2][4] = {};
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      float (&c)[4] = Blocks > 0 ? blocks[Blocks == 2 ? h : 0] : sums;
      mma<Element>(c, a[2 * h], b[h].x, b[h].y);
      mma<Element>(c, a[2 * h + 1], b[h].z, b[h].w);
    }
    if constexpr (Blocks > 0) {
#pragma unroll
      for (int i = 0; i < 4 * Blocks; ++i)
        sums[i % 4] =
            fmaf(blocks[i / 4][i % 4], i % 4 < 2 ? scales[i / 4].x : scales[i / 4].y, sums[i % 4]);
    }
  }
};

template <class Element>
struct HalfStep {
  uint4 words[2][2]; // [half][row]

  __device__ void load(const std::byte *panel, int step, int steps) {
    const int g = laneIndex() / 4, t = laneIndex() % 4;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      words[i % 2][i / 2] =
          loadStreaming(reinterpret_cast<const Element *>(panel) +
                        ((2 * g + i / 2) * steps + step) * kStep + i % 2 * 32 + 8 * t);
  }

  __device__ Fragments<Element, 0> fragments() const {
    const auto &[p, q] = words;
    return {{{p[0].x, p[1].x, p[0].y, p[1].y},
             {p[0].z, p[1].z, p[0].w, p[1].w},
             {q[0].x, q[1].x, q[0].y, q[1].y},
             {q[0].z, q[1].z, q[0].w, q[1].w}},
            {}};
  }
};

/// Levels are exact in bf16, also less a zero point that is an integer. Then only the activations
/// are rounded.
template <WeightType Type>
struct QuantisedStep {
  static constexpr int kBits = format::bitsOf(Type);
  static constexpr int kPlanes = pairPlanes(kBits);
  static constexpr int kBlocks = format::blocksInStep(Type);
  static constexpr bool kExponents = encodingOf(Type).scaleBits == 8;
  static constexpr bool kZeroPoints = encodingOf(Type).zeroPoints;
  static constexpr uint32_t kMinusOnes = 0xbf80bf80;

  // Each is for the two rows.
  uint2 words[2][kPlanes]; // [half][plane]
  uint32_t scales[kBlocks];
  uint32_t zeroPoints[kBlocks];

  __device__ static int pairOf(int half) { return 4 * half + laneIndex() % 4; }

  __device__ void load(const std::byte *panel, int step, int) {
    const int g = laneIndex() / 4;
    const std::byte *start = panel + step * format::stepBytes(Type);
    using Scales = std::conditional_t<kExponents, uint16_t, uint32_t>;
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      scales[block] =
          __ldg(reinterpret_cast<const Scales *>(start + format::scalesOffset(Type, block)) + g);
      if constexpr (kZeroPoints)
        zeroPoints[block] = __ldg(
            reinterpret_cast<const uint32_t *>(start + format::zeroPointsOffset(Type, block)) + g);
    }
#pragma unroll
    for (int i = 0; i < 2 * kPlanes; ++i)
      words[i / kPlanes][i % kPlanes] =
          __ldg(reinterpret_cast<const uint2 *>(
                    start + planeOffset(Type, pairOf(i / kPlanes), i % kPlanes)) +
                g);
  }

  __device__ Fragments<Bf16, kBlocks> fragments() const {
    Fragments<Bf16, kBlocks> result;
#pragma unroll
    for (int block = 0; block < kBlocks; ++block)
      result.scales[block] = kExponents ? float2{__uint_as_float((scales[block] & 0xff) << 23),
                                                 __uint_as_float(scales[block] >> 8 << 23)}
                                        : unpack2<F16>(scales[block]);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int half = i / 4, odd = i / 2 % 2, row = i % 2;
      const uint32_t levels = biasedLevels(half, odd, row);
      result.a[i / 2][row] = weights(__byte_perm(levels, 0x43, 0x4140), half, row);
      result.a[i / 2][2 + row] = weights(__byte_perm(levels, 0x43, 0x4342), half, row);
    }
    return result;
  }

  __device__ uint32_t biasedLevels(int half, int odd, int row) const {
    uint32_t own[kMostPairPlanes] = {};
#pragma unroll
    for (int i = 0; i < kPlanes; ++i)
      own[i] = row == 0 ? words[half][i].x : words[half][i].y;
    const uint32_t codes = codesOf(kBits, pairOf(half), odd, own);
    constexpr format::LevelWords kTable = format::levelWords(Type, format::levelBias(Type));
    return encodingOf(Type).tabulated ? lookUp(kTable, codes) : codes;
  }

  /// Two weights in units of their scale, as bf16. Each half of `pair` is the byte 0x43 before a
  /// biased level, which for seven bits makes the number 128 + level.
  __device__ uint32_t weights(uint32_t pair, [[maybe_unused]] int half,
                              [[maybe_unused]] int row) const {
    if constexpr (kZeroPoints) {
      // bf16 is too short for 128 + zero point, so that is subtracted in two parts.
      const float2 both = unpack2<F16>(zeroPoints[half]);
      const float whole = 128 + (row == 0 ? both.x : both.y);
      const uint32_t high = pack2<Bf16>(whole, whole);
      const float rest = whole - unpack2<Bf16>(high).x;
      return fma2<Bf16>(pack2<Bf16>(rest, rest), kMinusOnes, fma2<Bf16>(high, kMinusOnes, pair));
    } else if constexpr (encodingOf(Type).levelBits == 8) {
      // An eighth bit chooses between subtracting 256 and 128.
      return fma2<Bf16>((pair & 0xff80ff80) ^ 0x00800080, kMinusOnes, pair & 0xff7fff7f);
    } else {
      return fma2<Bf16>(0x43004300 + 0x00010001 * format::levelBias(Type), kMinusOnes, pair);
    }
  }
};

} // namespace attnrt::cuda::products
