#include "runtime/jinja/access.h"
#include "runtime/jinja/builtins.h"
#include "runtime/jinja/failure.h"
#include "runtime/jinja/json.h"
#include "runtime/jinja/letters.h"
#include "runtime/jinja/operators.h"
#include "runtime/jinja/printing.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace attnrt::jinja {
namespace {

Value withDefault(const Value &subject, const Arguments &arguments) {
  const auto [fallback, ifFalse] = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return subject.is(Type::Undefined) || (ifFalse.isTrue() && !subject.isTrue()) ? fallback
                                                                                : subject;
}

Value string(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  return toString(subject);
}

Value safe(const Value &subject, const Arguments &arguments) {
  return TextBuilder().copy(string(subject, arguments)).finish(Type::Markup);
}

Value escape(const Value &subject, const Arguments &arguments) {
  return escapeHtml(string(subject, arguments));
}

template <std::string (*Convert)(std::string_view)>
Value converted(const Value &subject, const Arguments &arguments) {
  const Value text = string(subject, arguments);
  return text.derived(Convert(text.text()), text.type());
}

/// Unlike str.title, this starts a word only after white space, a hyphen or a bracket.
Value title(const Value &subject, const Arguments &arguments) {
  TextBuilder out;
  std::string word;
  const auto endWord = [&] {
    const size_t first = offsetOfCharacter(word, 1);
    out << toUpper(word.substr(0, first)) << toLower(word.substr(first));
    word.clear();
  };
  const Value text = string(subject, arguments);
  forEachCharacter(text.text(), [&](char32_t character) {
    if (!isSpace(character) && std::u32string_view(U"-({[<").find(character) == std::string::npos)
      return appendUtf8(word, character);
    endWord();
    out << character;
  });
  endWord();
  return text.derived(out.take());
}

Value trim(const Value &subject, const Arguments &arguments) {
  const auto [characters] = arguments.bind({{"chars", Value()}});
  const Value text = toString(subject);
  return text.part(characters.is(Type::None) ? strip(text.text(), Side::Both)
                                             : strip(text.text(), Side::Both, characters.string()));
}

Value replaced(const Value &subject, const Arguments &arguments) {
  const auto [from, to, limit] = arguments.bind({{"old"}, {"new"}, {"count", Value()}});
  return replace(toString(subject), toString(from).text(), toString(to),
                 limit.is(Type::None) ? -1 : limit.integer());
}

Value format(const Value &subject, const Arguments &arguments) {
  if (!arguments.named.empty())
    unsupported("the filter 'format' with named arguments");
  return compute(Operator::Modulo, toString(subject),
                 Value::sequence(arguments.positional, Type::Tuple));
}

/// A number of spaces, or the text itself.
std::string indentation(const Value &width) {
  if (width.is(Type::Markup))
    unsupported("indenting with a string marked safe");
  return width.isString() ? width.text() : compute(Operator::Multiply, " ", width.integer()).text();
}

Value indent(const Value &subject, const Arguments &arguments) {
  const auto bound = arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const std::string margin = indentation(bound[0]);
  TextBuilder out;
  bool first = true;
  const Value text = (TextBuilder().copy(subject, subject.string()) << "\n").finish();
  splitLines(text.text(), false, [&](std::string_view line) {
    const bool indented = first ? bound[1].isTrue() : bound[2].isTrue() || !line.empty();
    out.own(std::exchange(first, false) ? "" : "\n");
    (indented ? out.own(margin) : out).copy(text, line);
  });
  return out.finish(subject.type());
}

/// The filter of transformers, which differs from Jinja2's.
Value toJson(const Value &subject, const Arguments &arguments) {
  const auto [asciiOnly, width, separators, sortKeys] = arguments.bind({{"ensure_ascii", false},
                                                                        {"indent", Value()},
                                                                        {"separators", Value()},
                                                                        {"sort_keys", false}});
  JsonStyle style{.asciiOnly = asciiOnly.isTrue(), .sortKeys = sortKeys.isTrue()};
  if (!width.is(Type::None)) {
    style.indent = indentation(width);
    style.itemSeparator = ",";
  }
  if (!separators.is(Type::None)) {
    const std::vector<Value> pair = collect(separators);
    if (pair.size() != 2)
      invalid("expected 2 separators, found {}", pair.size());
    style.itemSeparator = pair[0].string();
    style.keySeparator = pair[1].string();
  }
  std::string text = writeJson(subject, style);
  return subject.isString() ? subject.derived(std::move(text)) : Value(std::move(text));
}

/// What Python's int, or else its float, reads in a string.
std::optional<Value> parseNumber(std::string_view text) {
  text = strip(text, Side::Both);
  bool unusual = false;
  forEachCharacter(text, [&](char32_t c) { unusual |= c == '_' || (c >= 0x80 && isDigit(c)); });
  if (text.starts_with('+') && !text.starts_with("+-"))
    text.remove_prefix(1);
  const char *begin = text.data();
  const char *end = begin + text.size();
  int64_t whole = 0;
  if (const auto read = std::from_chars(begin, end, whole);
      read.ptr == end && read.ec == std::errc())
    return whole;
  double real = 0;
  const auto read = std::from_chars(begin, end, real);
  if (read.ptr == end && read.ec == std::errc() && !text.ends_with(')')) // not "nan(1)"
    return real;
  if (read.ec == std::errc::result_out_of_range ||
      (unusual && std::ranges::none_of(text, [](char c) { return c > '_' && c != 'e'; })))
    unsupported("reading {} as a number", quote(text));
  return {};
}

std::optional<Value> toNumber(const Value &value) {
  if (value.defined().isString())
    return parseNumber(value.text());
  return value.isNumber() || value.is(Type::LargeInt) ? std::optional(value) : std::nullopt;
}

Value toInt(const Value &subject, const Arguments &arguments) {
  const auto [fallback, base] = arguments.bind({{"default", 0}, {"base", 10}});
  if (!equal(base, 10))
    unsupported("the filter 'int' with a base");
  const std::optional<Value> number = toNumber(subject);
  if (!number || (number->is(Type::Float) && !std::isfinite(number->number())))
    return fallback;
  return truncate(*number);
}

Value toFloat(const Value &subject, const Arguments &arguments) {
  const auto [fallback] = arguments.bind({{"default", 0.0}});
  const std::optional<Value> number = toNumber(subject);
  if (number && subject.isString() && strip(subject.text(), Side::Both).starts_with('-'))
    return -std::fabs(number->number()); // also for "-0"
  return number ? Value(number->number()) : fallback;
}

Value absolute(const Value &subject, const Arguments &arguments) {
  arguments.expectNone();
  if (subject.isInteger())
    return subject.integer() < 0 ? negate(subject) : Value(subject.integer());
  return std::fabs(subject.number());
}

Value rounded(const Value &subject, const Arguments &arguments) {
  const auto [precision, method] = arguments.bind({{"precision", 0}, {"method", "common"}});
  if (method.string() != "common" || !precision.isInteger() || precision.integer() < 0 ||
      precision.integer() > 100)
    unsupported("the filter 'round' with a method, or a precision outside 0 to 100");
  if (subject.isInteger())
    return subject.integer();
  const std::string digits = fmt::format("{:.{}f}", subject.number(), precision.integer());
  double result = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), result);
  return result;
}

constexpr NamedBuiltin kFilters[] = {{"abs", absolute},
                                     {"capitalize", converted<capitalize>},
                                     {"d", withDefault},
                                     {"default", withDefault},
                                     {"e", escape},
                                     {"escape", escape},
                                     {"float", toFloat},
                                     {"format", format},
                                     {"indent", indent},
                                     {"int", toInt},
                                     {"lower", converted<toLower>},
                                     {"replace", replaced},
                                     {"round", rounded},
                                     {"safe", safe},
                                     {"string", string},
                                     {"title", title},
                                     {"tojson", toJson},
                                     {"trim", trim},
                                     {"upper", converted<toUpper>}};

} // namespace

Builtin findFilter(std::string_view name) {
  const Builtin filter = findIn(kFilters, name);
  return filter != nullptr ? filter : findSequenceFilter(name);
}

} // namespace attnrt::jinja
