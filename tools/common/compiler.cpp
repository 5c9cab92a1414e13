#include "tools/common/compiler.h"

#include "runtime/locate/locate.h"
#include "runtime/support/descriptor.h"
#include "runtime/support/errors.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

namespace attnrt::tool {
namespace {

struct Ending {
  /// As waitpid gives it.
  int status = 0;
  std::string output;
};

/// Standard input is left for the prompt.
Result<Ending> run(std::vector<std::string> command) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return fail("cannot run attnc: {}", systemError());
  const Descriptor reader(ends[0]);
  std::vector<char *> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i)
    words[i] = command[i].data();

  std::signal(SIGCHLD, SIG_DFL); // If it was inherited as ignored, the status would be lost.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0)
    return fail("cannot run {}: {}", command[0], std::strerror(error));

  Ending ending;
  std::array<char, 4096> block = {};
  while (true) {
    const ssize_t count = read(*reader, block.data(), block.size());
    if (count <= 0)
      break;
    ending.output.append(block.data(), count);
  }
  waitpid(child, &ending.status, 0);
  return ending;
}

Result<Ending> runCompiler(const std::string &model, const std::vector<std::string> &flags) {
  ATTN_ASSIGN(std::vector<std::string> command, compilerCommand());
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {"--cache", "--", model});
  return run(std::move(command));
}

} // namespace

std::variant<std::string, ExitStatus> compileOnce(const std::string &model,
                                                  const std::vector<std::string> &flags) {
  const Result<Ending> ending = runCompiler(model, flags);
  if (!ending) {
    reportError(fmt::format("{} is not a plan file, and {}", model, ending.error().message));
    return kFailed;
  }
  const auto &[status, output] = *ending;
  if (status == 0 && output.ends_with('\n'))
    return output.substr(0, output.size() - 1);
  if (WIFSIGNALED(status))
    reportError(fmt::format("{}: attnc was ended: {}", model, strsignal(WTERMSIG(status))));
  else
    reportError(output.empty() ? fmt::format("{}: attnc made no plan", model) : output);
  return WIFEXITED(status) && WEXITSTATUS(status) == kWrongUsage ? kWrongUsage : kFailed;
}

} // namespace attnrt::tool
