#include "compiler/hub/api.h"

#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"

#include <nlohmann/json.hpp>

namespace attnc::hub {

using attnrt::fail;
using attnrt::Json;
using attnrt::JsonField;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr size_t kMaxFiles = 100'000;
constexpr int kMaxPages = 1000;
constexpr int64_t kMaxFileBytes = int64_t{1} << 44;

class JsonBody final : public Body {
public:
  explicit JsonBody(const std::string &host) : name_("the reply of " + host) {}

  int64_t kept() const override { return 0; }
  bool mayBeWhole() const override { return true; }

  Status clear() override {
    text_.clear();
    return {};
  }

  Status append(std::string_view bytes) override {
    constexpr int64_t kLimit = attnrt::JsonLimits{}.maxBytes;
    if (std::ssize(text_.append(bytes)) > kLimit)
      return fail("{} is longer than the limit of {} bytes", name_, kLimit);
    return {};
  }

  /// Valid until the next call.
  Result<JsonField> parse() {
    ATTN_ASSIGN(json_, attnrt::parseJson(text_, name_));
    return JsonField(json_, name_);
  }

private:
  std::string name_;
  std::string text_;
  Json json_;
};

Status addFiles(const JsonField &page, Listing &listing) {
  for (const JsonField &entry : page.elements()) {
    if (!entry["type"].is("file"))
      continue;
    const JsonField content = entry["lfs"] ? entry["lfs"] : entry;
    listing.files[entry["path"].text()] = {content["size"].integer({0, kMaxFileBytes}),
                                           content["oid"].text()};
  }
  return page.status();
}

} // namespace

bool isHash(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Result<Reply> Api::get(const std::string &path, Body &body) {
  ATTN_ASSIGN(Reply reply, http_.get(path, body));
  if (reply.status == 200)
    return reply;
  const char *signIn = http_.hasToken() ? "check that your token may read it"
                                        : "set HF_TOKEN to a token that may read it";
  if (reply.errorCode == "GatedRepo")
    return fail("the model is gated; accept its terms on its page at {}, and {}", host(), signIn);
  if (reply.errorCode == "RevisionNotFound")
    return fail("{} has the model, but not that revision; check --revision", host());
  if (reply.status == 401 || reply.status == 403 || reply.status == 404)
    return fail("{} does not offer it (HTTP {}); check the name, and if the model is private, {}",
                host(), reply.status, signIn);
  return fail("{} answered with HTTP {}; try again later", host(), reply.status);
}

Result<Listing> Api::list(const std::string &revision) {
  JsonBody body(host());
  ATTN_TRY(get(fmt::format("/api/models/{}/revision/{}", name_, escape(revision)), body));
  ATTN_ASSIGN(const JsonField info, body.parse());
  Listing listing = {.commit = info["sha"].text()};
  if (!isHash(listing.commit, kSha1Digits))
    info["sha"].reject("expected a commit's 40 digits");
  ATTN_TRY(info.status());

  std::string query = "?recursive=true&expand=false";
  for (int pages = 0; !query.empty(); ++pages) {
    if (pages == kMaxPages || listing.files.size() > kMaxFiles)
      return fail("its list of files is longer than the limit of {} files or {} pages", kMaxFiles,
                  kMaxPages);
    ATTN_ASSIGN(const Reply reply,
                get(fmt::format("/api/models/{}/tree/{}{}", name_, listing.commit, query), body));
    ATTN_ASSIGN(const JsonField page, body.parse());
    ATTN_TRY(addFiles(page, listing));
    query = reply.nextPage;
  }
  return listing;
}

Status Api::fetch(const std::string &commit, const std::filesystem::path &file, Body &body) {
  std::string path = fmt::format("/{}/resolve/{}", name_, commit);
  for (const std::filesystem::path &part : file)
    path += "/" + escape(part.string());
  ATTN_TRY(get(path, body));
  return {};
}

} // namespace attnc::hub
