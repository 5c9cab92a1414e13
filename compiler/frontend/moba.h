#pragma once

#include "compiler/frontend/model_spec.h"
#include "compiler/support/warnings.h"
#include "runtime/support/json_field.h"

#include <filesystem>

namespace attnc {

/// Gives MoBA to the layers of `spec` that have no window, if the config asks for it in our keys,
/// Moonshot's or FastDeploy's. A learned gate is looked for in `checkpointFolder`.
attnrt::Status readMoba(const attnrt::JsonField &config,
                        const std::filesystem::path &checkpointFolder, ModelSpec &spec,
                        const Warn &warn);

} // namespace attnc
