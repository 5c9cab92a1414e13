#pragma once

#include "attnrt/engine.h"
#include "tools/attn-serve/access.h"
#include "tools/common/console.h"
#include "tools/common/request_flags.h"

#include <string>
#include <variant>

namespace attnrt::serve {

struct Options {
  std::string plan;
  std::string host = "127.0.0.1";
  int port = 8080;
  Access access;
  std::string modelName;
  int64_t maxRequests = 256;
  double drainSeconds = 30;
  tool::RequestFlags requests;
  EngineOptions engine;
};

/// Gives an exit status instead once it has printed the help, the version or an error.
/// Overwrites a key among the arguments, which must be main's own.
std::variant<Options, tool::ExitStatus> parseOptions(int argc, const char *const *argv);

} // namespace attnrt::serve
