// The tile of f32, f16 and bf16 weights.

#include "runtime/cpu/simd/linear_tiles.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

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

template <WeightType Type, int Rows, bool IsOnlyPass,
          int Panels = panelsAtOnce(Type, Rows, IsOnlyPass)>
constexpr PairFunction kPair = multiplyPair<floatTile<Type, Rows, Panels>, Panels>;

} // namespace

PairFunction floatPairFunction(WeightType type, int64_t rows, bool isOnlyPass) {
  PairFunction function = nullptr;
  withEnum<kLastWeightType>(type, [&](auto constant) {
    constexpr WeightType kType = decltype(constant)::value;
    if constexpr (!format::isQuantised(kType))
      withConstant<kTileRows>(rows, [&](auto count) {
        constexpr int kRows = decltype(count)::value;
        function = isOnlyPass ? kPair<kType, kRows, true> : kPair<kType, kRows, false>;
      });
  });
  return function;
}

} // namespace attnrt::cpu::ATTN_TARGET
