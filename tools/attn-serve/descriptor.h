#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace attnrt::serve {

/// Owns a file descriptor.
class Descriptor {
public:
  /// Throws if `number` is the result of a call that failed.
  explicit Descriptor(int number) : number_(number) {
    if (number < 0)
      throw std::system_error(errno, std::generic_category(), "cannot open a descriptor");
  }
  Descriptor(Descriptor &&other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0)
      close(number_);
  }

  int number() const { return number_; }

private:
  int number_;
};

/// A flag that one thread raises, and that others can poll along with their sockets.
class Event : public Descriptor {
public:
  Event() : Descriptor(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {}

  void raise() const { eventfd_write(number(), 1); }
  bool isRaised() const {
    pollfd watched = {number(), POLLIN};
    return poll(&watched, 1, 0) > 0;
  }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(number(), &count);
  }
};

} // namespace attnrt::serve
