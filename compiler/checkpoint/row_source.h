#pragma once

#include "attnrt/result.h"
#include "runtime/format/panels.h"

#include <cstdint>

namespace attnc {

/// The rows of a tensor that its file does not hold as plain floats. Any number of threads may read
/// at once.
class RowSource {
public:
  RowSource(attnrt::WeightType type, int64_t columns) : type_(type), columns_(columns) {}
  virtual ~RowSource() = default;

  /// What a plan stores it as. An unrotated type takes the file's codes as they are.
  attnrt::WeightType type() const { return type_; }
  int64_t columns() const { return columns_; }

  /// Writes `out[count][columns / 32, rounded up]`. A source of an unrotated type overrides this.
  virtual attnrt::Status readBlocks(int64_t firstRow, int64_t count,
                                    attnrt::format::SmallBlock *out) const;

  /// Writes `out[count][columns]`. A source of any other type overrides this.
  virtual attnrt::Status readFloats(int64_t firstRow, int64_t count, float *out) const;

private:
  attnrt::WeightType type_;
  int64_t columns_;
};

} // namespace attnc
