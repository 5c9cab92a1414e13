#include "compiler/driver/hub_cache.h"

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/json_field.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <optional>
#include <set>

namespace attnc {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::JsonField;
using attnrt::Result;

namespace {

constexpr int64_t kMaxReferenceBytes = 1024;
constexpr size_t kShortestCommit = 7;

std::optional<std::string> environment(const char *name) {
  const char *value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

fs::path cacheFolder() {
  const std::string home = environment("HOME").value_or("");
  constexpr std::pair<const char *, const char *> kPlaces[] = {
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "/hub"},
      {"XDG_CACHE_HOME", "/huggingface/hub"}};
  for (const auto &[variable, below] : kPlaces)
    if (const std::optional<std::string> folder = environment(variable))
      return (folder->starts_with("~/") ? home + folder->substr(1) : *folder) + below;
  return home + "/.cache/huggingface/hub";
}

fs::path repositoryOf(std::string name) {
  if (const size_t slash = name.find('/'); slash != std::string::npos)
    name.replace(slash, 1, "--");
  return cacheFolder() / ("models--" + name);
}

/// Such a text stays inside the cache when it is a path, and is one word in a shell.
bool isPlain(std::string_view text) {
  const auto isAllowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return !text.empty() && std::isalnum(static_cast<unsigned char>(text.front())) != 0 &&
         std::ranges::all_of(text, isAllowed) && text.find("..") == std::string_view::npos;
}

/// Follows links: the snapshot's files are links to blobs, which may have been deleted.
bool isPresent(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::optional<fs::path> resolve(const fs::path &repository, const std::string &revision) {
  const fs::path snapshots = repository / "snapshots";
  if (const Result<std::string> commit =
          attnrt::readTextFile(repository / "refs" / revision, kMaxReferenceBytes)) {
    const std::string name = commit->substr(0, commit->find_first_of(" \r\n"));
    return isPlain(name) && isPresent(snapshots / name) ? std::optional(snapshots / name)
                                                        : std::nullopt;
  }
  std::vector<fs::path> matches = listFolder(snapshots);
  std::erase_if(matches, [&](const fs::path &snapshot) {
    return revision.size() < kShortestCommit || !snapshot.filename().string().starts_with(revision);
  });
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

bool hasFileWith(const fs::path &folder, std::string_view extension) {
  return std::ranges::any_of(listFolder(folder),
                             [&](const fs::path &file) { return file.extension() == extension; });
}

/// A file that compiling needs and the download has not brought.
std::optional<std::string> findMissingFile(const fs::path &snapshot, bool needsWeights) {
  for (const fs::path &file : listFolder(snapshot))
    if (!isPresent(file) && (needsWeights || file.extension() == ".json"))
      return file.filename().string();
  if (isPresent(snapshot / kAdapterConfigFile)) // No download would mend that.
    return {};
  if (!isPresent(snapshot / "config.json"))
    return "config.json";
  if (!needsWeights || isPresent(snapshot / "model.safetensors"))
    return {};
  const Result<JsonField> index = JsonField::read(snapshot / "model.safetensors.index.json");
  if (!index) // The checkpoint's reader explains a broken index, and weights of other formats.
    return hasFileWith(snapshot, ".bin") || isPresent(snapshot / "model.safetensors.index.json")
               ? std::nullopt
               : std::optional<std::string>("the safetensors weights");
  const JsonField map = (*index)["weight_map"];
  std::set<std::string> seen;
  for (const std::string &tensor : map.keys())
    if (std::string shard = map[tensor].text("");
        seen.insert(shard).second && !isPresent(snapshot / shard))
      return shard;
  return {};
}

/// For a revision that is absent: how to use one that is there.
std::string offerOthers(const fs::path &repository) {
  std::vector<fs::path> snapshots = listFolder(repository / "snapshots");
  if (snapshots.empty())
    return "";
  return fmt::format(" (--revision {} names one that is)",
                     std::ranges::min(snapshots).filename().string());
}

} // namespace

bool isHubName(const std::string &text) {
  if (!isPlain(text) || text.ends_with('/') || std::ranges::count(text, '/') > 1)
    return false;
  if (isPresent(repositoryOf(text)))
    return true;
  const fs::path extension = fs::path(text).extension();
  return text.find('/') != std::string::npos && extension != ".json" && extension != ".mlir" &&
         extension != ".safetensors";
}

Result<fs::path> findSnapshot(const HubModel &model, bool needsWeights, const Warn &warn) {
  const std::string revision = model.revision.empty() ? "main" : model.revision;
  if (!isPlain(revision))
    return fail("--revision is {}; expected a branch, a tag or a commit", attnrt::quote(revision));
  const std::string download = fmt::format("hf download {}{}", model.name,
                                           model.revision.empty() ? "" : " --revision " + revision);
  const fs::path repository = repositoryOf(model.name);
  if (!isPresent(repository))
    return fail("{}: no such file or folder, and no such model in the Hugging Face cache at {}; to "
                "put it there, run: {}",
                model.name, cacheFolder().string(), download);
  const std::optional<fs::path> snapshot = resolve(repository, revision);
  if (!snapshot)
    return fail("{}: the revision {} is not in {}{}; to put it there, run: {}", model.name,
                revision, repository.string(), offerOthers(repository), download);
  if (const std::optional<std::string> missing = findMissingFile(*snapshot, needsWeights))
    return fail("{}: the download in {} lacks {}; to complete it, run: {}", model.name,
                snapshot->string(), *missing, download);
  if (hasFileWith(repository / "blobs", ".incomplete"))
    warn(fmt::format("{}: a download is unfinished, so a file such as the chat template may be "
                     "missing; to complete it, run: {}",
                     model.name, download));
  return *snapshot;
}

} // namespace attnc
