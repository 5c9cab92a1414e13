#pragma once

#include <string>
#include <string_view>

namespace attnrt::calls {

/// The characters that end a key without quotes, or that it cannot have.
inline constexpr std::string_view kNotInBareKeys = ":,{}[]<";

/// Rewrites as JSON, as it comes, an object in the notation of CallFormat::quote.
class BareObjectReader {
public:
  /// `quote` must outlive the reader.
  explicit BareObjectReader(std::string_view quote) : quote_(quote) {}

  /// Takes what is certain from `pending`, up to the object's end.
  std::string read(std::string_view &pending);
  bool isDone() const { return started_ && open_.empty(); }

private:
  bool step(std::string_view &pending, std::string &json);
  void readPunctuation(char mark, std::string &json);

  std::string_view quote_;
  /// The brackets that are not yet closed.
  std::string open_;
  bool started_ = false;
  bool inString_ = false;
  bool beforeKey_ = false;
};

} // namespace attnrt::calls
