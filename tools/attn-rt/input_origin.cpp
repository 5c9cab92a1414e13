#include "tools/attn-rt/input_origin.h"

#include "runtime/api/ranks.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace attnrt::tool {
namespace {

namespace fs = std::filesystem;

/// The process that the user started.
fs::path startedProcess() {
  return fs::path("/proc") / (Ranks::current() != nullptr ? std::to_string(getppid()) : "self");
}

fs::path fileOf(const fs::path &process, const char *descriptor) {
  std::error_code ignored;
  return fs::read_symlink(process / "fd" / descriptor, ignored);
}

std::string parentOf(const fs::path &process) {
  std::ifstream status(process / "status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with("PPid:")) {
  }
  return line;
}

} // namespace

bool inputIsTerminal() {
  if (Ranks::current() == nullptr)
    return isatty(STDIN_FILENO) == 1;
  const std::string file = fileOf(startedProcess(), "0");
  return file.starts_with("/dev/pts/") || file.starts_with("/dev/tty");
}

bool inputIsRedirected() {
  struct stat input = {};
  return !inputIsTerminal() && fstat(STDIN_FILENO, &input) == 0 &&
         (S_ISREG(input.st_mode) || S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode));
}

bool followsInPipeline() {
  const fs::path pipe = fileOf(startedProcess(), "0");
  const std::string parent = parentOf(startedProcess());
  std::error_code error;
  for (fs::directory_iterator process("/proc", error), end; !pipe.empty() && process != end;
       process.increment(error))
    if (fileOf(process->path(), "1") == pipe && parentOf(process->path()) == parent)
      return true;
  return false;
}

} // namespace attnrt::tool
