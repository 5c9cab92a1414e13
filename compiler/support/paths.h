#pragma once

#include <filesystem>
#include <vector>

namespace attnc {

/// Whether a folder has this entry. A dangling link counts, so that reading it gives an error
/// rather than the defaults for an absent file.
inline bool isListed(const std::filesystem::path &path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

/// Whether there is something to read: links are followed.
inline bool isPresent(const std::filesystem::path &path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// Empty if the folder cannot be read.
inline std::vector<std::filesystem::path> listFolder(const std::filesystem::path &folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

} // namespace attnc
