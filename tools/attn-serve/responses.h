#pragma once

#include "tools/attn-serve/answer.h"

// OpenAI's Responses API, without stored state: a request brings its whole conversation.
namespace attnrt::serve {

AnswerFactory answerResponse;

/// Throws ApiError.
Json countResponseTokens(const Json &body, const ServedModel &model);

} // namespace attnrt::serve
