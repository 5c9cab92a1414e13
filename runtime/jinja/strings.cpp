#include "runtime/jinja/strings.h"

#include "runtime/jinja/budget.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

namespace attnrt::jinja {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

bool startsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

/// Removes the characters that match from one end of `text`, and gives them.
template <class Predicate>
std::string_view takeWhile(std::string_view &text, Side side, Predicate matches) {
  const std::string_view whole = text;
  while (!text.empty()) {
    const Utf8Character next = side == Side::Left ? firstCharacter(text) : lastCharacter(text);
    if (!matches(next.codePoint))
      break;
    text = text.substr(side == Side::Left ? next.bytes : 0, text.size() - next.bytes);
  }
  const size_t taken = whole.size() - text.size();
  Budget::spendOnCharacters(taken);
  return whole.substr(side == Side::Left ? 0 : text.size(), taken);
}

std::string reversedBytes(std::string_view text) {
  Budget::spendOnBytes(text.size());
  return {text.rbegin(), text.rend()};
}

void splitAtSpaces(std::string_view text, int64_t limit, Side side, const PieceVisitor &visit) {
  for (takeWhile(text, side, isSpace); !text.empty(); takeWhile(text, side, isSpace)) {
    if (limit-- == 0)
      return visit(text);
    visit(takeWhile(text, side, [](char32_t character) { return !isSpace(character); }));
  }
}

bool endsLine(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
         c == 0x2029;
}

} // namespace

int64_t countCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return startsCharacter(byte); });
}

size_t offsetOfCharacter(std::string_view text, int64_t index) {
  size_t offset = 0;
  for (int64_t seen = 0; offset < text.size(); ++offset)
    if (startsCharacter(text[offset]) && std::exchange(seen, seen + 1) == index)
      break;
  Budget::spendOnBytes(offset);
  return offset;
}

void forEachCharacter(std::string_view text, const std::function<void(char32_t)> &visit) {
  Budget::spendOnCharacters(text.size());
  while (!text.empty()) {
    const Utf8Character next = firstCharacter(text);
    visit(next.codePoint);
    text.remove_prefix(next.bytes);
  }
}

size_t findFirst(std::string_view text, std::string_view part) {
  if (part.empty() || part.size() > text.size())
    return part.empty() ? 0 : kAbsent;
  // Unlike string_view::find, memmem is never quadratic.
  const auto *found =
      static_cast<const char *>(memmem(text.data(), text.size(), part.data(), part.size()));
  const size_t offset = found == nullptr ? kAbsent : found - text.data();
  Budget::spendOnBytes(std::min(offset, text.size()) + part.size());
  return offset;
}

size_t findLast(std::string_view text, std::string_view part) {
  const size_t fromEnd = findFirst(reversedBytes(text), reversedBytes(part));
  return fromEnd == kAbsent ? kAbsent : text.size() - fromEnd - part.size();
}

bool isSpace(char32_t c) {
  return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20) || c == 0x85 || c == 0xA0 ||
         c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F ||
         c == 0x205F || c == 0x3000;
}

std::string_view strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters) {
  std::set<char32_t> listed;
  if (characters)
    forEachCharacter(*characters, [&](char32_t character) { listed.insert(character); });
  for (const Side end : {Side::Left, Side::Right})
    if (side == end || side == Side::Both)
      takeWhile(text, end,
                [&](char32_t c) { return characters ? listed.contains(c) : isSpace(c); });
  return text;
}

void split(std::string_view text, std::optional<std::string_view> separator, int64_t limit,
           Side side, const PieceVisitor &visit) {
  limit = std::max<int64_t>(limit, -1);
  if (!separator)
    return splitAtSpaces(text, limit, side, visit);
  if (side == Side::Right) {
    const std::string reversed = reversedBytes(text);
    return split(reversed, reversedBytes(*separator), limit, Side::Left,
                 [&](std::string_view piece) {
                   const size_t end = text.size() - (piece.data() - reversed.data());
                   visit(text.substr(end - piece.size(), piece.size()));
                 });
  }
  for (; limit != 0; --limit) {
    const size_t found = findFirst(text, *separator);
    if (found == kAbsent)
      break;
    visit(text.substr(0, found));
    text.remove_prefix(found + separator->size());
  }
  visit(text);
}

void splitLines(std::string_view text, bool keepEnds, const PieceVisitor &visit) {
  while (!text.empty()) {
    const std::string_view line =
        takeWhile(text, Side::Left, [](char32_t character) { return !endsLine(character); });
    const size_t end = text.empty() ? 0 : text.starts_with("\r\n") ? 2 : firstCharacter(text).bytes;
    visit({line.data(), line.size() + (keepEnds ? end : 0)});
    text.remove_prefix(end);
  }
}

Value replace(const Value &text, std::string_view from, const Value &to, int64_t limit) {
  TextBuilder out;
  if (from.empty()) {
    std::string_view rest = text.text();
    for (int64_t done = 0; limit < 0 || done < limit; ++done) {
      out.copy(to);
      if (rest.empty())
        break;
      const size_t bytes = firstCharacter(rest).bytes;
      out.copy(text, rest.substr(0, bytes));
      rest.remove_prefix(bytes);
    }
    return out.copy(text, rest).finish();
  }
  std::string_view between;
  split(text.text(), from, limit, Side::Left, [&](std::string_view piece) {
    out.copy(to, std::exchange(between, to.text())).copy(text, piece);
  });
  return out.finish();
}

Value escapeHtml(const Value &text) {
  constexpr std::pair<std::string_view, std::string_view> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  if (text.is(Type::Markup))
    return text;
  Value escaped = text;
  for (const auto &[character, entity] : kEntities)
    escaped = replace(escaped, character, entity);
  return TextBuilder().copy(escaped).finish(Type::Markup);
}

} // namespace attnrt::jinja
