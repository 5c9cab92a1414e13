#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace attnrt::serve {

/// Undoes a body's Content-Encoding as it arrives.
class ContentDecoder {
public:
  /// Gets the output in small pieces, so that it can throw before there is too much.
  using Sink = std::function<void(std::string_view)>;

  /// `encoding` is in lower case. Throws HttpError if it is unknown.
  static std::unique_ptr<ContentDecoder> create(std::string_view encoding);

  ContentDecoder() = default;
  ContentDecoder(const ContentDecoder &) = delete;
  ContentDecoder &operator=(const ContentDecoder &) = delete;
  virtual ~ContentDecoder() = default;

  /// False if the input is damaged.
  virtual bool decode(std::string_view input, const Sink &sink) = 0;
  /// Whether the input may end here.
  virtual bool isComplete() const = 0;
};

} // namespace attnrt::serve
