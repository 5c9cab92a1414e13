#pragma once

#include "tools/attn-serve/answer.h"
#include "tools/attn-serve/http.h"
#include "tools/attn-serve/metrics.h"

#include <optional>

namespace attnrt::serve {

inline constexpr const char *kJsonType = "application/json";

/// The error for a client that has closed its connection.
ApiError clientLeft();

/// A request as a route sees it, and the way to respond.
class Call {
public:
  Call(HttpExchange &exchange, Metrics &metrics) : exchange_(exchange), metrics_(metrics) {}

  HttpBody readBody() { return exchange_.readBody(); }
  int socket() const { return exchange_.socket(); }
  /// Whether the client expects Anthropic's forms.
  bool isAnthropics() const;

  void respond(int status, std::string_view body, const char *contentType = kJsonType);
  /// Instead of `respond`: server-sent events. The answer gives those of a failure.
  void beginEvents(std::shared_ptr<Answer> answer);
  /// Throws ApiError if the client has left.
  void write(std::string_view events);
  /// Responds with the error, or sends it as the last event.
  void fail(const ApiError &error);

  /// For a stream that failed, the error's.
  int status() const { return status_; }

  HttpRequest request;
  /// Sent with any response.
  HttpHeaders headers;
  /// For the log: what the model did, and why it failed if it did.
  std::optional<tool::Usage> usage;
  std::string fault;

private:
  HttpExchange &exchange_;
  Metrics &metrics_;
  std::shared_ptr<Answer> streamed_;
  int status_ = 0; // until the response begins
};

} // namespace attnrt::serve
