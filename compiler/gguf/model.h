#pragma once

#include "compiler/gguf/container.h"
#include "compiler/support/warnings.h"
#include "runtime/support/json_field.h"

namespace attnc::gguf {

/// A GGUF file as the checkpoint that it was converted from. So the frontend, which resolves that
/// checkpoint's config, is the only place that builds a family's graph.
struct Model {
  Contents contents;
  /// With transformers' keys.
  attnrt::JsonField config;
  /// With transformers' names, shapes and orders.
  TensorMap tensors;
};

/// Reads no weights. The overrides apply to `config`.
attnrt::Result<Model> readModel(const std::filesystem::path &path,
                                const std::vector<attnrt::Override> &overrides, const Warn &warn);

} // namespace attnc::gguf
