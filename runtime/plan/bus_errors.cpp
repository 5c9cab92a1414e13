#include "runtime/plan/bus_errors.h"

#include "runtime/support/signals.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <utility>

namespace attnrt {

/// The handler walks these without a lock, so they are reused and never freed.
struct BusErrorGuard::Region {
  std::atomic<uintptr_t> begin = 0;
  std::atomic<uintptr_t> end = 0; // 0 while it is free
  std::atomic<bool> tripped = false;
  Region *next = nullptr;
};

namespace {

using Region = BusErrorGuard::Region;
using Action = struct sigaction;

/// A host's handler may pass signals on to the one of ours that it replaced. Putting that same one
/// in front again would make a loop, so each handler that we replace gets another.
constexpr size_t kHandlers = 16;

std::atomic<Region *> regions = nullptr;
std::mutex mutex; // guards the rest, and changes to the regions
std::array<Action, kHandlers> replaced;
size_t handlersUsed = 0;
int guards = 0;

bool absorb(uintptr_t address) {
  for (Region *region = regions; region != nullptr; region = region->next) {
    const uintptr_t end = region->end;
    const uintptr_t begin = region->begin;
    if (address < begin || address >= end || region->end != end)
      continue;
    region->tripped = true;
    const int savedErrno = errno;
    // Directly, since a library's wrapper need not be safe in a handler.
    const long mapped = syscall(SYS_mmap, begin, end - begin, long{PROT_READ},
                                long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED}, -1L, 0L);
    errno = savedErrno;
    return mapped != -1;
  }
  return false;
}

/// Does what the system would have done with `action` installed.
void passOn(const Action &action, siginfo_t *info, void *context) {
  if (action.sa_handler == SIG_IGN && info->si_code <= 0) // only a fault cannot be ignored
    return;
  const bool isFatal = action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN;
  if (isFatal || (action.sa_flags & SA_RESETHAND) != 0)
    static_cast<void>(std::signal(SIGBUS, SIG_DFL));
  if (isFatal)
    static_cast<void>(std::raise(SIGBUS));
  else if ((action.sa_flags & SA_SIGINFO) != 0)
    action.sa_sigaction(SIGBUS, info, context);
  else
    action.sa_handler(SIGBUS);
}

template <size_t Index>
void handle(int, siginfo_t *info, void *context) {
  if (info->si_code <= 0 || !absorb(reinterpret_cast<uintptr_t>(info->si_addr)))
    passOn(replaced[Index], info, context);
}

constexpr auto kHandler = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array{&handle<Index>...};
}(std::make_index_sequence<kHandlers>());

/// kHandlers if it is none of ours.
size_t indexOf(const Action &action) {
  return std::ranges::find(kHandler, action.sa_sigaction) - kHandler.begin();
}

Action installedAction() {
  Action action = {};
  sigaction(SIGBUS, nullptr, &action);
  return action;
}

void putHandlerInFront() {
  Action action = installedAction();
  if (indexOf(action) < kHandlers)
    return;
  size_t index = 0;
  while (index < handlersUsed && (replaced[index].sa_handler != action.sa_handler ||
                                  replaced[index].sa_flags != action.sa_flags))
    ++index;
  if (index == kHandlers)
    return;
  if (index == handlersUsed)
    replaced[handlersUsed++] = action;
  action.sa_sigaction = kHandler[index];
  action.sa_flags = (action.sa_flags & (SA_NODEFER | SA_RESTART)) | SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, nullptr);
}

} // namespace

BusErrorGuard::BusErrorGuard(std::span<const std::byte> mapping) {
  const std::lock_guard lock(mutex);
  region_ = regions;
  while (region_ != nullptr && region_->end != 0)
    region_ = region_->next;
  if (region_ == nullptr)
    regions = region_ = new Region{.next = regions};
  region_->tripped = false;
  region_->begin = reinterpret_cast<uintptr_t>(mapping.data());
  region_->end = region_->begin + mapping.size();
  ++guards;
  putHandlerInFront();
}

BusErrorGuard::~BusErrorGuard() {
  const std::lock_guard lock(mutex);
  region_->end = 0;
  if (const size_t index = indexOf(installedAction()); --guards == 0 && index < kHandlers)
    sigaction(SIGBUS, &replaced[index], nullptr);
}

bool BusErrorGuard::tripped() const { return region_->tripped; }

GuardedReading::GuardedReading() : wasBlocked_(setBlocked(SIGBUS, false)) {
  const std::lock_guard lock(mutex);
  if (guards > 0)
    putHandlerInFront();
}

GuardedReading::~GuardedReading() {
  if (wasBlocked_)
    setBlocked(SIGBUS, true);
}

} // namespace attnrt
