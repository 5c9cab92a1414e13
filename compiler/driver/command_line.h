#pragma once

#include "compiler/driver/options.h"

namespace attnc {

/// The options; or none, once help or the version has been printed. An error is wrong usage.
attnrt::Result<std::optional<CompileOptions>> parseCommandLine(int argc, char **argv);

} // namespace attnc
