#pragma once

#include "runtime/format/panels.h"

// What a Linear's tiles multiply. It includes no kernel's definition, so that a change to one does
// not compile the tiles again.
namespace attnrt::cpu {

/// A Linear's unit of work is a pair of panels; with SwiGLU, a gate panel and its up panel.
inline constexpr int64_t kPairRows = 2 * format::kPanelRows;

/// Small ones have two blocks in 64 columns. Int8 stays last: dispatch counts up to it.
enum class OperandFormat : uint8_t { F32, BF16, SmallMagnitudes, Magnitudes, SmallInt8, Int8 };

/// The activations that meet a block of weights, rotated if those are, as scale * code.
template <int Columns>
struct Int8Block {
  int8_t codes[Columns];
  float scale;
  union {
    /// The sum of the codes times minus the bias of the weights' levels, which cancels that bias.
    int32_t correction;
    /// For weights with zero points: minus the sum of the codes.
    float minusSum;
  };
};

/// The same for 8-bit levels on x86 without VNNI, whose byte products take one operand unsigned and
/// overflow unless that is below 128. The activation's sign moves to the weight as a bitwise NOT,
/// which is faster than a negation: for x < 0, |x| * ~w = x * w - |x|.
template <int Columns>
struct MagnitudeBlock {
  uint8_t codes[Columns];
  /// XORed with a weight's level, removes its bias and inverts it if the activation is negative.
  uint8_t flips[Columns];
  float scale;
  /// The sum of the negative activations' magnitudes.
  int32_t correction;
};

/// Of 64 columns.
[[gnu::always_inline]] constexpr int64_t blockBytes(OperandFormat kind) {
  if (kind == OperandFormat::Int8)
    return sizeof(Int8Block<format::kBlockColumns>);
  if (kind == OperandFormat::SmallInt8)
    return 2 * sizeof(Int8Block<format::kSmallBlockColumns>);
  if (kind == OperandFormat::Magnitudes)
    return sizeof(MagnitudeBlock<format::kBlockColumns>);
  if (kind == OperandFormat::SmallMagnitudes)
    return 2 * sizeof(MagnitudeBlock<format::kSmallBlockColumns>);
  return format::kBlockColumns * (kind == OperandFormat::F32 ? 4 : 2);
}

/// Tokens in a tile of quantised weights, which has both integer and float sums.
inline constexpr int64_t kIntegerTileRows = 6;
/// Up to this many still take one tile, if the registers allow: they wait for memory, not for sums.
inline constexpr int64_t kLoneIntegerTileRows = 8;

/// What differs between instruction sets in an operand.
struct OperandRules {
  int64_t floatTileRows;
  OperandFormat f16;
  OperandFormat bf16;
  /// Whether weights with 8-bit levels take MagnitudeBlocks.
  bool magnitudes;
};

[[gnu::always_inline]] constexpr OperandFormat formatFor(WeightType type,
                                                         const OperandRules &rules) {
  if (type == WeightType::F16)
    return rules.f16;
  if (type == WeightType::BF16)
    return rules.bf16;
  if (!format::isQuantised(type))
    return OperandFormat::F32;
  if (rules.magnitudes && encodingOf(type).levelBits == 8)
    return format::isRotated(type) ? OperandFormat::Magnitudes : OperandFormat::SmallMagnitudes;
  return format::isRotated(type) ? OperandFormat::Int8 : OperandFormat::SmallInt8;
}

} // namespace attnrt::cpu
