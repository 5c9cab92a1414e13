#pragma once

#include "attnrt/result.h"
#include "runtime/support/descriptor.h"
#include "runtime/support/temporary_name.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace attnrt {

/// A file that appears whole or not at all: until `commit`, an earlier file of its name is
/// untouched. A device or a pipe is written directly instead.
///
/// Where the file system allows, the new file has no name meanwhile, and elsewhere a temporary one.
/// Either way, a killed process leaves nothing behind.
class OutputFile {
public:
  /// Whether the file must outlast a loss of power once it has its name.
  enum class Sync : bool { No, Yes };

  /// `flag` is a literal: the one that names the file, for errors.
  static Result<OutputFile> create(const std::filesystem::path &path, const char *flag,
                                   Sync sync = Sync::Yes);

  /// Sets the space aside, so that a full disk is found before the work is done.
  Status reserve(int64_t bytes);
  /// With Sync, the disk starts on these bytes at once, which leaves little for `commit` to wait
  /// for.
  Status append(std::span<const std::byte> bytes);
  /// Replaces bytes that were appended.
  Status overwrite(int64_t offset, std::span<const std::byte> bytes);
  /// Gives the file its name.
  Status commit();

private:
  OutputFile(std::filesystem::path path, const char *flag, Sync sync);
  Error failure() const;
  std::filesystem::path folder() const;

  /// As the user wrote it.
  std::filesystem::path path_;
  const char *flag_;
  Sync sync_;
  /// With links followed; empty for a device or a pipe.
  std::filesystem::path target_;
  Descriptor descriptor_;
  std::unique_ptr<TemporaryName> temporary_;
  int64_t size_ = 0;
};

} // namespace attnrt
