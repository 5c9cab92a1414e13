#pragma once

#include "compiler/weights/tensor.h"

namespace attnc {

/// What attn.part takes of a tensor.
struct WeightPart {
  enum Axis : uint8_t { kMatrices, kRows, kColumns };

  Axis axis = kRows;
  std::vector<int64_t> bounds;
  /// Of each matrix of the whole.
  int64_t wholeRows = 0;
  int64_t wholeColumns = 0;

  /// The whole's index for one of the part's, along any axis.
  int64_t sourceOf(Axis along, int64_t index) const;
};

/// For a result of that shape.
TensorPtr partOf(TensorPtr whole, std::span<const int64_t> shape, WeightPart part);

/// As attn.sort_rows.
attnrt::Result<TensorPtr> sortRows(TensorPtr tensor, const Tensor &keys);

/// Makes transposed matrices. Each is read whole when it is first needed, so this keeps only the
/// latest few in memory.
class Transposer {
public:
  TensorPtr transposed(TensorPtr matrix) const;

  struct Cache;

private:
  std::shared_ptr<Cache> cache_ = makeCache();
  static std::shared_ptr<Cache> makeCache();
};

/// `values` are row-major, and must outlive it; none stands for zeros.
TensorPtr tensorOf(std::span<const float> values, std::span<const int64_t> shape);

} // namespace attnc
