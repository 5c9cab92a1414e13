#pragma once

#include "runtime/format/container.h"
#include "runtime/support/arithmetic.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace attnrt {

/// A weight's checksums, one for each of its pieces, and which pieces have been seen to match. A
/// weight with a single checksum, as all have in format 1, is one piece of any length. Any threads
/// may use it.
class WeightSeal {
public:
  WeightSeal(std::string_view name, std::span<const std::byte> data,
             std::vector<uint64_t> checksums)
      : name_(name), data_(data), checksums_(std::move(checksums)), passed_(checksums_.size()),
        unpassed_(pieces()) {}

  std::string_view name() const { return name_; }
  std::span<const std::byte> data() const { return data_; }

  int64_t pieces() const { return std::ssize(checksums_); }
  int64_t pieceBytes() const { return pieces() > 1 ? format::kPieceBytes : std::ssize(data_); }
  std::span<const std::byte> piece(int64_t index) const {
    const std::span<const std::byte> rest = data_.subspan(index * pieceBytes());
    return rest.first(lesser(std::ssize(rest), pieceBytes()));
  }

  bool passed(int64_t index) const { return passed_[index]; }
  bool allPassed() const { return unpassed_ == 0; }

  /// Whether `found` is that piece's checksum. If so, it has passed.
  bool accept(int64_t index, uint64_t found) const {
    if (found != checksums_[index])
      return false;
    if (!passed_[index].exchange(true))
      --unpassed_;
    return true;
  }

private:
  std::string_view name_;
  std::span<const std::byte> data_;
  std::vector<uint64_t> checksums_;
  mutable std::vector<std::atomic<bool>> passed_;
  mutable std::atomic<int64_t> unpassed_;
};

} // namespace attnrt
