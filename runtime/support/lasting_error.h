#pragma once

#include "attnrt/result.h"

#include <atomic>
#include <mutex>

namespace attnrt {

/// Keeps the first error that it is given. Any thread may use it.
class LastingError {
public:
  void set(Error error) {
    std::call_once(once_, [&] {
      error_ = std::move(error);
      isSet_.store(true, std::memory_order_release);
    });
  }

  Status status() const { return isSet_.load(std::memory_order_acquire) ? error_ : Status(); }

private:
  std::once_flag once_;
  Error error_;
  std::atomic<bool> isSet_ = false;
};

} // namespace attnrt
