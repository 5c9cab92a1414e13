#pragma once

#include "tools/attn-serve/answer.h"

// OpenAI's completions and chat completions, whose bodies are in the request module's own form.
namespace attnrt::serve {

AnswerFactory answerCompletion, answerChat;

} // namespace attnrt::serve
