#pragma once

#include "compiler/hub/http.h"

#include <map>

namespace attnc::hub {

struct RemoteFile {
  int64_t bytes = 0;
  /// The SHA-256 of a large file, or Git's SHA-1 of a small one. As the hub gave it: see isHash.
  std::string hash;
};

struct Listing {
  std::string commit;
  std::map<std::string, RemoteFile> files;
};

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;
bool isHash(std::string_view text, size_t digits);

/// One model's repository on the hub.
class Api {
public:
  Api(Http http, std::string name) : http_(std::move(http)), name_(std::move(name)) {}

  attnrt::Result<Listing> list(const std::string &revision);
  attnrt::Status fetch(const std::string &commit, const std::filesystem::path &file, Body &body);

  std::string host() const { return http_.host(); }

private:
  /// A refusal is an error, which says what to do.
  attnrt::Result<Reply> get(const std::string &path, Body &body);

  Http http_;
  std::string name_;
};

} // namespace attnc::hub
