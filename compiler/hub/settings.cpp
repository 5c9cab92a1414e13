#include "compiler/hub/settings.h"

#include "compiler/support/environment.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"

#include <strings.h>

#include <algorithm>
#include <charconv>

namespace attnc::hub {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Result;

namespace {

constexpr int64_t kMaxTokenBytes = 16 << 10;

std::optional<std::string> firstOf(std::initializer_list<const char *> variables) {
  for (const char *variable : variables)
    if (std::optional<std::string> value = environment(variable))
      return value;
  return std::nullopt;
}

bool isOn(std::initializer_list<const char *> variables) {
  const std::string value = firstOf(variables).value_or("");
  return std::ranges::any_of(std::initializer_list<const char *>{"1", "on", "true", "yes"},
                             [&](const char *on) { return strcasecmp(value.c_str(), on) == 0; });
}

fs::path hubHome() {
  return pathFromEnvironment("HF_HOME").value_or(userCacheFolder() / "huggingface");
}

Result<std::string> readToken() {
  if (isOn({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))
    return std::string();
  std::string token = firstOf({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("");
  std::string source = "HF_TOKEN";
  if (token.empty()) {
    source = pathFromEnvironment("HF_TOKEN_PATH").value_or(hubHome() / "token");
    if (const Result<std::string> saved = attnrt::readTextFile(source, kMaxTokenBytes))
      token = *saved;
  }
  constexpr const char *kSpace = " \t\r\n";
  token.erase(0, token.find_first_not_of(kSpace));
  token.erase(token.find_last_not_of(kSpace) + 1);
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }))
    return fail("{}: expected a token of visible ASCII characters, without spaces", source);
  return token;
}

/// The libcurl that a package carries knows only the place of the system that built it.
std::string findCertificates() {
  if (const auto named = firstOf({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}))
    return *named;
  for (const char *bundle : {"/etc/ssl/certs/ca-certificates.crt",
                             "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"})
    if (isPresent(bundle))
      return bundle;
  return {};
}

} // namespace

fs::path cacheFolder() {
  for (const char *variable : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})
    if (const std::optional<fs::path> folder = pathFromEnvironment(variable))
      return *folder;
  return hubHome() / "hub";
}

bool isOffline() { return isOn({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

Result<Connection> readConnection() {
  Connection connection = {.endpoint =
                               environment("HF_ENDPOINT").value_or("https://huggingface.co"),
                           .certificateFile = findCertificates(),
                           .certificateFolder = environment("SSL_CERT_DIR").value_or("")};
  std::string &endpoint = connection.endpoint;
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://"))
    return fail("HF_ENDPOINT: expected an address that starts with https:// or http://");
  ATTN_ASSIGN(connection.token, readToken());
  if (const std::optional<std::string> text = environment("HF_HUB_DOWNLOAD_TIMEOUT")) {
    const char *end = text->data() + text->size();
    const auto [stop, error] = std::from_chars(text->data(), end, connection.patienceSeconds);
    if (error != std::errc() || stop != end || connection.patienceSeconds < 1)
      return fail("HF_HUB_DOWNLOAD_TIMEOUT is '{}'; expected a whole number of seconds", *text);
  }
  return connection;
}

} // namespace attnc::hub
