#include "compiler/hub/cache.h"

#include "compiler/hub/settings.h"
#include "compiler/support/paths.h"
#include "runtime/locate/locate.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/output_file.h"

#include <algorithm>

namespace attnc::hub {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr int64_t kMaxReferenceBytes = 1024;
constexpr size_t kShortestCommit = 7;

bool abbreviates(const std::string &revision, const std::string &commit) {
  return revision.size() >= kShortestCommit && commit.starts_with(revision);
}

Status writeFile(const fs::path &path, std::string_view text, attnrt::OutputFile::Sync sync) {
  ATTN_TRY(createFolders(path.parent_path()));
  ATTN_ASSIGN(attnrt::OutputFile file, attnrt::OutputFile::create(path, "HF_HUB_CACHE", sync));
  ATTN_TRY(file.append(std::as_bytes(std::span(text))));
  return file.commit();
}

} // namespace

bool staysInside(const std::string &file) {
  const fs::path path = file;
  return path.has_filename() && path.is_relative() &&
         std::ranges::none_of(path,
                              [](const fs::path &part) { return part == ".." || part == "."; }) &&
         std::ranges::none_of(file, [](unsigned char c) { return c < ' ' || c == '\\'; });
}

Status createFolders(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    return fail("{}: cannot create the folder: {}; name another place in HF_HUB_CACHE",
                folder.string(), error.message());
  return {};
}

CachedModel::CachedModel(std::string name) {
  if (const size_t slash = name.find('/'); slash != std::string::npos)
    name.replace(slash, 1, "--");
  folder_ = cacheFolder() / ("models--" + name);
}

fs::path CachedModel::snapshot(const std::string &commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path CachedModel::blob(const std::string &hash) const { return folder_ / "blobs" / hash; }

fs::path CachedModel::lock(const std::string &hash) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock");
}

std::optional<std::string> CachedModel::resolve(const std::string &revision) const {
  if (const Result<std::string> text =
          attnrt::readTextFile(folder_ / "refs" / revision, kMaxReferenceBytes)) {
    const std::string commit = text->substr(0, text->find_first_of(" \r\n"));
    return attnrt::isPlainName(commit) && isPresent(snapshot(commit)) ? std::optional(commit)
                                                                      : std::nullopt;
  }
  std::vector<fs::path> matches = listFolder(folder_ / "snapshots");
  std::erase_if(matches,
                [&](const fs::path &match) { return !abbreviates(revision, match.filename()); });
  return matches.size() == 1 ? std::optional(matches.front().filename().string()) : std::nullopt;
}

Status CachedModel::remember(const std::string &revision, const std::string &commit) const {
  if (abbreviates(revision, commit) || resolve(revision) == commit)
    return {};
  return writeFile(folder_ / "refs" / revision, commit, attnrt::OutputFile::Sync::Yes);
}

bool CachedModel::isKnownAbsent(const std::string &commit, const std::string &file) const {
  return isPresent(folder_ / ".no_exist" / commit / file);
}

void CachedModel::markAbsent(const std::string &commit, const std::string &file) const {
  if (!isKnownAbsent(commit, file))
    std::ignore =
        writeFile(folder_ / ".no_exist" / commit / file, "", attnrt::OutputFile::Sync::No);
}

Status CachedModel::link(const std::string &commit, const std::string &file,
                         const std::string &hash) const {
  const fs::path path = snapshot(commit) / file;
  if (isPresent(path))
    return {};
  ATTN_TRY(createFolders(path.parent_path()));
  std::error_code error;
  fs::remove(path, error); // a link to a blob that is gone
  fs::create_symlink(blob(hash).lexically_relative(path.parent_path()), path, error);
  if (error)
    return fail("{}: cannot create the link: {}; name another place in HF_HUB_CACHE", path.string(),
                error.message());
  return {};
}

} // namespace attnc::hub
