#pragma once

#include "compiler/frontend/model_spec.h"
#include "runtime/support/json_field.h"

namespace attnc {

/// Sets `spec.latent` and the sizes of the heads. Mistakes are recorded in `config`.
void readLatent(const attnrt::JsonField &config, ModelSpec &spec);

/// Sets `spec.indexer`, given the above and the layers' windows.
void readIndexer(const attnrt::JsonField &config, ModelSpec &spec);

} // namespace attnc
