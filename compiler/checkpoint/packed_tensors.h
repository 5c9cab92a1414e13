#pragma once

#include "compiler/checkpoint/packed_format.h"
#include "compiler/checkpoint/safetensors.h"

namespace attnc {

/// Replaces the tensors that make up each packed matrix by one `NAME.weight` with a source, and a
/// packed stack by one for each expert. It checks their types and shapes.
///
/// Returns the names of biases that are all 0, which GPTQ's tools write where a model has none.
attnrt::Result<std::vector<std::string>> joinPackedTensors(TensorMap &tensors,
                                                           const PackedFormat &format);

} // namespace attnc
