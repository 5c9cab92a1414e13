#include "tools/common/console.h"

#include "runtime/api/ranks.h"
#include "runtime/support/descriptor.h"
#include "runtime/support/errors.h"
#include "runtime/support/standard_streams.h"
#include "runtime/support/utf8.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <new>

namespace attnrt::tool {
namespace {

std::atomic<bool> barIsShown = false;

bool writeAll(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) { // whoever shares the descriptor made it non-blocking
      pollfd writable = {.fd = descriptor, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void eraseBar() {
  if (barIsShown.exchange(false))
    writeAll(STDERR_FILENO, "\r\x1b[K");
}

int runAsRank(int (*run)(int, const char *const *), int argc, const char *const *argv) {
  const Result<std::unique_ptr<Ranks>> ranks = Ranks::join(reportError);
  if (!ranks) {
    reportError(ranks.error().message);
    return kFailed;
  }
  if (isFollower())
    dup2(*Descriptor(open("/dev/null", O_WRONLY | O_CLOEXEC)), STDOUT_FILENO);
  return run(argc, argv);
}

} // namespace

int runTool(int (*run)(int, const char *const *), int argc, const char *const *argv) {
  reserveStandardStreams();
  // A closed pipe or a file past its size limit is then a write error like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const auto report = [](const char *cause) { // without allocating
    for (const char *part : {kToolName, ": error: ", cause, "\n"})
      writeNote(part);
  };
  try {
    return runAsRank(run, argc, argv);
  } catch (const std::bad_alloc &) {
    report("out of memory");
  } catch (const std::exception &exception) {
    report(exception.what());
  }
  return kFailed;
}

Status writeResult(std::string_view text) {
  eraseBar();
  if (!writeAll(STDOUT_FILENO, text))
    return fail("cannot write to standard output: {}", std::strerror(errno));
  return {};
}

void writeNote(std::string_view text) {
  eraseBar();
  writeAll(STDERR_FILENO, text);
}

bool isFollower() { return Ranks::current() != nullptr && Ranks::current()->world().rank() != 0; }

void warn(std::string_view message) {
  if (!isFollower())
    writeNote(fmt::format("{}: warning: {}\n", kToolName, printable(message)));
}

void reportError(std::string_view message) {
  writeNote(fmt::format("{}: error: {}\n", kToolName, printable(message)));
}

void warnOfDoubtfulUse(const ModelInfo &model, const EngineOptions &options) {
  if (model.randomWeights)
    warn(fmt::format("{} has random weights: its speed is real, its output is noise", model.path));
  if (options.context > model.contextLength)
    warn(fmt::format("a context of {} tokens is more than the {} that {} was made for",
                     options.context, model.contextLength, model.path));
}

void showProgress(std::string_view label, int64_t done, int64_t total) {
  static const bool kIsTerminal = isatty(STDERR_FILENO) == 1;
  if (!kIsTerminal || done >= total)
    return eraseBar();
  constexpr int kWidth = 30;
  const std::string filled(done * kWidth / total, '#');
  writeAll(STDERR_FILENO,
           fmt::format("\r{} [{:<{}}] {}/{}\x1b[K", label, filled, kWidth, done, total));
  barIsShown = true;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character character = firstCharacter(text);
    const char32_t code = character.codePoint;
    const std::string_view bytes = text.substr(0, character.bytes);
    if (character.kind == Utf8Character::Valid && code >= 0x20 && (code < 0x7F || code > 0x9F))
      result += bytes;
    else
      for (const char byte : bytes)
        result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    text.remove_prefix(bytes.size());
  }
  return result;
}

std::string formatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit)
    amount /= 1024;
  return fmt::format("{:.2f} {}", amount, kUnits[unit]);
}

} // namespace attnrt::tool
