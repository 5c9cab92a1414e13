#include "compiler/hub/gguf_file.h"

#include "compiler/gguf/container.h"
#include "compiler/hub/download.h"
#include "compiler/support/console.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace attnc::hub {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Result;

namespace {

constexpr size_t kMostFilesToName = 40;

std::string lowered(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

/// Whether it is a whole language model, or the first part of one.
bool startsAModel(const fs::path &file) {
  const std::string name = lowered(file.filename());
  return file.extension() == ".gguf" && gguf::listParts(file).front() == file &&
         name.find("mmproj") == std::string::npos && name.find("imatrix") == std::string::npos &&
         !name.starts_with("mtp-");
}

/// Q4_K_M is the tag of Model-Q4_K_M.gguf and of model.q4_k_m-00001-of-00002.gguf.
bool hasTag(const fs::path &file, const std::string &tag) {
  std::string stem = "." + lowered(file.stem());
  if (gguf::listParts(file).size() > 1)
    stem.resize(stem.size() - std::string_view("-00001-of-00002").size());
  return file == tag || stem.ends_with("-" + lowered(tag)) || stem.ends_with("." + lowered(tag));
}

Result<fs::path> choose(std::vector<std::string> files, const std::string &tag) {
  std::erase_if(files, [](const fs::path &file) { return !startsAModel(file); });
  if (files.empty())
    return fail("it has no GGUF file of a model; leave out ':{}'", tag);
  std::vector<std::string> matches = files;
  std::erase_if(matches, [&](const fs::path &file) { return !hasTag(file, tag); });
  if (matches.size() == 1)
    return fs::path(matches.front());
  std::vector<std::string> &choices = matches.empty() ? files : matches;
  choices.resize(std::min(choices.size(), kMostFilesToName));
  return fail("{} GGUF file is for {}; after the colon, name one of {}",
              matches.empty() ? "no" : "more than one", tag,
              printable(fmt::format("{}", fmt::join(choices, ", "))));
}

std::optional<fs::path> findCached(const fs::path &snapshot, const std::string &tag) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; !error && entry != end;
       entry.increment(error))
    files.push_back(entry->path().lexically_relative(snapshot));
  const Result<fs::path> file = choose(files, tag);
  if (file && std::ranges::all_of(gguf::listParts(snapshot / *file), isPresent))
    return snapshot / *file;
  return std::nullopt;
}

Result<fs::path> bring(Download &download, const CachedModel &cached, const Request &request,
                       const std::string &tag) {
  const Listing &listing = download.listing();
  std::vector<std::string> files;
  files.reserve(listing.files.size());
  for (const auto &[name, file] : listing.files)
    files.push_back(name);
  ATTN_ASSIGN(const fs::path first, choose(files, tag));
  std::set<std::string> parts;
  for (const fs::path &part : gguf::listParts(first)) {
    if (!listing.files.contains(part))
      return fail("it lacks the part {}", printable(part.string()));
    parts.insert(part);
  }
  fs::path path = cached.snapshot(listing.commit) / first;
  if (!isPresent(path))
    report("note", fmt::format("downloading {} of {} into {}", printable(first.string()),
                               request.name, cacheFolder().string()));
  ATTN_TRY(download.bring(parts));
  ATTN_TRY(cached.remember(request.revision, listing.commit));
  return path;
}

} // namespace

Result<fs::path> obtainGguf(const Request &request, const std::string &tag) {
  ATTN_TRY(checkRevision(request.revision));
  const CachedModel cached(request.name);
  // A further file comes from the commit of those that are here.
  const auto commit = request.update ? std::nullopt : cached.resolve(request.revision);
  if (const auto file = commit ? findCached(cached.snapshot(*commit), tag) : std::nullopt)
    return *file;
  Result<Download> download =
      Download::start(request.name, commit.value_or(request.revision), cached);
  if (!download)
    return attnrt::Error{.message = fmt::format("{}:{}: it has to be downloaded, and {}",
                                                request.name, tag, download.error().message),
                         .code = kNotFound};
  const Result<fs::path> file = bring(*download, cached, request, tag);
  return file ? file : fail("{}: {}", request.name, file.error().message);
}

} // namespace attnc::hub
