#pragma once

#include "tools/attn-serve/event.h"

#include <sys/uio.h>

#include <array>
#include <chrono>
#include <span>
#include <string_view>

namespace attnrt::serve {

/// Reads and writes a connection within limits of time and memory.
class Socket {
public:
  using Clock = std::chrono::steady_clock;
  /// The most that can be received and not yet consumed.
  static constexpr size_t kBufferBytes = 32 << 10;

  /// `number` does not block, and stays the caller's.
  explicit Socket(int number);

  int number() const { return number_; }

  /// False if the client stays silent, or has nothing more to say once `draining` is raised.
  bool awaitRequest(const Event &draining);

  std::string_view unread() const { return unread_; }
  void consume(size_t bytes) { unread_.remove_prefix(bytes); }
  /// Adds to what is unread. False if the buffer is full, the time is up or the client has left.
  bool receive(Clock::time_point deadline);

  /// Returns how many bytes it sent: 0 only if the client has left, or takes nothing.
  size_t send(std::span<iovec> pieces) const;

  /// Discards input for a while. Closing on unread input would lose the client its response.
  void linger();

private:
  bool await(short event, Clock::time_point deadline) const;

  int number_;
  std::array<char, kBufferBytes> buffer_;
  std::string_view unread_;
};

} // namespace attnrt::serve
