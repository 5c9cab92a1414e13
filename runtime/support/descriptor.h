#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace attnrt {

/// Owns a file descriptor; a negative one is none.
class Descriptor {
public:
  Descriptor() = default;
  explicit Descriptor(int descriptor) : descriptor_(descriptor) {}
  Descriptor(Descriptor &&other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Descriptor() {
    if (*this)
      close(descriptor_);
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int operator*() const { return descriptor_; }

private:
  int descriptor_ = -1;
};

/// Why the last system call failed.
inline std::string systemError() { return std::generic_category().message(errno); }

} // namespace attnrt
