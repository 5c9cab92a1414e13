#include "runtime/jinja/printing.h"

#include "runtime/jinja/failure.h"
#include "runtime/jinja/letters.h"
#include "runtime/jinja/operators.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <cmath>

namespace attnrt::jinja {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

/// fmt, like Python, gives the shortest digits and uses an exponent outside [1e-4, 1e16).
std::string floatRepr(double number) {
  if (std::isnan(number))
    return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == kAbsent ? text + ".0" : text;
}

void printQuoted(TextBuilder &out, std::string_view text) {
  const char32_t mark = text.find('\'') != kAbsent && text.find('"') == kAbsent ? U'"' : U'\'';
  out << mark;
  forEachCharacter(text, [&](char32_t character) {
    const auto code = static_cast<uint32_t>(character);
    if (character == mark || character == '\\')
      out << "\\" << character;
    else if (isPrintable(character))
      out << character;
    else if (character == '\n' || character == '\r' || character == '\t')
      out << (character == '\n' ? "\\n" : character == '\r' ? "\\r" : "\\t");
    else if (code < 0x100)
      out << fmt::format("\\x{:02x}", code);
    else
      out << (code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code));
  });
  out << mark;
}

void printItems(TextBuilder &out, std::span<const Value> items, std::string_view open,
                std::string_view close) {
  out << open;
  for (const Value &item : items)
    printRepr(out << (&item == items.data() ? "" : ", "), item);
  out << close;
}

void printDict(TextBuilder &out, const Dict &dict) {
  std::string_view separator;
  out << "{";
  for (const auto &[key, value] : dict.entries()) {
    printRepr(out << std::exchange(separator, ", "), key);
    printRepr(out << ": ", value);
  }
  out << "}";
}

/// `next` counts the fields without a name so far, and is -1 once a field has had a number.
const Value &findField(std::string_view name, const Arguments &arguments, int64_t &next) {
  if (name.find_first_not_of("0123456789") != kAbsent) {
    const Value *value = arguments.findNamed(name);
    if (value == nullptr)
      invalid("format has no argument {}", quote(name));
    return *value;
  }
  if (name.empty() ? next < 0 : next > 0)
    invalid("format cannot mix fields with and without numbers");
  if (!name.empty())
    next = -1;
  const int64_t index = name.empty() ? next++ : std::stoll(std::string(name.substr(0, 18)));
  if (index >= std::ssize(arguments.positional))
    invalid("format has no argument {}", index);
  return arguments.positional[index];
}

} // namespace

void print(TextBuilder &out, const Value &value) {
  if (value.isString())
    out.copy(value);
  else if (value.is(Type::Int)) // Some templates number their special tokens.
    out.own(std::to_string(value.integer()));
  else if (!value.is(Type::Undefined))
    printRepr(out, value);
}

void printRepr(TextBuilder &out, const Value &value) {
  switch (value.type()) {
  case Type::Undefined:
    out << "Undefined";
    return;
  case Type::None:
    out << "None";
    return;
  case Type::Bool:
    out << (value.isTrue() ? "True" : "False");
    return;
  case Type::Int:
    out << std::to_string(value.integer());
    return;
  case Type::Float:
    out << floatRepr(value.number());
    return;
  case Type::LargeInt:
    out << value.text();
    return;
  case Type::String:
    return printQuoted(out, value.text());
  case Type::Markup:
    printQuoted(out << "Markup(", value.text());
    out << ")";
    return;
  case Type::List:
    return printItems(out, value.items(), "[", "]");
  case Type::Tuple:
    return printItems(out, value.items(), "(", value.length() == 1 ? ",)" : ")");
  case Type::Keys:
  case Type::Values:
  case Type::Items:
    return printItems(out << value.typeName(), value.items(), "([", "])");
  case Type::Dict:
    return printDict(out, value.as<Dict>());
  default:
    unsupported("printing a {}", value.typeName());
  }
}

Value toString(const Value &value) {
  if (value.isString())
    return value;
  TextBuilder out;
  print(out, value);
  return out.finish();
}

Value formatBraces(const Value &format, const Arguments &arguments) {
  std::string_view pattern = format.text();
  Budget::spendOnCharacters(pattern.size());
  TextBuilder out;
  int64_t next = 0;
  for (size_t brace = 0; (brace = pattern.find_first_of("{}")) != kAbsent;) {
    out.copy(format, pattern.substr(0, brace));
    pattern.remove_prefix(brace);
    if (pattern.starts_with("{{") || pattern.starts_with("}}")) {
      out.copy(format, pattern.substr(0, 1));
      pattern.remove_prefix(2);
      continue;
    }
    const size_t close = pattern.find('}');
    if (close == 0 || close == kAbsent)
      invalid("a brace in the format has no partner");
    std::string_view name = pattern.substr(1, close - 1);
    const bool repr = name.ends_with("!r");
    if (repr || name.ends_with("!s"))
      name.remove_suffix(2);
    if (name.find_first_of("{!:.[") != kAbsent)
      unsupported("the format field {}", quote(pattern.substr(0, close + 1)));
    (repr ? printRepr : print)(out, findField(name, arguments, next));
    pattern.remove_prefix(close + 1);
  }
  return out.copy(format, pattern).finish();
}

Value formatPercent(const Value &format, const Value &values) {
  std::string_view pattern = format.text();
  std::span<const Value> left = values.is(Type::Tuple) ? values.items() : std::span(&values, 1);
  TextBuilder out;
  for (size_t sign = 0; (sign = pattern.find('%')) != kAbsent; pattern.remove_prefix(sign + 2)) {
    out.copy(format, pattern.substr(0, sign));
    const std::string_view field = pattern.substr(sign, 2);
    if (field == "%%") {
      out.copy(format, field.substr(1));
      continue;
    }
    if (field != "%s" && field != "%r" && field != "%d")
      unsupported("the format that starts {}", quote(pattern.substr(sign, 8)));
    if (left.empty())
      invalid("the format needs more values");
    if (field == "%d")
      print(out, truncate(left.front()));
    else
      (field == "%r" ? printRepr : print)(out, left.front());
    left = left.subspan(1);
  }
  // Python takes whatever has items by key for a mapping, which the format need not use.
  const bool mapping = values.is(Type::Dict) || values.is(Type::List) || values.is(Type::Range) ||
                       values.is(Type::Undefined);
  if (!left.empty() && !mapping)
    invalid("the format takes fewer values");
  return out.copy(format, pattern).finish();
}

} // namespace attnrt::jinja
