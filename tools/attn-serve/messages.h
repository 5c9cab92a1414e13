#pragma once

#include "tools/attn-serve/answer.h"

// Anthropic's Messages API.
namespace attnrt::serve {

AnswerFactory answerMessage;

/// Throws ApiError.
Json countMessageTokens(const Json &body, const ServedModel &model);

/// {"type": "error", "error": {...}}
Json anthropicError(const ApiError &error);

} // namespace attnrt::serve
