#pragma once

#include "runtime/support/descriptor.h"

#include <filesystem>

namespace attnrt {

/// A fresh name in a folder, whose file is removed when this object or the process ends.
///
/// No handler can follow SIGKILL, so a child process waits for this one's end and removes the file.
class TemporaryName {
public:
  explicit TemporaryName(const std::filesystem::path &folder);
  TemporaryName(const TemporaryName &) = delete;
  TemporaryName &operator=(const TemporaryName &) = delete;
  ~TemporaryName();

  const char *path() const { return path_.c_str(); }

private:
  std::filesystem::path path_;
  /// The pipe whose closing the child waits for.
  Descriptor lifeline_;
  /// Negative if the system had no process to spare.
  pid_t child_ = -1;
};

} // namespace attnrt
