#pragma once

#include "compiler/checkpoint/safetensors.h"

namespace attnc {

/// Reads a matrix of I32 or I64, such as a table of indices, as f32. Null for any other tensor.
std::shared_ptr<const RowSource> integerRows(const StoredTensor &matrix);

} // namespace attnc
