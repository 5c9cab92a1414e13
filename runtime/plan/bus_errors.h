#pragma once

#include <cstddef>
#include <span>

namespace attnrt {

/// Reading a mapped file past its end, after it has been truncated, raises SIGBUS, and so does a
/// disk's failure. Under this guard the whole mapping reads as zeros from then on instead.
///
/// While any guard lives, the process has a handler of SIGBUS. It passes every signal that is not
/// about a guarded mapping to the handler that it replaced.
class BusErrorGuard {
public:
  explicit BusErrorGuard(std::span<const std::byte> mapping);
  BusErrorGuard(const BusErrorGuard &) = delete;
  BusErrorGuard &operator=(const BusErrorGuard &) = delete;
  ~BusErrorGuard();

  /// Whether that has happened.
  bool tripped() const;

  struct Region;

private:
  Region *region_;
};

/// For the time that a thread reads guarded mappings. The host of a library may have blocked
/// SIGBUS, which would make it fatal, or installed a handler of its own, which goes behind ours.
class GuardedReading {
public:
  GuardedReading();
  GuardedReading(const GuardedReading &) = delete;
  GuardedReading &operator=(const GuardedReading &) = delete;
  ~GuardedReading();

private:
  bool wasBlocked_;
};

} // namespace attnrt
