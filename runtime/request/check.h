#pragma once

#include "attnrt/model.h"
#include "attnrt/request.h"

namespace attnrt {

/// Whether a model can run these. Errors name the option at fault.
Status checkPrompt(std::span<const int32_t> prompt, const ModelInfo &model, int64_t context);
/// All of a request but its prompt.
Status checkSettings(const Request &request, const ModelInfo &model);

} // namespace attnrt
