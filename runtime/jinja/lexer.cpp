#include "runtime/jinja/lexer.h"

#include "runtime/jinja/failure.h"
#include "runtime/jinja/letters.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace attnrt::jinja {
namespace {

constexpr size_t kAbsent = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";

/// Reads the digits of an escape such as \x41, after its letter.
char32_t readCode(std::string_view &text, size_t digits, int base) {
  const std::string_view code = text.substr(0, digits);
  uint32_t value = 0;
  const size_t read =
      std::from_chars(code.data(), code.data() + code.size(), value, base).ptr - code.data();
  if ((base == 16 && read != digits) || value > 0x10FFFF)
    invalid("the escape's code {} is not valid", quote(code));
  if (value >= 0xD800 && value <= 0xDFFF)
    unsupported("the surrogate U+{:04X}", value);
  text.remove_prefix(read);
  return value;
}

/// Python's escapes. One that it does not know keeps its backslash.
std::string unescape(std::string_view text) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  std::string out;
  for (size_t slash = 0; (slash = text.find('\\')) != kAbsent;) {
    out += text.substr(0, slash);
    const char letter = text[slash + 1];
    const bool octal = letter >= '0' && letter <= '7';
    text.remove_prefix(slash + (octal ? 1 : 2));
    if (octal)
      appendUtf8(out, readCode(text, 3, 8));
    else if (letter == 'x' || letter == 'u' || letter == 'U')
      appendUtf8(out, readCode(text, letter == 'x' ? 2 : letter == 'u' ? 4 : 8, 16));
    else if (letter == 'N' || (letter & 0x80) != 0)
      unsupported("a backslash before N, or before a character outside ASCII,");
    else if (const size_t place = kLetters.find(letter); place != kAbsent)
      out += kMeanings[place];
    else if (letter != '\n')
      out += {'\\', letter};
  }
  return out.append(text);
}

class Lexer {
public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    try {
      while (!rest_.empty())
        readTextAndTag();
    } catch (Failure &failure) {
      failure.line = line_;
      throw;
    }
    tokens_.push_back({Token::End, "", line_});
    return std::move(tokens_);
  }

private:
  std::string_view take(size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void takeToken(Token::Kind kind, size_t bytes) {
    const int line = line_;
    tokens_.push_back({kind, std::string(take(bytes)), line});
  }

  void skipSpace() { take(rest_.size() - strip(rest_, Side::Left).size()); }
  char previous() const { return rest_.size() == source_.size() ? '\n' : *(rest_.data() - 1); }

  /// The length of an opening such as `{%-` at the start of `text`.
  static size_t openingBytes(std::string_view text) {
    return text.substr(2).starts_with('-') || text.substr(2).starts_with('+') ? 3 : 2;
  }

  /// Takes the text before the opening at `end`, less the white space that the opening trims.
  void takeText(size_t end) {
    std::string_view text = rest_.substr(0, end);
    const std::string_view opening = rest_.substr(text.size(), 3);
    const size_t lineStart = text.rfind('\n') + 1;
    if (opening.ends_with('-'))
      text = strip(text, Side::Right);
    else if (!opening.empty() && !opening.starts_with("{{") && !opening.ends_with('+') &&
             (lineStart > 0 || previous() == '\n') &&
             strip(text.substr(lineStart), Side::Left).empty())
      text = text.substr(0, lineStart);
    if (!text.empty())
      tokens_.push_back({Token::Text, std::string(text), line_});
    take(end);
  }

  /// Takes `}}`, `%}` or `#}`, with its sign and the white space that it trims.
  bool takeClosing(std::string_view closing) {
    const bool trims = closing != "}}";
    const bool minus = rest_.starts_with('-');
    const size_t sign = minus || (trims && rest_.starts_with('+')) ? 1 : 0;
    if (!rest_.substr(sign).starts_with(closing))
      return false;
    take(sign + 2);
    if (minus)
      skipSpace();
    else if (trims && sign == 0 && rest_.starts_with('\n'))
      take(1);
    return true;
  }

  /// If `text` starts with a tag of this one word: the offset of its closing.
  static std::optional<size_t> matchTag(std::string_view text, std::string_view word) {
    std::string_view rest = strip(text.substr(openingBytes(text)), Side::Left);
    if (!text.starts_with("{%") || !rest.starts_with(word))
      return {};
    rest = strip(rest.substr(word.size()), Side::Left);
    const bool closes =
        rest.starts_with("%}") || rest.starts_with("-%}") || rest.starts_with("+%}");
    return closes ? std::optional(text.size() - rest.size()) : std::nullopt;
  }

  void readTextAndTag() {
    size_t start = rest_.find('{');
    while (start != kAbsent && rest_.substr(start + 1, 1).find_first_of("{%#") == kAbsent)
      start = rest_.find('{', start + 1);
    takeText(start);
    if (rest_.starts_with("{#"))
      skipComment();
    else if (const auto closing = rest_.empty() ? std::nullopt : matchTag(rest_, "raw"))
      readRaw(*closing);
    else if (!rest_.empty())
      readTag(rest_.starts_with("{{"));
  }

  void skipComment() {
    take(openingBytes(rest_));
    const size_t end = rest_.find("#}");
    if (end == kAbsent)
      invalid("a comment is not closed");
    take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    takeClosing("#}");
  }

  void readRaw(size_t closing) {
    take(closing);
    if (rest_.starts_with("%}")) // Jinja2 keeps the line end after this one tag.
      take(2);
    else
      takeClosing("%}");
    for (size_t start = 0; (start = rest_.find("{%", start)) != kAbsent; ++start)
      if (const std::optional<size_t> end = matchTag(rest_.substr(start), "endraw")) {
        takeText(start);
        take(*end);
        takeClosing("%}");
        return;
      }
    invalid("expected endraw");
  }

  void readTag(bool output) {
    takeToken(output ? Token::OutputStart : Token::TagStart, openingBytes(rest_));
    // Inside brackets, `}}` closes two dicts.
    int brackets = 0;
    for (skipSpace(); !rest_.empty(); skipSpace()) {
      if (const int line = line_; brackets <= 0 && takeClosing(output ? "}}" : "%}"))
        return tokens_.push_back({output ? Token::OutputEnd : Token::TagEnd, "", line});
      const char next = rest_.front();
      brackets += next == '(' || next == '[' || next == '{' ? 1 : 0;
      brackets -= next == ')' || next == ']' || next == '}' ? 1 : 0;
      if (next == '\'' || next == '"')
        readString();
      else if (kDigits.find(next) != kAbsent)
        readNumber();
      else if (const size_t bytes = nameBytes(); bytes > 0)
        takeToken(Token::Name, bytes);
      else
        readSign();
    }
  }

  size_t nameBytes() const {
    size_t bytes = 0;
    while (bytes < rest_.size()) {
      const Utf8Character next = firstCharacter(rest_.substr(bytes));
      if (rest_[bytes] != '_' && kDigits.find(rest_[bytes]) == kAbsent && !isLetter(next.codePoint))
        break;
      bytes += next.bytes;
    }
    return bytes;
  }

  void readString() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_.front())
      end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size())
      invalid("a string is not closed");
    tokens_.push_back({Token::String, unescape(rest_.substr(1, end - 1)), line_});
    take(end + 1);
  }

  bool hasAt(size_t offset, std::string_view characters) const {
    return offset < rest_.size() && characters.find(rest_[offset]) != kAbsent;
  }

  /// The end of a run of digits, with single underscores between them.
  size_t skipDigits(size_t end) const {
    while (hasAt(end, kDigits))
      end += hasAt(end + 1, "_") && hasAt(end + 2, kDigits) ? 2 : 1;
    return end;
  }

  void readNumber() {
    if (hasAt(0, "0") && hasAt(1, "bBoOxX"))
      unsupported("a number that is not decimal");
    const size_t whole = skipDigits(0);
    size_t end = whole;
    if (previous() != '.') { // `pairs.0.1` is two indices
      if (hasAt(end, ".") && hasAt(end + 1, kDigits))
        end = skipDigits(end + 1);
      if (const size_t digits = end + (hasAt(end + 1, "+-") ? 2 : 1);
          hasAt(end, "eE") && hasAt(digits, kDigits))
        end = skipDigits(digits);
    }
    takeToken(end == whole ? Token::Integer : Token::Float, end);
    std::erase(tokens_.back().text, '_');
  }

  void readSign() {
    for (const std::string_view pair : {"//", "**", "==", "!=", ">=", "<="})
      if (rest_.starts_with(pair))
        return takeToken(Token::Sign, 2);
    if (!hasAt(0, "+-*/%~[](){}<>=.:|,"))
      invalid("unexpected {}", quote(rest_.substr(0, firstCharacter(rest_).bytes)));
    takeToken(Token::Sign, 1);
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

} // namespace

std::vector<Token> tokenize(std::string_view source) {
  std::string text = replace(replace(source, "\r\n", "\n"), "\r", "\n").text();
  if (text.ends_with('\n'))
    text.pop_back();
  return Lexer(text).run();
}

} // namespace attnrt::jinja
