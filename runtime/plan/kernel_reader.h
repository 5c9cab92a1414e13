#pragma once

#include "runtime/plan/launch_reader.h"

namespace attnrt {

/// Reads the launch's kernel, which must be present and known, and applies its rules.
/// The result means something only if `reader` finishes without an error.
Kernel readKernel(const fb::Launch &launch, LaunchReader &reader);

} // namespace attnrt
