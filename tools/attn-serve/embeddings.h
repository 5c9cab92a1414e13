#pragma once

#include "tools/attn-serve/answer.h"

namespace attnrt::serve {

/// A request of OpenAI's /v1/embeddings.
struct EmbeddingRequest {
  /// Throws ApiError.
  EmbeddingRequest(const Json &body, const ServedModel &model);

  /// There is a completion for each of the task's prompts.
  std::string reply(std::span<const Completion> completions, const ServedModel &model) const;

  Task task;
  bool wantsBase64 = false;
};

} // namespace attnrt::serve
