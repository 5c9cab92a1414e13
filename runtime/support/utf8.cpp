#include "runtime/support/utf8.h"

#include "runtime/support/errors.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace attnrt {
namespace {

/// `bytes` begins with its byte-order mark.
Result<std::string> fromUtf16(std::string bytes) {
  std::string text(bytes.size() / 2 * 3, '\0');
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return fail("this system's iconv cannot read UTF-16; save the text as UTF-8");
  char *in = bytes.data();
  char *out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread > 0)
    return fail("the UTF-16 text is damaged or cut short at byte {}; save it as UTF-8",
                bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

/// The length of the first character, or a negative number if that is not valid.
utf8proc_ssize_t decode(std::string_view text, utf8proc_int32_t &codePoint) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t *>(text.data()), std::ssize(text),
                          &codePoint);
}

/// Whether more bytes could make one character of these. Every lead byte allows the lowest or the
/// highest continuation byte after it.
bool couldBeginCharacter(std::string_view start) {
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
    utf8proc_int32_t ignored = 0;
    return decode(std::string(start).append(3, filler), ignored) > std::ssize(start);
  });
}

} // namespace

Utf8Character firstCharacter(std::string_view text) {
  utf8proc_int32_t codePoint = 0;
  if (const utf8proc_ssize_t bytes = decode(text, codePoint); bytes > 0)
    return {Utf8Character::Valid, static_cast<size_t>(bytes), static_cast<char32_t>(codePoint)};
  size_t bytes = 0;
  while (bytes < text.size() && couldBeginCharacter(text.substr(0, bytes + 1)))
    ++bytes;
  return {bytes == text.size() ? Utf8Character::Truncated : Utf8Character::Invalid,
          std::max<size_t>(bytes, 1), 0};
}

size_t validUtf8Prefix(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const Utf8Character next = firstCharacter(text.substr(length));
    if (next.kind != Utf8Character::Valid)
      break;
    length += next.bytes;
  }
  return length;
}

void appendUtf8(std::string &text, char32_t codePoint) {
  std::array<utf8proc_uint8_t, 4> bytes = {};
  const utf8proc_ssize_t count =
      utf8proc_encode_char(static_cast<utf8proc_int32_t>(codePoint), bytes.data());
  text.append(reinterpret_cast<const char *>(bytes.data()), count);
}

Result<std::string> withoutByteOrderMark(std::string bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return fromUtf16(std::move(bytes));
  if (bytes.starts_with(kByteOrderMark))
    bytes.erase(0, kByteOrderMark.size());
  return bytes;
}

std::string quote(std::string_view text) {
  constexpr size_t kMostBytes = 120;
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() < kMostBytes) {
    const auto [kind, bytes, codePoint] = firstCharacter(text);
    const bool control = codePoint < 0x20 || (codePoint >= 0x7F && codePoint < 0xA0);
    if (kind != Utf8Character::Valid || control) {
      for (const char byte : text.substr(0, bytes))
        quoted += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    } else {
      if (codePoint == '"' || codePoint == '\\')
        quoted += '\\';
      quoted += text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return quoted + (text.empty() ? "\"" : "\"...");
}

} // namespace attnrt
