#pragma once

#include "runtime/cpu/operand_formats.h"
#include "runtime/cpu/simd/vector.h"

namespace attnrt::cpu::ATTN_TARGET {

/// The most tokens in a Linear's tile: as many as leave registers for the weights.
inline constexpr int kTileRows = kLanes == 16 ? 12 : 6;
inline constexpr OperandRules kOperands = {
    .floatTileRows = kTileRows,
    .f16 = ATTN_PAIR_DOTS ? OperandFormat::BF16 : OperandFormat::F32,
    .bf16 = ATTN_BF16_DOT ? OperandFormat::BF16 : OperandFormat::F32,
    .magnitudes = kUnsignedBytes && !ATTN_INT8_DOT};

} // namespace attnrt::cpu::ATTN_TARGET
