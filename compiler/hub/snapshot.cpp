#include "compiler/hub/snapshot.h"

#include "compiler/checkpoint/file_list.h"
#include "compiler/hub/download.h"
#include "compiler/support/console.h"
#include "compiler/support/paths.h"
#include "compiler/vocabulary/vocabulary.h"
#include "runtime/locate/locate.h"
#include "runtime/support/errors.h"
#include "runtime/support/stopwatch.h"
#include "runtime/support/utf8.h"

#include <algorithm>

namespace attnc::hub {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Result;
using attnrt::Status;

namespace {

bool hasFileWith(const fs::path &folder, std::string_view extension) {
  return std::ranges::any_of(listFolder(folder),
                             [&](const fs::path &file) { return file.extension() == extension; });
}

bool isShard(const std::string &file) { return file != kWeightsFile && file != kShardIndexFile; }

class Snapshots {
public:
  explicit Snapshots(const Request &request) : request_(request), cached_(request.name) {}

  Result<fs::path> obtain() const {
    const std::optional<std::string> commit = cached_.resolve(request_.revision);
    const std::optional<std::string> lack = commit ? findLack(*commit) : describeAbsence();
    const bool usable = !lack && !request_.update;
    if (usable && (isSettled(*commit) || access(cached_.folder().c_str(), W_OK) != 0))
      return cached_.snapshot(*commit);

    // A snapshot that serves is completed, not replaced by a newer one.
    Result<Download> download =
        Download::start(request_.name, usable ? *commit : request_.revision, cached_);
    if (download)
      return finish(*download);
    if (usable) {
      if (!isOffline() || hasFileWith(cached_.blob(""), ".incomplete"))
        report("warning", fmt::format("{}: its download may be unfinished, so a file such as the "
                                      "chat template may be missing, and {}",
                                      request_.name, download.error().message));
      return cached_.snapshot(*commit);
    }
    attnrt::Error error = fail("{}: {}, and {}", request_.name,
                               lack.value_or("--update needs the hub"), download.error().message);
    error.code = commit ? "" : kNotFound;
    return error;
  }

private:
  std::set<std::string> descriptionFiles(const fs::path &folder) const {
    return listDescriptionFiles(folder, folder / kConfigFile, request_.overrides);
  }

  std::string describeAbsence() const {
    const std::vector<fs::path> others = listFolder(cached_.snapshot(""));
    if (others.empty())
      return fmt::format("no such file or folder, no such model in the Hugging Face cache at {}",
                         cacheFolder().string());
    return fmt::format("the revision {} is not in {} (--revision {} names one that is)",
                       request_.revision, cached_.folder().string(),
                       std::ranges::min(others).filename().string());
  }

  /// A file without which nothing can be compiled.
  std::optional<std::string> findMissingFile(const fs::path &folder) const {
    const bool adapts = isAdapterFolder(folder);
    for (const std::string &file : descriptionFiles(folder))
      if (!isPresent(folder / file) &&
          (file == (adapts ? kAdapterWeightsFile : kConfigFile) || isListed(folder / file)))
        return file;
    if (!request_.withWeights || adapts || isPresent(folder / kWeightsFile))
      return {};
    if (!isPresent(folder / kShardIndexFile))
      return "the safetensors weights";
    for (const std::string &file : listWeightFiles(folder))
      if (isShard(file) && !isPresent(folder / file))
        return file;
    return {};
  }

  std::optional<std::string> findLack(const std::string &commit) const {
    const fs::path folder = cached_.snapshot(commit);
    const std::optional<std::string> file = findMissingFile(folder);
    return file ? fmt::format("the download in {} lacks {}", folder.string(), *file) : file;
  }

  /// Whether the optional files that are absent are so on the hub too. transformers, for one,
  /// downloads a model without its tokenizer, and an embedding model without what makes it one.
  bool isSettled(const std::string &commit) const {
    const fs::path folder = cached_.snapshot(commit);
    const auto has = [&](const char *file) { return isPresent(folder / file); };
    // A download of the whole repository marks nothing absent. These are among its first and last.
    if ((has(".gitattributes") || has("README.md")) &&
        (has("tokenizer.json") || std::ranges::any_of(kVocabularyFiles, has)) &&
        has("tokenizer_config.json"))
      return true;
    return std::ranges::all_of(descriptionFiles(folder), [&](const std::string &file) {
      return !staysInside(file) || has(file.c_str()) || cached_.isKnownAbsent(commit, file);
    });
  }

  /// What the list of files shows to be no checkpoint costs no download.
  Status checkListing(const Listing &listing) const {
    const auto has = [&](std::string_view file) {
      return listing.files.contains(std::string(file));
    };
    if (has(kAdapterConfigFile))
      return has(kAdapterWeightsFile)
                 ? Status()
                 : fail("it is an adapter, but has no {}", kAdapterWeightsFile);
    const bool hasGguf = std::ranges::any_of(
        listing.files, [](const auto &entry) { return entry.first.ends_with(".gguf"); });
    const char *advice = hasGguf ? "; choose one of its GGUF files by adding a type, as in :Q4_K_M"
                                 : "; expected a checkpoint as transformers saves it";
    if (!has(kConfigFile))
      return fail("it has no {}{}", kConfigFile, advice);
    if (request_.withWeights && !has(kWeightsFile) && !has(kShardIndexFile))
      return fail("it has neither {} nor {}{}", kWeightsFile, kShardIndexFile, advice);
    return {};
  }

  Status bringWeights(Download &download, const fs::path &folder) const {
    const auto &listed = download.listing().files;
    ATTN_TRY(download.bring({listed.contains(kWeightsFile) ? kWeightsFile : kShardIndexFile}));
    const std::set<std::string> files = listWeightFiles(folder);
    for (const std::string &file : files)
      if (isShard(file) && !listed.contains(file))
        return fail("its {} names the shard {}, which it does not have", kShardIndexFile,
                    attnrt::quote(file));
    return download.bring(files);
  }

  Result<fs::path> finish(Download &download) const {
    const attnrt::Stopwatch time;
    const std::string &commit = download.listing().commit;
    fs::path folder = cached_.snapshot(commit);
    const auto named = [&](const Status &status) {
      return status ? status : fail("{}: {}", request_.name, status.error().message);
    };
    ATTN_TRY(named(checkListing(download.listing())));
    for (int round = 0; round < 2; ++round) // The first brings the files that name others.
      ATTN_TRY(named(download.bring(descriptionFiles(folder))));
    if (request_.withWeights && !isAdapterFolder(folder)) {
      if (request_.vet)
        ATTN_TRY(request_.vet(folder));
      if (findMissingFile(folder))
        report("note",
               fmt::format("downloading {} into {}", request_.name, cacheFolder().string()));
      ATTN_TRY(named(bringWeights(download, folder)));
    }
    // Last, so that a download which fails leaves the earlier commit in use.
    ATTN_TRY(cached_.remember(request_.revision, commit));
    if (download.receivedBytes() > 0)
      report("done",
             fmt::format("downloaded {} of {} in {:.1f} s", formatBytes(download.receivedBytes()),
                         request_.name, time.seconds()));
    return folder;
  }

  const Request &request_;
  const CachedModel cached_;
};

} // namespace

bool isModelName(const std::string &text) {
  if (!attnrt::isPlainName(text) || std::ranges::count(text, '/') > 1)
    return false;
  return isPresent(CachedModel(text).folder()) ||
         (attnrt::looksLikeModelName(text) && text.find('/') != std::string::npos);
}

Status checkRevision(const std::string &revision) {
  if (!attnrt::isPlainName(revision))
    return fail("--revision is {}; expected a branch, a tag or a commit", attnrt::quote(revision));
  return {};
}

Result<fs::path> obtainSnapshot(const Request &request) {
  ATTN_TRY(checkRevision(request.revision));
  return Snapshots(request).obtain();
}

} // namespace attnc::hub
