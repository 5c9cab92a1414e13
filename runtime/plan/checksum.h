#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace attnrt {

/// XXH3-64, on the widest vectors that the processor has.
uint64_t checksum(std::span<const std::byte> bytes);

/// The same in two stages, so that threads can share one checksum. XXH3 reduces each block of its
/// input to a sum that depends on nothing else, and only the mixing of those sums is sequential.
class StagedChecksum {
public:
  static constexpr int64_t kBlockBytes = 1024;
  using Sum = std::array<uint64_t, 8>;

  /// For more than one block of bytes.
  explicit StagedChecksum(std::span<const std::byte> bytes);

  /// How many have a sum. The last bytes are left to finish().
  int64_t blocks() const { return (std::ssize(bytes_) - 1) / kBlockBytes; }

  /// Gives the sums of the blocks from `first` on. Any threads may call it, in any order.
  void sum(int64_t first, std::span<Sum> sums) const;

  /// The blocks whose sums have been mixed, which must be done in order.
  int64_t mixed() const { return mixed_; }
  void mix(std::span<const Sum> sums);
  /// Both stages for the next blocks, in one loop that hides the mixing's latency.
  void sumAndMix(int64_t count);

  /// Once all are mixed.
  uint64_t finish() const;

private:
  std::span<const std::byte> bytes_;
  Sum state_;
  int64_t mixed_ = 0;
};

} // namespace attnrt
