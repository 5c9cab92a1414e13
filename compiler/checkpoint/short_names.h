#pragma once

#include "compiler/checkpoint/safetensors.h"

#include <string_view>

// DeepSeek's own code has `embed`, `head` and `layers` where transformers has `model.embed_tokens`,
// `lm_head` and `model.layers`. transformers saves such a model under a mixture of the two.
namespace attnc {

bool hasShortNames(const TensorMap &tensors);

/// The name with transformers' outer modules, and DeepSeek's within those.
std::string fromShortName(std::string_view name);

} // namespace attnc
