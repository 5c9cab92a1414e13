#pragma once

#include "compiler/hub/settings.h"

#include <cstdint>
#include <memory>

namespace attnc::hub {

/// Where the body of a reply goes.
class Body {
public:
  virtual ~Body() = default;

  /// How many of its first bytes need not be sent again.
  virtual int64_t kept() const = 0;
  virtual attnrt::Status clear() = 0;
  virtual attnrt::Status append(std::string_view bytes) = 0;
  /// Without a Content-Length, a broken connection looks like the end.
  virtual bool mayBeWhole() const = 0;
};

struct Reply {
  /// 200 if the body is whole.
  long status = 0;
  /// The hub's name for a refusal, such as "GatedRepo".
  std::string errorCode;
  /// The query that asks for the next page, from its "?"; empty on the last.
  std::string nextPage;
};

/// Requests to one endpoint. The token goes to its scheme, host and port alone, wherever a
/// redirection leads.
class Http {
public:
  static attnrt::Result<Http> open();

  /// Tries again, from where it stopped, after a fault that may pass. `path` starts with a slash.
  attnrt::Result<Reply> get(const std::string &path, Body &body);

  /// For messages, so without any password.
  std::string host() const;
  bool hasToken() const { return !connection_.token.empty(); }

private:
  Http(Connection connection, void *handle);

  Connection connection_;
  std::unique_ptr<void, void (*)(void *)> handle_;
  bool hasAnswered_ = false;
};

/// Percent-encodes one part of a path.
std::string escape(std::string_view text);

} // namespace attnc::hub
