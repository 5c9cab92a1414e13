#pragma once

#include <algorithm>
#include <string>
#include <string_view>

// For reading a text of which only the start has come.
namespace attnrt::calls {

inline constexpr std::string_view kSpaces = " \t\r\n";
inline constexpr size_t kNowhere = std::string_view::npos;

inline size_t leading(std::string_view text, std::string_view characters) {
  return std::min(text.find_first_not_of(characters), text.size());
}

inline size_t lengthWithoutLastSpaces(std::string_view text) {
  return text.find_last_not_of(kSpaces) + 1;
}

/// Takes bytes from its front.
inline std::string_view take(std::string_view &text, size_t count) {
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

struct Sighting {
  /// How many bytes are certain to come before the marker.
  size_t before;
  /// Whether all of it follows them.
  bool found;
};

inline Sighting lookFor(std::string_view text, std::string_view marker) {
  if (const size_t at = text.find(marker); at != kNowhere)
    return {at, true};
  size_t length = text.size() - std::min(text.size(), marker.size());
  while (!marker.starts_with(text.substr(length)))
    ++length;
  return {length, false};
}

/// As JSON spells it between quotes.
std::string insideOfString(std::string_view text);

} // namespace attnrt::calls
