#pragma once

#include "runtime/format/types.h"
#include "runtime/support/json_field.h"

#include <optional>
#include <string_view>

namespace attnc {

/// What a config says of matrices that are stored as several codes to a word, with scales.
struct PackedFormat {
  enum class Method : uint8_t { None, Awq, Gptq, CompressedTensors, Mxfp4 };

  Method method = Method::None;
  int bits = 4;
  /// Columns that share a scale, unless a tensor's shape says otherwise. 0 is a whole row.
  int64_t groupColumns = 0;
  /// Every zero point is the middle code.
  bool symmetric = false;
  /// A group's columns are not adjacent: GPTQ's act-order.
  bool scattered = false;
  /// Zero points are stored less one, as in GPTQ's first format.
  bool zeroPointsLessOne = false;

  /// The type that holds such a matrix as it is, or else q8.
  attnrt::WeightType type() const;

  /// For when there are no weights to ask: that type, if such checkpoints have the matrix packed.
  std::optional<attnrt::WeightType> likelyType(std::string_view tensor) const;
};

/// A `quantization_config` that cannot be read is a mistake, which goes to the config's status.
PackedFormat readPackedFormat(const attnrt::JsonField &config);

} // namespace attnc
