#pragma once

#include "attnrt/engine.h"
#include "tools/attn-serve/access.h"
#include "tools/common/console.h"

#include <string>
#include <variant>

namespace attnrt::serve {

struct Options {
  std::string plan;
  std::string host = "127.0.0.1";
  int port = 8080;
  Access access;
  std::string modelName;
  std::string chatTemplateFile; // empty for the plan's
  int64_t maxRequests = 256;
  double drainSeconds = 30;
  EngineOptions engine;
};

/// Gives an exit status instead once it has printed the help, the version or a usage error.
std::variant<Options, tool::ExitStatus> parseOptions(int argc, const char *const *argv);

} // namespace attnrt::serve
