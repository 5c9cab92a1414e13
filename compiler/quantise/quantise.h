#pragma once

#include "attnrt/result.h"
#include "compiler/quantise/block.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace attnc {

/// Rounds the rows of one matrix into the quantised panels of runtime/format/panels.h, seeking the
/// least sum over columns of importance * error^2. The bytes are the same on every machine.
class Quantiser {
public:
  /// `importance` has a positive, finite entry for each column.
  Quantiser(attnrt::WeightType type, std::span<const float> importance);

  /// Writes all of `panel` from `rows[1 to 16][columns]`; missing rows are 0. Any number of threads
  /// may call it at once.
  ///
  /// Fails on a weight that is not finite or too large for an f16 scale. The message continues a
  /// sentence that starts with the tensor's name.
  attnrt::Status quantisePanel(std::span<const float> rows, std::byte *panel) const;

private:
  Levels levels_;
  int64_t columns_;
  std::vector<Feedback> blocks_;
};

} // namespace attnc
