#include "runtime/jinja/letters.h"

#include "runtime/jinja/failure.h"
#include "runtime/jinja/value.h"
#include "runtime/support/utf8.h"

#include <utf8proc.h>

#include <array>

namespace attnrt::jinja {
namespace {

enum class Case : uint8_t { Lower, Upper, Title };

bool inCategories(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(character);
  return category >= first && category <= last;
}

bool isCased(char32_t character) {
  const auto c = static_cast<int32_t>(character);
  return inCategories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT) || utf8proc_toupper(c) != c ||
         utf8proc_tolower(c) != c || character == U'ª' || character == U'º';
}

bool isCaseIgnorable(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         std::u32string_view(U"'.:·‘’\u0387").find(character) != std::u32string_view::npos;
}

/// Whether the nearest character at that end of `text`, accents and the like aside, has case.
bool touchesWord(std::string_view text, bool atStart) {
  while (!text.empty()) {
    const Utf8Character next = atStart ? firstCharacter(text) : lastCharacter(text);
    if (!isCaseIgnorable(next.codePoint))
      return isCased(next.codePoint);
    text = text.substr(atStart ? next.bytes : 0, text.size() - next.bytes);
  }
  return false;
}

void appendLower(TextBuilder &out, char32_t character, std::string_view before,
                 std::string_view after) {
  if (character == U'İ')
    out << "i\u0307";
  else if (character == U'Σ' && touchesWord(before, false) && !touchesWord(after, true))
    out << U'ς';
  else
    out << static_cast<char32_t>(utf8proc_tolower(character));
}

/// The small letters that become several capitals, such as ß, are those that fold to several.
void appendCapital(TextBuilder &out, char32_t character, Case wanted) {
  const auto convert = wanted == Case::Upper ? utf8proc_toupper : utf8proc_totitle;
  std::array<int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(character, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || utf8proc_category(character) == UTF8PROC_CATEGORY_LU) {
    out << static_cast<char32_t>(convert(character));
    return;
  }
  if (wanted == Case::Title && (folded[0] >= 0x80 || folded[1] >= 0x80))
    unsupported("the title case of U+{:04X}", static_cast<uint32_t>(character));
  for (int i = 0; i < count; ++i)
    out << static_cast<char32_t>(i == 0 || wanted == Case::Upper ? convert(folded[i]) : folded[i]);
}

/// `choose` is given the text before each character.
std::string changeCase(std::string_view text, Case (*choose)(std::string_view before)) {
  TextBuilder out;
  for (size_t offset = 0; offset < text.size();) {
    const std::string_view before = text.substr(0, offset);
    const Utf8Character next = firstCharacter(text.substr(offset));
    offset += next.bytes;
    if (const Case wanted = choose(before); wanted == Case::Lower)
      appendLower(out, next.codePoint, before, text.substr(offset));
    else
      appendCapital(out, next.codePoint, wanted);
  }
  return out.take();
}

} // namespace

bool isLetter(char32_t character) {
  return inCategories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool isDigit(char32_t character) {
  // Python counts some of these, by a property that utf8proc lacks.
  if (utf8proc_category(character) == UTF8PROC_CATEGORY_NO)
    unsupported("asking whether U+{:04X} is a digit", static_cast<uint32_t>(character));
  return utf8proc_category(character) == UTF8PROC_CATEGORY_ND;
}

bool isPrintable(char32_t character) {
  return character == ' ' || inCategories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

std::string toUpper(std::string_view text) {
  return changeCase(text, [](std::string_view) { return Case::Upper; });
}

std::string toLower(std::string_view text) {
  return changeCase(text, [](std::string_view) { return Case::Lower; });
}

std::string capitalize(std::string_view text) {
  return changeCase(
      text, [](std::string_view before) { return before.empty() ? Case::Title : Case::Lower; });
}

std::string toTitle(std::string_view text) {
  return changeCase(text, [](std::string_view before) {
    return !before.empty() && isCased(lastCharacter(before).codePoint) ? Case::Lower : Case::Title;
  });
}

} // namespace attnrt::jinja
