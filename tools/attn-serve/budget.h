#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

namespace attnrt::serve {

/// Bytes that threads borrow and give back, waiting while too few are left.
class Budget {
  struct GiveBack {
    int64_t bytes;
    void operator()(Budget *budget) const {
      const std::lock_guard lock(budget->mutex_);
      budget->left_ += bytes;
      budget->returned_.notify_all();
    }
  };

public:
  using Lease = std::unique_ptr<Budget, GiveBack>;

  explicit Budget(int64_t bytes) : left_(bytes) {}

  /// Null if the deadline comes first.
  Lease take(int64_t bytes, std::chrono::steady_clock::time_point deadline =
                                std::chrono::steady_clock::time_point::max()) {
    std::unique_lock lock(mutex_);
    if (!returned_.wait_until(lock, deadline, [&] { return left_ >= bytes; }))
      return {nullptr, {0}};
    left_ -= bytes;
    return {this, {bytes}};
  }

private:
  std::mutex mutex_;
  std::condition_variable returned_;
  int64_t left_;
};

} // namespace attnrt::serve
