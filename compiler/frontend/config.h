#pragma once

#include "compiler/frontend/model_spec.h"
#include "compiler/support/warnings.h"
#include "runtime/support/json_field.h"

#include <filesystem>
#include <optional>

namespace attnc {

struct SpecOptions {
  /// Where a MoBA gate is.
  std::filesystem::path checkpointFolder;
  /// The window of every layer, whatever the config says.
  std::optional<int64_t> slidingWindow;
  /// The `model_type` is not the one that the model was saved with.
  bool relabelled = false;
  /// It is to give hidden states, to be pooled into embeddings.
  bool embeds = false;
};

/// Resolves a Hugging Face config. Nothing after this function knows of model families.
attnrt::Result<ModelSpec> readModelSpec(const attnrt::JsonField &file, const SpecOptions &options,
                                        const Warn &warn);

} // namespace attnc
