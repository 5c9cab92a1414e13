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
  /// Takes the next sums, in order.
  void mix(std::span<const Sum> sums);
  /// Once all are mixed.
  uint64_t finish() const;

private:
  friend uint64_t checksum(std::span<const std::byte> bytes);

  std::span<const std::byte> bytes_;
  Sum state_;
};

} // namespace attnrt
