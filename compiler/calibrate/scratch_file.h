#pragma once

#include "attnrt/result.h"

#include <filesystem>
#include <memory>
#include <span>

namespace attnc {

/// Bytes that are kept on the disk and not in memory, in a mapped file without a name.
class ScratchFile {
public:
  /// Sets the space aside in `folder`. `flag` is a literal: the one that chose the folder.
  static attnrt::Result<ScratchFile> create(const std::filesystem::path &folder, const char *flag,
                                            int64_t bytes);

  std::byte *data() const { return mapping_.get(); }
  /// Lets the system have the memory back. The bytes stay.
  void putAway() const;

private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte *data) const;
  };

  std::unique_ptr<std::byte, Unmap> mapping_;
};

} // namespace attnc
