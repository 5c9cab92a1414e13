#pragma once

#include "runtime/support/json_field.h"

#include <filesystem>
#include <functional>
#include <string>

namespace attnc::hub {

/// Whether a path that does not exist should be taken for a model's name, such as Qwen/Qwen3-0.6B.
bool isModelName(const std::string &text);

struct Request {
  std::string name;
  /// A branch, a tag, or a commit's first digits.
  std::string revision = "main";
  /// Whether to ask the hub for the revision's latest commit, though the cache has one.
  bool update = false;
  bool withWeights = true;
  /// They may name further files.
  std::vector<attnrt::Override> overrides;
  /// Given the folder when it has all but the weights, so that a model which cannot be compiled is
  /// refused before the long part of its download.
  std::function<attnrt::Status(const std::filesystem::path &)> vet;
};

/// The code of the error for a model that is not here, and of which the hub told nothing.
inline constexpr std::string_view kNotFound = "not_found";

attnrt::Status checkRevision(const std::string &revision);

/// The folder of the model's files in Hugging Face's cache. The network is used only if some that
/// compiling needs may be missing there.
attnrt::Result<std::filesystem::path> obtainSnapshot(const Request &request);

} // namespace attnc::hub
