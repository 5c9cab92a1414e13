#pragma once

#include "compiler/frontend/families.h"
#include "compiler/frontend/model_spec.h"
#include "runtime/support/json_field.h"

namespace attnc {

/// Marks the routed layers of `spec` and describes their experts. Mistakes go to the config's
/// status.
void readExperts(const attnrt::JsonField &config, ExpertKeys keys, ModelSpec &spec);

} // namespace attnc
