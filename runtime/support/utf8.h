#pragma once

#include "attnrt/result.h"

#include <cstddef>
#include <string>
#include <string_view>

namespace attnrt {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// What a byte string starts with.
struct Utf8Character {
  enum Kind { Valid, Invalid, Truncated };
  Kind kind;
  /// At least 1. Unless Valid, the longest run of bytes that could have begun a character.
  size_t bytes;
  char32_t codePoint;
};

/// `text` must not be empty.
Utf8Character firstCharacter(std::string_view text);

/// `text` must be valid and not empty.
inline Utf8Character lastCharacter(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80)
    --start;
  return firstCharacter(text.substr(start));
}

/// The length of the longest prefix that is valid UTF-8.
size_t validUtf8Prefix(std::string_view text);
inline bool isValidUtf8(std::string_view text) { return validUtf8Prefix(text) == text.size(); }

void appendUtf8(std::string &text, char32_t codePoint);

/// Drops a UTF-8 byte-order mark, and converts UTF-16 that starts with one.
Result<std::string> withoutByteOrderMark(std::string bytes);

/// Someone's text, for a message: in quotes, with control characters and invalid bytes escaped, and
/// cut short if it is long.
std::string quote(std::string_view text);

} // namespace attnrt
