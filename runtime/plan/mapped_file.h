#pragma once

#include "attnrt/result.h"
#include "runtime/plan/bus_errors.h"

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace attnrt {

/// A file mapped read-only from a 2 MiB boundary, so that the page cache's huge pages can back it.
/// At least 64 readable bytes follow it.
///
/// Others may write to the file or truncate it at any time. Reading it under a GuardedReading is
/// then still safe, and revision() tells afterwards whether to trust what was read.
class MappedFile {
public:
  MappedFile() = default;
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  /// Call once. The file is known by its size and its first `headBytes`. Errors here and below do
  /// not repeat the path.
  Status map(const std::string &path, size_t headBytes);

  /// Unmaps the file but for the pages of `part`. The rest then reads as zeros.
  Status keepOnly(std::span<const std::byte> part) const;

  std::span<const std::byte> bytes() const { return bytes_; }
  /// A copy of the first bytes, or of all if there are fewer.
  std::span<const std::byte> head() const { return head_; }
  /// Copies a part, without the mapping.
  Status read(int64_t offset, std::span<std::byte> out) const;

  /// Starts at 0 and grows whenever the file may have been written to. Fails, for good, once it is
  /// known to be another file. Any thread may ask.
  Result<int64_t> revision() const;

private:
  bool isRecognisable(const struct stat &now) const;

  int descriptor_ = -1;
  std::span<std::byte> reservation_;
  std::span<const std::byte> bytes_;
  std::vector<std::byte> head_;
  std::optional<BusErrorGuard> guard_;

  mutable std::mutex mutex_; // guards the rest
  mutable struct stat seen_ = {};
  mutable int64_t revision_ = 0;
  mutable bool changed_ = false;
};

} // namespace attnrt
