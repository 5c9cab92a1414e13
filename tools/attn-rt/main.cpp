#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/attn-rt/options.h"
#include "tools/common/console.h"

namespace attnrt::tool {

const char *const kToolName = "attn-rt";

namespace {

Status runCommand(const Options &options) {
  switch (options.command) {
  case Command::Converse:
    return converse(options);
  case Command::Batch:
    return runBatch(options);
  case Command::Embed:
    return embed(options);
  case Command::Evaluate:
    return evaluate(options);
  case Command::Bench:
    return benchmark(options);
  case Command::Tokenize:
    return tokenize(options);
  case Command::Inspect:
    return inspect(options);
  case Command::Generate:
    break;
  }
  return generate(options);
}

int run(int argc, const char *const *argv) {
  const std::variant<Options, ExitStatus> parsed = parseOptions(argc, argv);
  if (const auto *status = std::get_if<ExitStatus>(&parsed))
    return *status;
  if (const Status outcome = runCommand(std::get<Options>(parsed)); !outcome) {
    reportError(outcome.error().message);
    return kFailed;
  }
  return interruption() == 0 ? kDone : 128 + interruption(); // as a shell reports a signal
}

} // namespace
} // namespace attnrt::tool

int main(int argc, char **argv) { return attnrt::tool::runTool(attnrt::tool::run, argc, argv); }
