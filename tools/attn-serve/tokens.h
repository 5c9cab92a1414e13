#pragma once

#include "tools/attn-serve/answer.h"

// From text to ids and back, for vLLM's clients and for llama.cpp's. Both throw ApiError.
namespace attnrt::serve {

Json tokenize(const Json &body, const ServedModel &model);
Json detokenize(const Json &body, const ServedModel &model);

} // namespace attnrt::serve
