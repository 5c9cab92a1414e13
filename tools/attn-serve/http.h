#pragma once

#include "tools/attn-serve/budget.h"
#include "tools/attn-serve/event.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

// HTTP/1.1 on one connection, which knows nothing of the API that it carries.
namespace attnrt::serve {

/// Holds a million tokens of ordinary text twice over.
inline constexpr int64_t kMaxBodyBytes = int64_t{8} << 20;

/// Thrown for a request that is refused whatever its body says.
struct HttpError {
  int status = 400;
  std::string message;
  /// A name for the cause, if there is one.
  std::string code;
};

using HttpHeaders = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  std::string method;
  /// As it was sent, without the query.
  std::string encodedPath;
  std::string path;
  /// Names are in lower case. The values of a repeated header are joined by commas.
  HttpHeaders headers;

  /// Empty if it is absent.
  std::string_view header(std::string_view name) const;
};

struct HttpBody {
  /// Keeps other large bodies waiting until this one is destroyed.
  Budget::Lease room;
  std::string text;
};

/// One request and its response. Call the methods in this order, each at most once but for `write`.
/// A response may come at any point. It is lost in silence if the client has left.
class HttpExchange {
public:
  virtual ~HttpExchange() = default;

  /// Both throw HttpError.
  virtual HttpRequest readHead() = 0;
  /// Decompressed. A large one first waits for room.
  virtual HttpBody readBody() = 0;

  virtual void respond(int status, const HttpHeaders &headers, std::string_view body) = 0;

  /// Instead of `respond`: status 200, and a body in pieces that ends with the exchange.
  virtual void beginStream(const HttpHeaders &headers) = 0;
  /// False if the client has left.
  virtual bool write(std::string_view piece) = 0;

  /// To poll for the client's leaving.
  virtual int socket() const = 0;
};

/// Called on many threads at once.
class HttpHandler {
public:
  virtual ~HttpHandler() = default;

  /// Reads a request and responds to it.
  virtual void handle(HttpExchange &exchange) = 0;
  /// Ends the requests in progress soon.
  virtual void abort() = 0;
};

/// What the connections of a server share.
struct HttpContext {
  HttpHandler &handler;
  /// Once it is raised, connections close instead of waiting for another request.
  Event draining;
  /// For the large bodies that are held at once.
  Budget bodyBytes{8 * kMaxBodyBytes};
};

/// Answers the requests on a socket that does not block, until it is time to close it.
void converse(int socket, HttpContext &context) noexcept;

/// Of ASCII letters, as HTTP compares names.
std::string toLowerCase(std::string_view text);

} // namespace attnrt::serve
