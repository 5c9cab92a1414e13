#pragma once

#include "compiler/checkpoint/safetensors.h"

namespace attnc {

/// Evenly spaced columns of a matrix.
struct ColumnRun {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

/// The matrix whose rows are those columns of `matrix`, which is in f32, f16 or bf16.
StoredTensor turned(StoredTensor matrix, const ColumnRun &columns);

} // namespace attnc
