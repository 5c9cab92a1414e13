#include "compiler/driver/command_line.h"
#include "compiler/driver/compile.h"
#include "compiler/hub/snapshot.h"
#include "compiler/support/console.h"
#include "runtime/locate/locate.h"
#include "runtime/support/standard_streams.h"

#include <sys/prctl.h>

#include <csignal>

namespace {

/// The last is only for a parent, to which a model that is nowhere is a missing file.
enum class ExitStatus : uint8_t { Done = 0, Failed = 1, WrongUsage = 2, NotFound = 3 };

ExitStatus run(int argc, char **argv) {
  const bool isChild = argc > 1 && argv[1] == attnrt::kChildFlag;
  if (isChild)
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  const auto end = [&](const attnrt::Error &error, ExitStatus status) {
    if (!isChild)
      attnc::report("error", error.message);
    else if (attnc::print(stdout, error.message) && error.code == attnc::hub::kNotFound)
      return ExitStatus::NotFound;
    return status;
  };
  const int skipped = isChild ? 1 : 0;
  const auto options = attnc::parseCommandLine(argc - skipped, argv + skipped);
  if (!options)
    return end(options.error(), ExitStatus::WrongUsage);
  const attnrt::Status status = *options ? attnc::compile(**options) : attnrt::Status();
  return status ? ExitStatus::Done : end(status.error(), ExitStatus::Failed);
}

} // namespace

int main(int argc, char **argv) {
  attnrt::reserveStandardStreams();
  // A write past `ulimit -f` then fails like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return static_cast<int>(run(argc, argv));
  } catch (const std::bad_alloc &) {
    std::fputs("attnc: error: out of memory\n", stderr);
  } catch (const std::exception &exception) {
    std::fprintf(stderr, "attnc: error: %s\n", exception.what());
  }
  return static_cast<int>(ExitStatus::Failed);
}
