#pragma once

#include "compiler/weights/tensor.h"

namespace attnc {

/// As attn.take_rows.
TensorPtr takeRows(TensorPtr tensor, int64_t start, std::span<const int64_t> counts,
                   std::span<const int64_t> strides);

/// A vector of `size` values: 1 more than those of `vector`, or 1 if that is null.
TensorPtr plusOne(TensorPtr vector, int64_t size);

} // namespace attnc
