// The tile of quantised weights. All that it knows of a type is the type's Encoding.

#include "runtime/cpu/simd/linear_tiles.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

/// A step is multiplied in two halves of this many groups, each unrolled.
inline constexpr int kHalfGroups = 8;

/// Whether the products take levels without their bias, which would not fit a signed byte.
template <WeightType Type>
inline constexpr bool kSignedLevels = encodingOf(Type).levelBits == 8 && !kUnsignedBytes;

template <WeightType Type, int Columns = format::kBlockColumns / format::blocksInStep(Type)>
using InputBlock = std::conditional_t<kOperands.magnitudes && encodingOf(Type).levelBits == 8,
                                      MagnitudeBlock<Columns>, Int8Block<Columns>>;

/// The codes of one group, a byte each; `planes` is a vector's start in the step's first plane.
template <int Bits, int Group>
ATTN_INLINE U unpackCodes(const std::byte *planes, int half) {
  const auto plane = [&](int index) { return load<U>(planes + index * format::kPlaneBytes); };
  const auto nibbles = [](U pair) { return pair >> (Group % 2 * 4); };
  if constexpr (Bits == 8) {
    return plane(half * kHalfGroups + Group);
  } else if constexpr (Bits == 3 && Group < 6) {
    return nibbles(plane(half * 3 + Group / 2)) & 0x07070707U;
  } else if constexpr (Bits == 3) {
    const auto bit = [&](int k) { return plane(half * 3 + k) >> (3 - k) & 0x11111111U << k; };
    return nibbles(bit(0) | bit(1) | bit(2)) & 0x07070707U;
  } else {
    static_assert(Bits >= 4 && Bits <= 6);
    const U low = nibbles(plane(half * kHalfGroups / 2 + Group / 2)) & 0x0F0F0F0FU;
    constexpr int kExtraBits = Bits - 4;
    if constexpr (kExtraBits == 0)
      return low;
    constexpr int kPosition = Group * kExtraBits % 8;
    const U high = plane(kHalfGroups + half * kExtraBits + Group * kExtraBits / 8);
    const U aligned = high << greater(4 - kPosition, 0) >> greater(kPosition - 4, 0);
    return low | (aligned & (((1U << kExtraBits) - 1) * 0x10101010U));
  }
}

/// The levels of one group in vector `v` of the tile, as the products take them. `step` is the
/// offset of the first vector's lanes.
template <WeightType Type, int Group>
ATTN_INLINE U unpackLevels(const Tile &tile, int v, int64_t step, int half) {
  const U codes = unpackCodes<format::bitsOf(Type), Group>(
      vectorAt<4>(tile, v, step + format::planesOffset(Type)), half);
  if constexpr (encodingOf(Type).tabulated) {
    constexpr format::LevelWords kTable =
        format::levelWords(Type, kSignedLevels<Type> ? 0 : format::levelBias(Type));
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) ATTN_INLINE_LAMBDA {
      return lookUpBytes(U{kTable.words[Lane % 4]...}, codes);
    }(std::make_integer_sequence<int, kLanes>{});
  } else {
    return codes ^ (kSignedLevels<Type> ? 0x80808080U : 0U);
  }
}

/// What one half of a step is multiplied by.
template <WeightType Type>
struct HalfInput {
  /// The first row's block.
  const InputBlock<Type> *first;
  /// Where the half starts in that.
  int64_t column;

  ATTN_INLINE const InputBlock<Type> &row(int r) const {
    return first[r * format::blocksInStep(Type)];
  }
  ATTN_INLINE I group(const void *bytes, int index) const {
    return splat(load<int32_t>(static_cast<const std::byte *>(bytes) + column +
                               index * format::kGroupColumns));
  }
};

template <WeightType Type, int Rows, int Vectors>
ATTN_INLINE void integerHalf(I (&dots)[Rows][Vectors], const Tile &tile, int64_t step,
                             HalfInput<Type> input, int half) {
  const auto addGroup = [&](auto &sums, auto group, auto add) ATTN_INLINE_LAMBDA {
    outerProduct(
        sums,
        [&](int v) ATTN_INLINE_LAMBDA { return unpackLevels<Type, group>(tile, v, step, half); },
        [&](int r) { return input.group(input.row(r).codes, group); }, add);
  };
#if ATTN_INT8_DOT
  repeat<kHalfGroups>([&](auto group) ATTN_INLINE_LAMBDA {
    addGroup(dots, group, [](I sum, U w, I x) { return dotBytes(sum, w, x); });
  });
#else
  if constexpr (requires { input.first->flips; }) {
    repeat<kHalfGroups>([&](auto group) ATTN_INLINE_LAMBDA {
      U levels[Vectors];
      ATTN_UNROLL
      for (int v = 0; v < Vectors; ++v)
        levels[v] = unpackLevels<Type, group>(tile, v, step, half);
      ATTN_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const U magnitudes = U(input.group(input.row(r).codes, group));
        const I flips = input.group(input.row(r).flips, group);
        ATTN_UNROLL
        for (int v = 0; v < Vectors; ++v)
          dots[r][v] =
              inRegister(addPairs(dots[r][v], multiplyBytes(magnitudes, I(levels[v]) ^ flips)));
      }
    });
  } else {
    // As many groups as cannot overflow 16 bits: run * 2 * largest level * 127 < 2^15.
    constexpr int kRun = lesser(greater(128 >> encodingOf(Type).levelBits, 1), kHalfGroups);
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
  }
#endif
}

/// Those of a block in vector `v` of the tile, counted from the tile's output `first`.
template <WeightType Type>
ATTN_INLINE F loadScales(const Tile &tile, int v, int64_t step, int block, int64_t first) {
  const int64_t offset = step + format::scalesOffset(Type, block);
  if constexpr (encodingOf(Type).scaleBits == 8)
    return F(U(loadI8(vectorAt<1>(tile, v, offset + first))) << 24 >> 1);
  else
    return loadF16(vectorAt<2>(tile, v, offset + first * 2));
}

/// Without a dot product, 6-bit levels move their 16-bit sums to the 32-bit ones so often that both
/// must stay in registers. A tile with too few for that takes each step in two parts, of half its
/// vectors.
template <WeightType Type, int Rows, int Panels>
inline constexpr int kStepParts = !ATTN_INT8_DOT && encodingOf(Type).levelBits == 6 &&
                                          Panels == 1 && 2 * Rows * kPanelVectors > kRegisters
                                      ? 2
                                      : 1;

template <WeightType Type, int Rows, int Panels>
[[gnu::noinline]] void integerTile(const Tile &arguments) {
  constexpr int kParts = kStepParts<Type, Rows, Panels>;
  constexpr int kVectors = Panels * kPanelVectors / kParts;
  constexpr int64_t kStepBytes = format::stepBytes(Type);
  constexpr int kBlocks = format::blocksInStep(Type);
  constexpr bool kZeroPoints = encodingOf(Type).zeroPoints;
  // Storing the float sums after each block costs a tenth of the time.
  constexpr bool kHoldsSums =
      kParts == 1 && ATTN_INT8_DOT && (2 * Rows + 2) * kVectors + 2 <= kRegisters;
  static_assert(kParts == 1 || kBlocks == 1);

  const Tile tile = arguments;
  F held[Rows][kVectors] = {};
  for (int r = 0; !kHoldsSums && r < Rows; ++r)
    __builtin_memset(tile.sums + r * kPairRows, 0, kParts * kVectors * sizeof(F));
  Prefetcher<Type, Rows, Panels, kStepBytes / (2 * kParts)> prefetcher(tile);
  const auto *blocks = reinterpret_cast<const InputBlock<Type> *>(tile.input);
  for (int64_t step = 0; step < tile.panelBytes; step += kStepBytes, blocks += Rows * kBlocks) {
    _Pragma("GCC unroll 1") for (int piece = 0; piece < kParts * kBlocks; ++piece) {
      const int block = piece % kBlocks;
      const int64_t firstOutput = piece % kParts * kVectors * kLanes;
      const HalfInput<Type> input = {blocks + block, 0};
      I dots[Rows][kVectors];
      ATTN_UNROLL
      for (int r = 0; r < Rows; ++r) {
        ATTN_UNROLL
        for (int v = 0; v < kVectors; ++v)
          dots[r][v] = kSignedLevels<Type> || kZeroPoints ? I{} : splat(input.row(r).correction);
      }
      _Pragma("GCC unroll 1") for (int half = 0; half < 2 / kBlocks; ++half) {
        prefetcher.advance();
        integerHalf<Type>(dots, tile, step + firstOutput * 4,
                          {input.first, half * kHalfGroups * format::kGroupColumns}, block + half);
      }
      float *sums = kHoldsSums ? nullptr : inMemory(tile.sums) + firstOutput;
      ATTN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const F scales = loadScales<Type>(tile, v, step, block, firstOutput);
        const F zeroPoints =
            kZeroPoints
                ? loadF16(vectorAt<2>(tile, v, step + format::zeroPointsOffset(Type, block)))
                : F{};
        ATTN_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const auto plusBlock = [&](F sum) ATTN_INLINE_LAMBDA {
            F dot = toFloat(dots[r][v]);
            if constexpr (kZeroPoints)
              dot = fma(zeroPoints, splat(input.row(r).minusSum), dot);
            return fma(dot * scales, splat(input.row(r).scale), sum);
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

template <WeightType Type, int Rows, bool IsOnlyPass,
          int Panels = panelsAtOnce(Type, Rows, IsOnlyPass)>
constexpr PairFunction kPair = multiplyPair<integerTile<Type, Rows, Panels>, Panels>;

} // namespace

PairFunction integerPairFunction(WeightType type, int64_t rows, bool isOnlyPass) {
  PairFunction function = nullptr;
  withEnum<kLastWeightType>(type, [&](auto constant) {
    constexpr WeightType kType = decltype(constant)::value;
    if constexpr (format::isQuantised(kType))
      withConstant<lesser(kLoneIntegerTileRows, kTileRows)>(rows, [&](auto count) {
        constexpr int kRows = decltype(count)::value;
        function = isOnlyPass ? kPair<kType, kRows, true>
                              : kPair<kType, kRows, (kRows > kIntegerTileRows)>;
      });
  });
  return function;
}

} // namespace attnrt::cpu::ATTN_TARGET
