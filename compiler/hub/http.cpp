#include "compiler/hub/http.h"

#include "runtime/support/errors.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <thread>

namespace attnc::hub {

using attnrt::fail;
using attnrt::Result;
using attnrt::Status;
using std::chrono::milliseconds;

namespace {

/// Between attempts that gain nothing.
constexpr std::array kPauses = {milliseconds(100), milliseconds(500), milliseconds(2500)};
constexpr milliseconds kLongestPause(60'000);

std::string header(CURL *handle, const char *name) {
  curl_header *found = nullptr;
  return curl_easy_header(handle, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                  : "";
}

long statusOf(CURL *handle) {
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

/// Only the query is taken from the link: a mirror's may name the hub itself.
std::string nextPageOf(CURL *handle) {
  const std::string links = header(handle, "Link");
  const size_t next = links.find("rel=\"next\"");
  if (next == std::string::npos)
    return {};
  const size_t query = links.find('?', links.rfind('<', next));
  const size_t end = links.rfind('>', next);
  return query < end && end < next ? links.substr(query, end - query) : "";
}

/// One request, and what became of its body.
struct Attempt {
  CURL *handle;
  Body &body;
  int64_t offset = body.kept();
  enum { Waiting, Receiving, Refused, Misplaced } state = Waiting;
  Status stored;

  CURLcode run() {
    const std::string range = fmt::format("{}-", offset);
    curl_easy_setopt(handle, CURLOPT_RANGE, offset > 0 ? range.c_str() : nullptr);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, this);
    const CURLcode code = curl_easy_perform(handle);
    if (code == CURLE_OK && state == Waiting)
      begin();
    return code;
  }

  void begin() {
    const long status = statusOf(handle);
    if (status == 200) { // A server may ignore the range.
      state = Receiving;
      stored = body.clear();
    } else if (offset == 0 || (status != 206 && status != 416)) {
      state = Refused;
    } else if (status == 206 &&
               header(handle, "Content-Range").starts_with(fmt::format("bytes {}-", offset))) {
      state = Receiving;
    } else {
      state = Misplaced;
      stored = body.clear();
    }
  }

  static size_t receive(char *bytes, size_t /*one*/, size_t count, void *pointer) {
    Attempt &self = *static_cast<Attempt *>(pointer);
    if (self.state == Waiting)
      self.begin();
    if (self.state == Receiving && self.stored)
      self.stored = self.body.append({bytes, count});
    return self.state == Receiving && self.stored ? count : 0;
  }
};

bool mayPass(CURLcode code, bool hasAnswered) {
  constexpr std::array kBreaks = {CURLE_OK,          CURLE_PARTIAL_FILE, CURLE_GOT_NOTHING,
                                  CURLE_RECV_ERROR,  CURLE_SEND_ERROR,   CURLE_HTTP2,
                                  CURLE_HTTP2_STREAM};
  // A machine that is offline should hear so at once.
  constexpr std::array kAbsences = {CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT,
                                    CURLE_OPERATION_TIMEDOUT, CURLE_SSL_CONNECT_ERROR};
  return std::ranges::count(kBreaks, code) > 0 ||
         (hasAnswered && std::ranges::count(kAbsences, code) > 0);
}

milliseconds pauseAskedBy(CURL *handle) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
  return milliseconds(1000 * std::clamp<curl_off_t>(seconds, 0, 1'000'000));
}

} // namespace

Http::Http(Connection connection, void *handle)
    : connection_(std::move(connection)), handle_(handle, curl_easy_cleanup) {}

Result<Http> Http::open() {
  ATTN_ASSIGN(const Connection connection, readConnection());
  CURL *handle = curl_easy_init();
  if (handle == nullptr)
    return fail("libcurl cannot start");
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "attnc/" ATTNC_VERSION);
  curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR,
                   connection.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, connection.patienceSeconds);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 512L << 10);
  if (!connection.certificateFile.empty())
    curl_easy_setopt(handle, CURLOPT_CAINFO, connection.certificateFile.c_str());
  if (!connection.certificateFolder.empty())
    curl_easy_setopt(handle, CURLOPT_CAPATH, connection.certificateFolder.c_str());
  if (!connection.token.empty()) { // libcurl withholds it from every other origin.
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, connection.token.c_str());
  }
  return Http(connection, handle);
}

Result<Reply> Http::get(const std::string &path, Body &body) {
  CURL *handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_URL, (connection_.endpoint + path).c_str());
  int64_t furthest = body.kept();
  for (size_t failures = 0;; ++failures) {
    Attempt attempt = {handle, body};
    const CURLcode code = attempt.run();
    ATTN_TRY(attempt.stored);
    const long status = statusOf(handle);
    hasAnswered_ |= status != 0;
    if (attempt.state == Attempt::Receiving && code == CURLE_OK && body.mayBeWhole())
      return Reply{.status = 200, .nextPage = nextPageOf(handle)};

    if (body.kept() > furthest) {
      furthest = body.kept();
      failures = 0;
    }
    const bool isLast = failures == kPauses.size();
    if (attempt.state == Attempt::Refused) {
      const bool isBusy = status == 408 || status == 429 || status >= 500;
      if (isLast || !isBusy || pauseAskedBy(handle) > kLongestPause)
        return Reply{.status = status, .errorCode = header(handle, "X-Error-Code")};
    } else if (isLast || (attempt.state != Attempt::Misplaced && !mayPass(code, hasAnswered_))) {
      return fail("the request to {} failed: {}", host(),
                  code == CURLE_OK ? "the reply ended early" : curl_easy_strerror(code));
    }
    std::this_thread::sleep_for(
        std::clamp(pauseAskedBy(handle), kPauses.at(failures), kLongestPause));
  }
}

std::string Http::host() const {
  std::string_view text = connection_.endpoint;
  text.remove_prefix(text.find("://") + 3);
  text.remove_prefix(text.rfind('@') + 1);
  return std::string(text.substr(0, text.find('/')));
}

std::string escape(std::string_view text) {
  const std::unique_ptr<char, void (*)(void *)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!escaped)
    throw std::bad_alloc();
  return escaped.get();
}

} // namespace attnc::hub
