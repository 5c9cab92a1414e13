#include "tools/attn-serve/http.h"

#include "tools/attn-serve/content_decoder.h"
#include "tools/attn-serve/socket.h"

#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/serializer.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

// Boost.Beast parses requests and frames responses, and Socket moves their bytes. Beast is slow to
// compile, so no other file includes it.
namespace attnrt::serve {
namespace {

using namespace std::chrono_literals;
namespace http = boost::beast::http;
using boost::beast::error_code;
using Clock = Socket::Clock;

constexpr size_t kMaxTargetBytes = 8 << 10;
constexpr size_t kMaxHeadBytes = Socket::kBufferBytes;
/// With the framing of a chunked body.
constexpr int64_t kMaxWireBytes = 2 * kMaxBodyBytes;
/// A body up to this size never waits for room.
constexpr int64_t kSmallBodyBytes = 64 << 10;
constexpr std::chrono::seconds kHeadTime = 10s;
constexpr std::chrono::seconds kBodyTime = 60s;

std::string_view view(boost::beast::string_view text) { return {text.data(), text.size()}; }

/// A % that begins no escape stands for itself.
std::string percentDecoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool isEscape = text[0] == '%' && text.size() >= 3 &&
                          std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr == &text[2] + 1;
    decoded += isEscape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(isEscape ? 3 : 1);
  }
  return decoded;
}

HttpError bodyTooLarge() {
  return {413, fmt::format("the body is larger than the limit of {} bytes", kMaxBodyBytes),
          "request_too_large"};
}

HttpError headTooLarge(bool inTarget) {
  if (inTarget)
    return {414, fmt::format("the address is longer than the limit of {} bytes", kMaxTargetBytes)};
  return {431, fmt::format("the headers are longer than the limit of {} bytes", kMaxHeadBytes)};
}

HttpError unreadable(std::string_view part, std::string_view cause) {
  return {400, fmt::format("the request's {} cannot be read as HTTP/1.1: {}", part, cause)};
}

class Exchange final : public HttpExchange {
public:
  Exchange(Socket &socket, HttpContext &context) : socket_(socket), context_(context) {
    // The limits are checked here, since what Beast's own count differs between its releases.
    parser_.header_limit(2 * kMaxHeadBytes);
    parser_.body_limit(UINT64_MAX);
  }

  HttpRequest readHead() override;
  HttpBody readBody() override;
  void respond(int status, const HttpHeaders &headers, std::string_view body) override;
  void beginStream(const HttpHeaders &headers) override;
  bool write(std::string_view piece) override { return piece.empty() || send(piece, true); }
  int socket() const override { return socket_.number(); }

  /// Ends the response. False if the connection cannot take another request.
  bool finish();

private:
  size_t parseSome(std::string_view part, Clock::time_point deadline);
  Budget::Lease waitForRoom(int64_t bytes, Clock::time_point deadline);
  void prepare(int status, const HttpHeaders &headers);
  bool send(std::string_view piece, bool more);
  bool sendSome();

  /// Whether the next byte from the client begins another request.
  bool isWhollyRead() const { return isFramed_ && parser_.is_done(); }
  std::string_view field(http::field name) const { return view(parser_.get()[name]); }

  Socket &socket_;
  HttpContext &context_;
  http::request_parser<http::buffer_body> parser_;
  bool isFramed_ = false;
  bool needsInput_ = false;
  http::response<http::buffer_body> response_;
  std::optional<http::response_serializer<http::buffer_body>> serializer_;
  bool clientLeft_ = false;
};

/// Returns how many bytes the parser took, which may be none.
size_t Exchange::parseSome(std::string_view part, Clock::time_point deadline) {
  if ((needsInput_ || socket_.unread().empty()) && !socket_.receive(deadline)) {
    if (Clock::now() >= deadline)
      throw HttpError{408, fmt::format("the request's {} did not arrive in time", part)};
    if (socket_.unread().size() < Socket::kBufferBytes)
      throw unreadable(part, "it is cut short");
    if (parser_.is_header_done())
      throw unreadable(part, "a chunk's header is too long");
    throw headTooLarge(parser_.get().target().empty() &&
                       socket_.unread().find('\n') > kMaxTargetBytes);
  }
  const std::string_view input = socket_.unread();
  error_code error;
  const size_t taken = parser_.put(boost::asio::const_buffer(input.data(), input.size()), error);
  socket_.consume(taken);
  needsInput_ = error == http::error::need_more;
  if (error && !needsInput_)
    throw unreadable(part, error.message());
  return taken;
}

HttpRequest Exchange::readHead() {
  const Clock::time_point deadline = Clock::now() + kHeadTime;
  const auto &head = parser_.get();
  for (size_t bytes = 0; !parser_.is_header_done();) {
    bytes += parseSome("head", deadline);
    if (const bool inTarget = head.target().size() > kMaxTargetBytes;
        inTarget || bytes > kMaxHeadBytes)
      throw headTooLarge(inTarget);
  }
  if (head.count(http::field::transfer_encoding) > 0 && !parser_.chunked())
    throw unreadable("head", "the only Transfer-Encoding is chunked");
  isFramed_ = true;

  const std::string_view target = view(head.target());
  HttpRequest request = {.method = std::string(view(head.method_string())),
                         .encodedPath = std::string(target.substr(0, target.find('?')))};
  request.path = percentDecoded(request.encodedPath);
  for (const auto &each : head) {
    const auto [entry, isFirst] =
        request.headers.try_emplace(toLowerCase(view(each.name_string())));
    entry->second.append(isFirst ? "" : ", ").append(view(each.value()));
  }
  return request;
}

Budget::Lease Exchange::waitForRoom(int64_t bytes, Clock::time_point deadline) {
  Budget::Lease room = context_.bodyBytes.take(bytes, deadline);
  if (!room)
    throw HttpError{429, "too many large requests are arriving at once; try again shortly",
                    "queue_full"};
  return room;
}

HttpBody Exchange::readBody() {
  const Clock::time_point deadline = Clock::now() + kBodyTime;
  const uint64_t declared = parser_.content_length().value_or(kMaxBodyBytes);
  if (declared > kMaxBodyBytes)
    throw bodyTooLarge();
  const std::string encoding = toLowerCase(field(http::field::content_encoding));
  const auto decoder = ContentDecoder::create(encoding);
  const int64_t mostBytes = encoding.empty() ? static_cast<int64_t>(declared) : kMaxBodyBytes;

  if (toLowerCase(field(http::field::expect)) == "100-continue" && parser_.get().version() > 10) {
    prepare(100, {});
    response_.keep_alive(true);
    send({}, false);
  }

  HttpBody body;
  const auto makeRoom = [&] {
    if (!body.room) {
      body.room = waitForRoom(mostBytes, deadline);
      body.text.reserve(mostBytes);
    }
  };
  if (encoding == "br") // its decoder fills a window of megabytes before any output is seen
    makeRoom();
  const ContentDecoder::Sink keep = [&](std::string_view piece) {
    const int64_t size = std::ssize(body.text) + std::ssize(piece);
    if (size > kMaxBodyBytes)
      throw bodyTooLarge();
    if (size > kSmallBodyBytes)
      makeRoom();
    body.text += piece;
  };

  std::array<char, Socket::kBufferBytes> piece;
  http::buffer_body::value_type &window = parser_.get().body();
  parser_.eager(true);
  bool isIntact = true;
  for (size_t bytes = 0; isIntact && !parser_.is_done();) {
    window.data = piece.data();
    window.size = piece.size();
    bytes += parseSome("body", deadline);
    if (bytes > kMaxWireBytes)
      throw bodyTooLarge();
    isIntact = decoder->decode({piece.data(), piece.size() - window.size}, keep);
  }
  if (!isIntact || !decoder->isComplete())
    throw HttpError{400, fmt::format("the body is not valid {}", encoding)};
  return body;
}

void Exchange::prepare(int status, const HttpHeaders &headers) {
  serializer_.reset();
  response_ = {};
  response_.result(status);
  response_.version(isFramed_ ? parser_.get().version() : 11);
  for (const auto &[name, value] : headers)
    response_.set(name, value);
  response_.keep_alive(isWhollyRead() && parser_.keep_alive() && !context_.draining.isRaised());
  serializer_.emplace(response_);
}

/// False once the serializer wants another piece, or the client has left.
bool Exchange::sendSome() {
  error_code error;
  serializer_->next(error, [&](error_code &, const auto &buffers) {
    std::vector<iovec> pieces;
    for (const boost::asio::const_buffer buffer : boost::beast::buffers_range_ref(buffers))
      pieces.push_back({const_cast<void *>(buffer.data()), buffer.size()});
    const size_t sent = socket_.send(pieces);
    clientLeft_ = sent == 0;
    serializer_->consume(sent);
  });
  return !error && !clientLeft_;
}

bool Exchange::send(std::string_view piece, bool more) {
  response_.body().data = piece.empty() ? nullptr : const_cast<char *>(piece.data());
  response_.body().size = piece.size();
  response_.body().more = more;
  while (!clientLeft_ && !serializer_->is_done() && sendSome()) {
  }
  return !clientLeft_;
}

void Exchange::respond(int status, const HttpHeaders &headers, std::string_view body) {
  prepare(status, headers);
  if (response_.result() != http::status::no_content)
    response_.content_length(body.size());
  send(parser_.get().method() == http::verb::head ? "" : body, false);
}

void Exchange::beginStream(const HttpHeaders &headers) {
  prepare(200, headers);
  if (response_.version() > 10)
    response_.chunked(true);
  else // HTTP/1.0, as nginx speaks it by default, ends a body by closing
    response_.keep_alive(false);
  serializer_->split(true);
  while (!serializer_->is_header_done() && sendSome()) {
  }
}

bool Exchange::finish() {
  if (!serializer_ || !send({}, false))
    return false;
  if (!isWhollyRead())
    socket_.linger();
  return response_.keep_alive();
}

} // namespace

std::string_view HttpRequest::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string toLowerCase(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

void converse(int socket, HttpContext &context) noexcept {
  try {
    for (Socket connection(socket); connection.awaitRequest(context.draining);) {
      Exchange exchange(connection, context);
      context.handler.handle(exchange);
      if (!exchange.finish())
        return;
    }
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): too late to tell the client
  }
}

} // namespace attnrt::serve
