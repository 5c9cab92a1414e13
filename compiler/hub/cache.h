#pragma once

#include "attnrt/result.h"

#include <filesystem>
#include <optional>
#include <string>

namespace attnc::hub {

/// Whether a file of this name, from someone else, stays inside the folder that it is put in.
bool staysInside(const std::string &file);

/// One model's part of Hugging Face's cache, laid out as huggingface_hub does it:
///
///     models--org--name/blobs/HASH                 the contents
///                       snapshots/COMMIT/FILE      a link to a blob
///                       refs/REVISION              holds a commit
///                       .no_exist/COMMIT/FILE      marks a file that the commit does not have
///     .locks/models--org--name/HASH.lock
class CachedModel {
public:
  explicit CachedModel(std::string name);

  const std::filesystem::path &folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string &commit) const;
  std::filesystem::path blob(const std::string &hash) const;
  std::filesystem::path lock(const std::string &hash) const;

  /// The commit of a snapshot that is here, for a branch, a tag or a commit's first digits.
  std::optional<std::string> resolve(const std::string &revision) const;
  attnrt::Status remember(const std::string &revision, const std::string &commit) const;

  bool isKnownAbsent(const std::string &commit, const std::string &file) const;
  /// If it fails, the hub is asked again next time.
  void markAbsent(const std::string &commit, const std::string &file) const;

  attnrt::Status link(const std::string &commit, const std::string &file,
                      const std::string &hash) const;

private:
  std::filesystem::path folder_;
};

attnrt::Status createFolders(const std::filesystem::path &folder);

} // namespace attnc::hub
