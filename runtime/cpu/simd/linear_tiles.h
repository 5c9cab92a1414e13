#pragma once

#include "runtime/cpu/simd/kernels.h"

// The innermost loops of Linear: Rows tokens times Panels panels, over all columns. A lane adds its
// output's products in column order whatever the tile's shape, so GEMV and GEMM give the same bits.
namespace attnrt::cpu::ATTN_TARGET {

inline constexpr int kPanelVectors = format::kPanelRows / kLanes;

/// Weights to fetch at an even pace while a tile is multiplied.
struct Lookahead {
  const std::byte *base = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct Tile {
  const std::byte *input; // a group of the operand
  const std::byte *panels[2];
  int64_t panelBytes;
  float *sums;          // [Rows][kPairRows]
  bool resumes = false; // `sums` has those of earlier columns; only for float weights
  Lookahead ahead = {}; // if empty, what directly follows the tile
};

/// Fetches weights ahead of a tile that reads Bytes of each panel between two calls. The distances
/// were measured on Zen 3 and Zen 4.
template <WeightType Type, int Rows, int Panels, int64_t Bytes>
class Prefetcher {
public:
  ATTN_INLINE explicit Prefetcher(const Tile &tile) : tile_(tile), base_(tile.panels[0]) {
    if (Rows > 2 && tile.ahead.bytes > 0) {
      base_ = tile.ahead.base;
      next_ = tile.ahead.offset;
      step_ = ceilDiv(tile.ahead.bytes * Bytes, tile.panelBytes);
    } else if (Rows > 2 && Panels == 2) {
      // There is time to fetch the whole next pair, in order, which memory delivers fastest.
      next_ = 2 * tile.panelBytes;
      step_ = 2 * Bytes;
    }
  }

  ATTN_INLINE void advance() {
    if constexpr (Rows > 2) {
      // Most tiles of a prefill have less than a line to fetch.
      if (Panels * Bytes > 2 * 64 && step_ <= 64)
        prefetch(base_, next_);
      else
        fetch(base_, next_, Panels * Bytes);
    } else if (Bytes >= 64 || next_ % 64 == 0) {
      // Past its end, each of two panels goes on with its counterpart in the next pair.
      const int64_t skip = Panels == 2 && next_ >= tile_.panelBytes ? tile_.panelBytes : 0;
      ATTN_UNROLL
      for (int panel = 0; panel < Panels; ++panel)
        fetch(tile_.panels[panel], next_ + skip, Bytes);
    }
    next_ += step_;
  }

private:
  ATTN_INLINE static void fetch(const std::byte *base, int64_t offset, int64_t bytes) {
    ATTN_UNROLL
    for (int64_t line = 0; line < bytes; line += 64)
      prefetch(base, offset + line);
  }

  const Tile &tile_;
  const std::byte *base_;
  int64_t next_ = Rows <= 2 && (Panels == 2 || Type == WeightType::Q8) ? 1024 : 6144;
  int64_t step_ = Bytes;
};

/// Where vector `v` of the tile starts in a run of 16 rows of LaneBytes each.
template <int LaneBytes>
ATTN_INLINE const std::byte *vectorAt(const Tile &tile, int v, int64_t offset) {
  return tile.panels[v / kPanelVectors] + offset + v % kPanelVectors * kLanes * LaneBytes;
}

template <int Rows, int Vectors>
ATTN_INLINE void storeSums(const F (&sums)[Rows][Vectors], const Tile &tile) {
  ATTN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      store(tile.sums + r * kPairRows + v * kLanes, sums[r][v]);
  }
}

/// Columns in a step of floatTile. f16 goes in pairs where it is rounded to bf16.
template <WeightType Type>
inline constexpr int64_t kFloatStepColumns =
    formatFor(Type, kOperands) == OperandFormat::BF16 ? 2 : format::stepColumns(Type);

/// Adds one step of a float panel; `input` is the step's first column in the group's first row.
/// A Half step is the last of an odd number of f16 columns.
template <WeightType Type, bool Half = false, int Rows, int Vectors>
ATTN_INLINE void floatStep(F (&sums)[Rows][Vectors], const Tile &tile, int64_t offset,
                           const std::byte *input) {
  const auto addColumn = [&](int column, auto weights) ATTN_INLINE_LAMBDA {
    outerProduct(
        sums, weights,
        [&](int r) { return splat(load<float>(input + (r * format::kBlockColumns + column) * 4)); },
        [](F sum, F w, F x) { return fma(w, x, sum); });
  };
  const auto halves = [&](int v, int column) {
    return loadF16(vectorAt<2>(tile, v, offset + column * format::stepBytes(WeightType::F16)));
  };
  const auto pairs = [&](int v) {
#if ATTN_PAIR_DOTS
    if constexpr (Type == WeightType::F16)
      return pairBf16(halves(v, 0), Half ? F{} : halves(v, 1));
#endif
    return load<U>(vectorAt<4>(tile, v, offset));
  };
  if constexpr (Type == WeightType::F32) {
    addColumn(0, [&](int v) { return load(vectorAt<4>(tile, v, offset)); });
  } else if constexpr (kFloatStepColumns<Type> == 1) {
    addColumn(0, [&](int v) { return halves(v, 0); });
  } else {
    static_assert(Type == WeightType::BF16 || Type == WeightType::F16);
#if ATTN_BF16_DOT
    outerProduct(
        sums, pairs,
        [&](int r) { return splat(load<int32_t>(input + r * format::kBlockColumns * 2)); },
        [](F sum, U w, I x) { return dotBf16(sum, w, x); });
#else
    addColumn(0, [&](int v) { return F(pairs(v) << 16); });
    addColumn(1, [&](int v) { return F(pairs(v) & 0xFFFF0000U); });
#endif
  }
}

template <WeightType Type, int Rows, int Panels>
[[gnu::noinline]] void floatTile(const Tile &arguments) {
  constexpr int kVectors = Panels * kPanelVectors;
  constexpr int64_t kStepBytes = format::panelBytes(Type, kFloatStepColumns<Type>);
  constexpr int64_t kBlockSteps = format::kBlockColumns / kFloatStepColumns<Type>;
  constexpr int64_t kBlockBytes = blockBytes(formatFor(Type, kOperands));

  const Tile tile = arguments;
  F sums[Rows][kVectors];
  ATTN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ATTN_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[r][v] = tile.resumes ? load(tile.sums + r * kPairRows + v * kLanes) : F{};
  }
  Prefetcher<Type, Rows, Panels, kStepBytes> prefetcher(tile);
  const std::byte *block = tile.input;
  const int64_t steps = tile.panelBytes / kStepBytes;
  for (int64_t offset = 0; offset < steps * kStepBytes; block += Rows * kBlockBytes) {
    const int64_t end = lesser(offset + kBlockSteps * kStepBytes, steps * kStepBytes);
    const std::byte *input = block;
    do {
      prefetcher.advance();
      floatStep<Type>(sums, tile, offset, input);
      input += kBlockBytes / kBlockSteps;
      offset += kStepBytes;
    } while (offset < end);
  }
  if constexpr (kStepBytes > format::stepBytes(Type))
    if (tile.panelBytes % kStepBytes != 0)
      floatStep<Type, true>(sums, tile, steps * kStepBytes,
                            tile.input + steps / kBlockSteps * Rows * kBlockBytes +
                                steps % kBlockSteps * (kBlockBytes / kBlockSteps));
  storeSums(sums, tile);
}

/// A block is multiplied in two halves of this many groups, each unrolled.
inline constexpr int kHalfGroups = 8;

template <WeightType Type>
inline constexpr bool kSignedCodes = Type == WeightType::Q8 && !kUnsignedBytes;

template <WeightType Type>
using InputBlock = std::conditional_t<formatFor(Type, kOperands) == OperandFormat::Magnitudes,
                                      MagnitudeBlock, Int8Block>;

/// The codes of one group, a byte each; `planes` is a vector's start in the block's first plane.
template <WeightType Type, int Group>
ATTN_INLINE U unpackGroup(const std::byte *planes, int half) {
  const auto plane = [&](int index) { return load<U>(planes + index * format::kPlaneBytes); };
  if constexpr (Type == WeightType::Q8) {
    return plane(half * kHalfGroups + Group) ^ (kSignedCodes<Type> ? 0x80808080U : 0U);
  } else {
    static_assert(Type == WeightType::Q6 || Type == WeightType::Q5 || Type == WeightType::Q4);
    const U low = (plane(half * kHalfGroups / 2 + Group / 2) >> (Group % 2 * 4)) & 0x0F0F0F0FU;
    constexpr int kExtraBits = format::bitsOf(Type) - 4;
    if constexpr (kExtraBits == 0)
      return low;
    constexpr int kPosition = Group * kExtraBits % 8;
    const U high = plane(kHalfGroups + half * kExtraBits + Group * kExtraBits / 8);
    const U aligned = high << greater(4 - kPosition, 0) >> greater(kPosition - 4, 0);
    return low | (aligned & (((1U << kExtraBits) - 1) * 0x10101010U));
  }
}

#if !ATTN_INT8_DOT
template <WeightType Type, int Rows, int Vectors>
ATTN_INLINE void integerHalf(I (&dots)[Rows][Vectors], const Tile &tile, int64_t offset,
                             const MagnitudeBlock *input, int half) {
  repeat<kHalfGroups>([&](auto group) ATTN_INLINE_LAMBDA {
    const int64_t column = (half * kHalfGroups + group) * format::kGroupColumns;
    ATTN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const U magnitudes = U(splat(load<int32_t>(input[r].codes + column)));
      const I flips = splat(load<int32_t>(input[r].flips + column));
      ATTN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const std::byte *planes = vectorAt<4>(tile, v, offset + format::kScaleBytes);
        const I weights = I(unpackGroup<Type, group>(planes, half)) ^ flips;
        dots[r][v] = inRegister(addPairs(dots[r][v], multiplyBytes(magnitudes, weights)));
      }
    }
  });
}
#endif

template <WeightType Type, int Rows, int Vectors>
ATTN_INLINE void integerHalf(I (&dots)[Rows][Vectors], const Tile &tile, int64_t offset,
                             const Int8Block *input, int half) {
  const auto addGroup = [&](auto &sums, auto group, auto add) ATTN_INLINE_LAMBDA {
    const int64_t column = (half * kHalfGroups + group) * format::kGroupColumns;
    outerProduct(
        sums,
        [&](int v) ATTN_INLINE_LAMBDA {
          return unpackGroup<Type, group>(vectorAt<4>(tile, v, offset + format::kScaleBytes), half);
        },
        [&](int r) { return splat(load<int32_t>(input[r].codes + column)); }, add);
  };
#if ATTN_INT8_DOT
  repeat<kHalfGroups>([&](auto group) ATTN_INLINE_LAMBDA {
    addGroup(dots, group, [](I sum, U w, I x) { return dotBytes(sum, w, x); });
  });
#else
  // As many groups as cannot overflow 16 bits: run * 2 * largest code * 127 < 2^15.
  constexpr int kRun = greater(128 >> format::bitsOf(Type), 1);
  repeat<kHalfGroups / kRun>([&](auto run) ATTN_INLINE_LAMBDA {
    Shorts pairs[Rows][Vectors] = {};
    repeat<kRun>([&](auto i) ATTN_INLINE_LAMBDA {
      addGroup(pairs, std::integral_constant<int, run * kRun + i>{},
               [](Shorts sum, U w, I x) { return inRegister(sum + multiplyBytes(w, x)); });
    });
    ATTN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      ATTN_UNROLL
      for (int v = 0; v < Vectors; ++v)
        dots[r][v] = addPairs(dots[r][v], pairs[r][v]);
    }
  });
#endif
}

/// Without a dot product, q6 moves its 16-bit sums to the 32-bit ones so often that both must stay
/// in registers. A tile with too few for that takes each block in two parts, of half its vectors.
template <WeightType Type, int Rows, int Panels>
inline constexpr int kBlockParts =
    !ATTN_INT8_DOT && Type == WeightType::Q6 && Panels == 1 && 2 * Rows * kPanelVectors > kRegisters
        ? 2
        : 1;

template <WeightType Type, int Rows, int Panels>
[[gnu::noinline]] void integerTile(const Tile &arguments) {
  constexpr int kParts = kBlockParts<Type, Rows, Panels>;
  constexpr int kVectors = Panels * kPanelVectors / kParts;
  constexpr int64_t kStepBytes = format::stepBytes(Type);
  // Storing the float sums after each block costs a tenth of the time.
  constexpr bool kHoldsSums =
      kParts == 1 && ATTN_INT8_DOT && (2 * Rows + 2) * kVectors + 2 <= kRegisters;

  const Tile tile = arguments;
  F held[Rows][kVectors] = {};
  for (int r = 0; !kHoldsSums && r < Rows; ++r)
    __builtin_memset(tile.sums + r * kPairRows, 0, kParts * kVectors * sizeof(F));
  Prefetcher<Type, Rows, Panels, kStepBytes / (2 * kParts)> prefetcher(tile);
  const auto *input = reinterpret_cast<const InputBlock<Type> *>(tile.input);
  for (int64_t offset = 0; offset < tile.panelBytes; offset += kStepBytes, input += Rows) {
    _Pragma("GCC unroll 1") for (int64_t part = 0; part < kParts; ++part) {
      const int64_t firstOutput = part * kVectors * kLanes;
      I dots[Rows][kVectors];
      ATTN_UNROLL
      for (int r = 0; r < Rows; ++r) {
        ATTN_UNROLL
        for (int v = 0; v < kVectors; ++v)
          dots[r][v] = kSignedCodes<Type> ? I{} : splat(input[r].correction);
      }
      _Pragma("GCC unroll 1") for (int half = 0; half < 2; ++half) {
        prefetcher.advance();
        integerHalf<Type>(dots, tile, offset + firstOutput * 4, input, half);
      }
      float *sums = kHoldsSums ? nullptr : inMemory(tile.sums) + firstOutput;
      ATTN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const F scales = loadF16(vectorAt<2>(tile, v, offset + firstOutput * 2));
        ATTN_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const auto plusBlock = [&](F sum) ATTN_INLINE_LAMBDA {
            return fma(toFloat(dots[r][v]) * scales, splat(input[r].scale), sum);
          };
          if constexpr (kHoldsSums)
            held[r][v] = plusBlock(held[r][v]);
          else
            store(sums + r * kPairRows + v * kLanes,
                  plusBlock(load(sums + r * kPairRows + v * kLanes)));
        }
      }
    }
  }
  if constexpr (kHoldsSums)
    storeSums(held, tile);
}

} // namespace attnrt::cpu::ATTN_TARGET
