#pragma once

#include "compiler/frontend/families.h"
#include "compiler/frontend/model_spec.h"
#include "compiler/support/warnings.h"
#include "runtime/support/json_field.h"

namespace attnc {

/// Sets each layer's window, to `forced` if there is one, and the RoPE base of the layers that the
/// config lets slide. Mistakes are recorded in `config`.
void readWindows(const attnrt::JsonField &config, const Family &family,
                 std::optional<int64_t> forced, ModelSpec &spec, const Warn &warn);

} // namespace attnc
