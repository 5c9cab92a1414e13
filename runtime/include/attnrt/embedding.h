#pragma once

#include "attnrt/task.h"

namespace attnrt {

struct EmbeddingLimits {
  /// The engine's.
  int64_t context = 0;
  size_t inputs = SIZE_MAX;
};

/// Reads "input" and the options of docs/embeddings.md. The task has a choice for each input, whose
/// completion holds its embedding. Errors are as TaskReader's.
Result<Task> readEmbeddingTask(const Model &model, const nlohmann::ordered_json &body,
                               const EmbeddingLimits &limits);

} // namespace attnrt
