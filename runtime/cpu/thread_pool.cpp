#include "runtime/cpu/thread_pool.h"

#include "runtime/support/errors.h"
#include "runtime/support/signals.h"

#include <chrono>
#include <system_error>

namespace attnrt::cpu {
namespace {

/// Longer than the pause between two decode steps, so that only an idle engine sleeps.
constexpr std::chrono::microseconds kSleepAfter{1000};
/// A few microseconds; after that an idle worker offers its core to whoever shares it.
constexpr int kSpins = 256;
/// The caller never yields, which on a shared core would cost it a time slice per launch. It waits
/// this long for the last tasks, then assumes that their thread has lost its core, and sleeps.
constexpr std::chrono::microseconds kCallerSleepsAfter{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

template <class Condition>
bool spinUntil(Condition condition) {
  for (int spin = 0; spin < kSpins; ++spin) {
    if (condition())
      return true;
    relax();
  }
  return false;
}

constexpr uint64_t kEndUnit = uint64_t{1} << 32;

struct Tasks {
  int32_t first = 0;
  int32_t count = 0;
};

/// The owner takes the first quarter of what is left, because each claim interrupts its stream of
/// loads. Another thread takes the last task.
Tasks claim(std::atomic<uint64_t> &bounds, bool isOwner) {
  uint64_t seen = bounds.load(std::memory_order_relaxed);
  while (seen % kEndUnit < seen / kEndUnit) {
    const auto first = static_cast<int32_t>(seen % kEndUnit);
    const auto end = static_cast<int32_t>(seen / kEndUnit);
    const int32_t count = 1 + (end - first) / 4;
    if (bounds.compare_exchange_weak(seen, isOwner ? seen + count : seen - kEndUnit,
                                     std::memory_order_acquire, std::memory_order_relaxed))
      return isOwner ? Tasks{first, count} : Tasks{end - 1, 1};
  }
  return {};
}

} // namespace

Result<std::unique_ptr<ThreadPool>> ThreadPool::create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(threads));
  try {
    for (int thread = 1; thread < threads; ++thread)
      pool->workers_.emplace_back(&ThreadPool::serve, pool.get(), thread);
  } catch (const std::system_error &error) {
    return fail("cannot start {} threads: {}; ask for fewer", threads, error.what());
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  announce();
  for (std::thread &worker : workers_)
    worker.join();
}

void ThreadPool::announce() {
  ++epoch_;
  if (sleepers_ > 0)
    epoch_.notify_all();
}

void ThreadPool::dispatch(int64_t count, const void *context, Function function) {
  context_ = context;
  function_ = function;
  unfinished_.store(static_cast<int32_t>(count), std::memory_order_relaxed);
  // Rounding up favours the caller, which starts first.
  const auto boundary = [&](int thread) {
    return static_cast<uint64_t>((count * thread + threads() - 1) / threads());
  };
  for (int thread = 0; thread < threads(); ++thread)
    shares_[thread].bounds.store(boundary(thread) + boundary(thread + 1) * kEndUnit,
                                 std::memory_order_release);
  announce();
  work(0);
  awaitTasks();
}

void ThreadPool::awaitTasks() {
  const auto finished = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  if (spinUntil(finished))
    return;
  const auto deadline = std::chrono::steady_clock::now() + kCallerSleepsAfter;
  while (std::chrono::steady_clock::now() < deadline)
    if (spinUntil(finished))
      return;
  callerSleeps_ = true;
  for (int32_t left = unfinished_; left != 0; left = unfinished_)
    unfinished_.wait(left);
  callerSleeps_ = false;
}

void ThreadPool::work(int thread) {
  int32_t finished = 0;
  for (int i = 0; i < threads(); i = thread == 0 || i == 0 ? i + 1 : 2 * i) {
    std::atomic<uint64_t> &bounds = shares_[(thread + i) % threads()].bounds;
    for (Tasks tasks = claim(bounds, i == 0); tasks.count > 0; tasks = claim(bounds, i == 0)) {
      for (int32_t task = 0; task < tasks.count; ++task)
        function_(context_, tasks.first + task, thread);
      finished += tasks.count;
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished && callerSleeps_)
    unfinished_.notify_one();
}

void ThreadPool::serve(int thread) {
  setBlocked(SIGBUS, false); // see GuardedReading
  uint32_t seen = 0;
  while (true) {
    const auto idleSince = std::chrono::steady_clock::now();
    while (!spinUntil([&] { return epoch_.load(std::memory_order_acquire) != seen; })) {
      if (std::chrono::steady_clock::now() - idleSince < kSleepAfter) {
        std::this_thread::yield();
        continue;
      }
      ++sleepers_;
      epoch_.wait(seen);
      --sleepers_;
    }
    seen = epoch_;
    if (stopping_)
      return;
    work(thread);
  }
}

} // namespace attnrt::cpu
