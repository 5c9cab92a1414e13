#pragma once

#include "attnrt/model.h"
#include "runtime/support/errors.h"

namespace attnrt {

/// For an embedding model that is asked for tokens or logits, and any other for an embedding.
inline Error wrongKindOfModel(const ModelInfo &model) {
  return {model.embedding
              ? "this is an embedding model, which gives no text or logits; ask it for embeddings, "
                "with attn-rt --embed, /v1/embeddings or embed()"
              : "this model generates text, and gives no embeddings; use an embedding model, or "
                "compile this one with --set pooling=MODE",
          "model", "invalid_value"};
}

} // namespace attnrt
