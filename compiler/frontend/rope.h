#pragma once

#include "compiler/frontend/model_spec.h"
#include "compiler/support/warnings.h"
#include "runtime/support/json_field.h"

namespace attnc {

inline constexpr attnrt::JsonField::Range<double> kRopeThetas = {1.001, 1e30};

/// Sets `spec.rope` from any spelling of the config's RoPE keys, given `latent`, and
/// `contextLength`, which YaRN extends. Mistakes are recorded in `config`.
void readRope(const attnrt::JsonField &config, ModelSpec &spec, const Warn &warn);

} // namespace attnc
