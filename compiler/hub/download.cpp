#include "compiler/hub/download.h"

#include "compiler/hub/blob.h"
#include "compiler/support/console.h"
#include "compiler/support/file_lock.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

namespace attnc::hub {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Status;

namespace {

constexpr size_t kMaxFiles = 4096;
/// Of a config, a template or a tokenizer, all of whose readers refuse less.
constexpr int64_t kMaxTextBytes = 1'000'000'000;

/// -1 if there is no such file.
int64_t sizeOf(const fs::path &path) {
  std::error_code ignored;
  return static_cast<int64_t>(fs::file_size(path, ignored));
}

} // namespace

attnrt::Result<Download> Download::start(const std::string &name, const std::string &revision,
                                         const CachedModel &cached) {
  if (isOffline())
    return fail("HF_HUB_OFFLINE forbids a download; unset it");
  ATTN_ASSIGN(Http http, Http::open());
  Api api(std::move(http), name);
  ATTN_ASSIGN(Listing listing, api.list(revision));
  return Download(std::move(api), std::move(listing), cached);
}

Status Download::checkEntry(const std::string &name, const RemoteFile &file) const {
  if (!staysInside(name))
    return fail("it has a file named {}, which could lead outside the cache", attnrt::quote(name));
  // The hub hides the hashes of a gated model from those who may not read it.
  if (!isHash(file.hash, kSha1Digits) && !isHash(file.hash, kSha256Digits))
    return fail("{} lists {} with the hash {}; expected 40 or 64 digits. If the model is gated, "
                "accept its terms and set HF_TOKEN",
                api_.host(), name, attnrt::quote(file.hash));
  if (!name.ends_with(".safetensors") && !name.ends_with(".gguf") && file.bytes > kMaxTextBytes)
    return fail("{} has {}, and the limit is {}", name, formatBytes(file.bytes),
                formatBytes(kMaxTextBytes));
  return {};
}

Status Download::checkRoom(const std::vector<std::string> &names) const {
  int64_t needed = 0;
  for (const std::string &name : names) {
    const RemoteFile &file = listing_.files.at(name);
    const fs::path blob = cached_.blob(file.hash);
    needed += file.bytes - std::max({sizeOf(blob), sizeOf(partialOf(blob)), int64_t{0}});
  }
  const fs::path blobs = cached_.blob("");
  ATTN_TRY(createFolders(blobs));
  std::error_code error;
  const fs::space_info disk = fs::space(blobs, error);
  if (!error && disk.capacity > 0 && std::cmp_greater(needed, disk.available))
    return fail("no space left: it needs {} and the disk of {} has {}; make room, or name another "
                "place in HF_HUB_CACHE",
                formatBytes(needed), cacheFolder().string(), formatBytes(disk.available));
  return {};
}

Status Download::bringFile(const std::string &name, const std::function<void(int64_t)> &progress) {
  const RemoteFile &file = listing_.files.at(name);
  const fs::path blob = cached_.blob(file.hash);
  ATTN_ASSIGN(const attnrt::Descriptor lock,
              lockFile(cached_.lock(file.hash), "downloading " + name));
  if (sizeOf(blob) != file.bytes) {
    const auto fetch = [&](Body &body) { return api_.fetch(listing_.commit, name, body); };
    const int64_t kept = std::clamp<int64_t>(sizeOf(partialOf(blob)), 0, file.bytes);
    if (const Status done = downloadBlob(blob, file, fetch, progress); !done)
      return fail("{}: {}{}", name, done.error().message,
                  isPresent(partialOf(blob)) ? ". The next run goes on from there" : "");
    receivedBytes_ += file.bytes - kept;
  }
  return cached_.link(listing_.commit, name, file.hash);
}

Status Download::bring(const std::set<std::string> &files) {
  if (files.size() > kMaxFiles)
    return fail("it needs {} files, and the limit is {}", files.size(), kMaxFiles);
  std::vector<std::string> due;
  int64_t total = 0;
  for (const std::string &name : files) {
    const auto listed = listing_.files.find(name);
    if (listed == listing_.files.end())
      continue;
    ATTN_TRY(checkEntry(name, listed->second));
    if (!isPresent(cached_.snapshot(listing_.commit) / name)) {
      due.push_back(name);
      total += listed->second.bytes;
    }
  }
  ATTN_TRY(checkRoom(due));
  ATTN_TRY(createFolders(cached_.snapshot(listing_.commit)));
  for (const std::string &name : files)
    if (!listing_.files.contains(name) && staysInside(name))
      cached_.markAbsent(listing_.commit, name);

  ProgressBar bar("downloading");
  int64_t done = 0;
  for (const std::string &name : due) {
    ATTN_TRY(bringFile(name, [&](int64_t bytes) { bar.update(done + bytes, total); }));
    done += listing_.files.at(name).bytes;
  }
  return {};
}

} // namespace attnc::hub
