#pragma once

#include <csignal>

namespace attnrt {

/// Blocks or unblocks a signal on this thread, and says whether it was blocked.
inline bool setBlocked(int signal, bool blocked) {
  sigset_t only;
  sigset_t before;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &only, &before);
  return sigismember(&before, signal) == 1;
}

} // namespace attnrt
