#pragma once

#include "compiler/checkpoint/safetensors.h"
#include "runtime/support/json_field.h"

// Block-scaled FP8: W[a, b] = fp8[a, b] * scales[a / block rows, b / block columns].
namespace attnc {

inline constexpr std::string_view kFp8Dtype = "F8_E4M3";
/// Follows the name of the tensor that the scales multiply, despite what it says.
inline constexpr std::string_view kScaleSuffix = "_scale_inv";

struct BlockShape {
  int64_t rows = 128;
  int64_t columns = 128;
};

struct BlockScales {
  /// A matrix of f32, f16, bf16 or e8m0.
  StoredTensor tensor;
  BlockShape block;
  /// Where the scaled tensor starts in the matrix that the blocks cover.
  int64_t firstRow = 0;
};

/// Empty unless the config's `quantization_config` is FP8's. Mistakes go to the config's status.
std::optional<BlockShape> readFp8Blocks(const attnrt::JsonField &config);

/// Whether scales of this dtype are a byte each, which stands for 2^(byte - 127).
inline bool isExponentDtype(std::string_view dtype) { return dtype == "F8_E8M0" || dtype == "U8"; }

} // namespace attnc
