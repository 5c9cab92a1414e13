#pragma once

#include "runtime/support/descriptor.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <system_error>

namespace attnrt::serve {

/// A flag that one thread raises, and that others can poll along with their sockets.
class Event {
public:
  Event() : descriptor_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
    if (!descriptor_)
      throw std::system_error(errno, std::generic_category(), "cannot open a descriptor");
  }

  int number() const { return *descriptor_; }

  void raise() const { eventfd_write(number(), 1); }
  bool isRaised() const {
    pollfd watched = {number(), POLLIN};
    return poll(&watched, 1, 0) > 0;
  }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(number(), &count);
  }

private:
  Descriptor descriptor_;
};

} // namespace attnrt::serve
