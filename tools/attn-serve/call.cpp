#include "tools/attn-serve/call.h"

#include "tools/attn-serve/messages.h"

#include <nlohmann/json.hpp>

namespace attnrt::serve {

ApiError clientLeft() {
  return {499, "the client closed the connection"}; // nginx's number for it
}

bool Call::isAnthropics() const {
  return request.path.starts_with("/v1/messages") || request.headers.contains("anthropic-version");
}

void Call::respond(int status, std::string_view body, const char *contentType) {
  metrics_.noteResponse(status_ = status);
  if (!body.empty())
    headers["Content-Type"] = contentType;
  if (status == 401)
    headers["WWW-Authenticate"] = "Bearer";
  if (status == 429)
    headers["Retry-After"] = "1";
  exchange_.respond(status, headers, body);
}

void Call::beginEvents(std::shared_ptr<Answer> answer) {
  streamed_ = std::move(answer);
  metrics_.noteResponse(status_ = 200);
  headers["Content-Type"] = "text/event-stream";
  headers["Cache-Control"] = "no-cache";
  headers["X-Accel-Buffering"] = "no"; // for nginx
  exchange_.beginStream(headers);
}

void Call::write(std::string_view events) {
  if (!exchange_.write(events))
    throw clientLeft();
}

void Call::fail(const ApiError &error) {
  if (status_ == 0)
    return respond(error.status,
                   toText(isAnthropics() ? anthropicError(error) : tool::errorReply(error)));
  status_ = error.status;
  if (streamed_)
    exchange_.write(streamed_->failure(error));
}

} // namespace attnrt::serve
