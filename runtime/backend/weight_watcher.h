#pragma once

#include <cstddef>
#include <span>

namespace attnrt {

/// Hears of the parts of a launch's matrices while they are still in a processor's cache.
class WeightWatcher {
public:
  virtual ~WeightWatcher() = default;

  /// From the thread that has read them. A launch reports each byte at most once, and need not
  /// report any.
  virtual void justRead(std::span<const std::byte> bytes) = 0;
};

} // namespace attnrt
