#include "runtime/support/temporary_name.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <random>

namespace attnrt {

TemporaryName::TemporaryName(const std::filesystem::path &folder)
    : path_(folder / fmt::format(".attnc-{}-{:08x}.tmp", getpid(), std::random_device()())) {
  std::array<int, 2> ends;
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return;
  const Descriptor watched(ends[0]);
  lifeline_ = Descriptor(ends[1]);

  // The child must outlast a signal to all processes of this name, or of this group.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  child_ = fork();
  if (child_ == 0) {
    close(*lifeline_);
    if (char byte = 0; read(*watched, &byte, 1) == 0)
      unlink(path());
    _exit(0);
  }
  if (child_ > 0)
    setpgid(child_, child_);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

TemporaryName::~TemporaryName() {
  unlink(path());
  if (child_ > 0) {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }
}

} // namespace attnrt
