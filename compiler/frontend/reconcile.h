#pragma once

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/frontend/model_spec.h"
#include "runtime/support/json_field.h"

namespace attnc {

/// Settles what a config leaves to its weights: whether the output head is the embedding table, and
/// which prediction layers there are and what they share. The checkpoint, which may be null,
/// forgets what the model will not read.
attnrt::Status reconcile(ModelSpec &spec, Checkpoint *checkpoint, const attnrt::JsonField &config,
                         const Warn &warn);

} // namespace attnc
