#pragma once

#include "attnrt/result.h"

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

namespace attnrt::cpu {

/// Persistent threads that share numbered tasks with the caller.
///
/// Each thread starts with a contiguous share, which keeps its memory stream unbroken, and then
/// takes from the far end of others': the caller of all, and a worker of those that are a power of
/// two away, so that a launch does not cost the square of the threads. A job is over when its tasks
/// are, not when every thread has checked in, so a thread that has lost its core delays nothing but
/// the tasks in its hands.
class ThreadPool {
public:
  static Result<std::unique_ptr<ThreadPool>> create(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Calls body(task, thread) for every task below `count`, and waits for them.
  template <class Body>
  void run(int64_t count, const Body &body) {
    if (count <= 1 || count > INT32_MAX || threads() == 1) {
      for (int64_t task = 0; task < count; ++task)
        body(task, 0);
      return;
    }
    dispatch(count, &body, [](const void *context, int64_t task, int thread) {
      (*static_cast<const Body *>(context))(task, thread);
    });
  }

private:
  using Function = void (*)(const void *context, int64_t task, int thread);
  static constexpr size_t kCacheLine = 128; // with its prefetched neighbour

  /// Tasks not yet claimed: the first in the low half, one past the last in the high half.
  struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> bounds{0};
  };

  explicit ThreadPool(int threads) : shares_(threads) {}

  void dispatch(int64_t count, const void *context, Function function);
  void awaitTasks();
  void work(int thread);
  void serve(int thread);
  void announce();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;

  // Read only by a thread that has claimed a task, which keeps the job from ending.
  alignas(kCacheLine) const void *context_ = nullptr;
  Function function_ = nullptr;
  std::atomic<uint32_t> epoch_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};

  alignas(kCacheLine) std::atomic<int32_t> unfinished_{0};
  std::atomic<bool> callerSleeps_{false};
};

} // namespace attnrt::cpu
