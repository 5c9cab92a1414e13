#include "runtime/jinja/access.h"
#include "runtime/jinja/builtins.h"
#include "runtime/jinja/failure.h"
#include "runtime/jinja/letters.h"
#include "runtime/jinja/operators.h"
#include "runtime/jinja/printing.h"
#include "runtime/jinja/strings.h"

#include <algorithm>

namespace attnrt::jinja {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

std::optional<std::string_view> stringOrNone(const Value &value) {
  return value.is(Type::None) ? std::nullopt : std::optional<std::string_view>(value.string());
}

template <std::string (*Convert)(std::string_view)>
Value converted(const Value &self, const Arguments &arguments) {
  arguments.expectNone();
  return self.derived(Convert(self.text()));
}

template <bool (*Holds)(char32_t)>
Value allCharacters(const Value &self, const Arguments &arguments) {
  arguments.expectNone();
  bool all = self.isTrue();
  forEachCharacter(self.text(), [&](char32_t character) { all = all && Holds(character); });
  return all;
}

template <Side side>
Value stripped(const Value &self, const Arguments &arguments) {
  const auto [characters] = arguments.bind({{"chars", Value()}});
  return self.part(strip(self.text(), side, stringOrNone(characters)));
}

template <Side side>
Value pieces(const Value &self, const Arguments &arguments) {
  const auto [separator, limit] = arguments.bind({{"sep", Value()}, {"maxsplit", -1}});
  if (stringOrNone(separator) == "")
    invalid("the separator is empty");
  std::vector<Value> items;
  split(self.text(), stringOrNone(separator), limit.integer(), side,
        [&](std::string_view piece) { items.push_back(self.part(piece)); });
  if (side == Side::Right)
    std::ranges::reverse(items);
  return Value::sequence(std::move(items));
}

Value lines(const Value &self, const Arguments &arguments) {
  const auto [keepEnds] = arguments.bind({{"keepends", false}});
  std::vector<Value> items;
  splitLines(self.text(), keepEnds.isTrue(),
             [&](std::string_view line) { items.push_back(self.part(line)); });
  return Value::sequence(std::move(items));
}

/// The one argument of a method to which Python would also pass a range to search.
Value sought(const Arguments &arguments) {
  if (arguments.positional.size() > 1)
    unsupported("searching between a start and an end");
  return arguments.only("value");
}

bool hasAffix(std::string_view text, Side side, std::string_view affix) {
  Budget::spendOnBytes(affix.size());
  return side == Side::Left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value hasAnyAffix(const Value &self, const Arguments &arguments) {
  const Value affixes = sought(arguments);
  return std::ranges::any_of(
      affixes.is(Type::Tuple) ? affixes.items() : std::span(&affixes, 1),
      [&](const Value &affix) { return hasAffix(self.text(), side, affix.string()); });
}

template <Side side>
Value withoutAffix(const Value &self, const Arguments &arguments) {
  const Value affix = arguments.only("affix");
  if (!hasAffix(self.text(), side, affix.string()))
    return self;
  const size_t bytes = affix.text().size();
  const std::string_view text = self.text();
  return self.part(text.substr(side == Side::Left ? bytes : 0, text.size() - bytes));
}

template <Side side>
size_t offsetOf(const Value &self, const Value &part) {
  return (side == Side::Left ? findFirst : findLast)(self.text(), part.string());
}

template <Side side, bool required>
Value position(const Value &self, const Arguments &arguments) {
  const size_t offset = offsetOf<side>(self, sought(arguments));
  if (offset == kAbsent && required)
    invalid("the string does not hold that text");
  return offset == kAbsent ? -1 : countCharacters(std::string_view(self.text()).substr(0, offset));
}

template <Side side>
Value partition(const Value &self, const Arguments &arguments) {
  const Value separator = arguments.only("sep");
  if (separator.string().empty())
    invalid("the separator is empty");
  const size_t offset = offsetOf<side>(self, separator);
  if (offset == kAbsent)
    return Value::sequence({side == Side::Left ? self : "", "", side == Side::Left ? "" : self},
                           Type::Tuple);
  const std::string_view text = self.text();
  const size_t bytes = separator.text().size();
  // Python gives the separator itself, but these bytes are not the template's own.
  Value middle = self.part(text.substr(offset, bytes));
  if (separator.is(Type::Markup))
    middle = TextBuilder().copy(middle).finish(Type::Markup);
  return Value::sequence(
      {self.part(text.substr(0, offset)), middle, self.part(text.substr(offset + bytes))},
      Type::Tuple);
}

Value occurrences(const Value &self, const Arguments &arguments) {
  const Value part = sought(arguments);
  if (part.string().empty())
    return self.length() + 1;
  int64_t count = -1;
  split(self.text(), part.text(), -1, Side::Left, [&](std::string_view) { ++count; });
  return count;
}

Value replaced(const Value &self, const Arguments &arguments) {
  const auto [from, to, limit] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  if (!to.isString())
    to.expected("a string");
  return replace(self, from.string(), to, limit.integer());
}

Value joined(const Value &self, const Arguments &arguments) {
  TextBuilder out;
  std::string_view separator;
  for (const Value &item : collect(arguments.only("iterable")))
    out.copy(self, std::exchange(separator, self.text())).copy(item, item.string());
  return out.finish();
}

Value formatted(const Value &self, const Arguments &arguments) {
  return formatBraces(self, arguments);
}

constexpr NamedBuiltin kStringMethods[] = {{"capitalize", converted<capitalize>},
                                           {"count", occurrences},
                                           {"endswith", hasAnyAffix<Side::Right>},
                                           {"find", position<Side::Left, false>},
                                           {"format", formatted},
                                           {"index", position<Side::Left, true>},
                                           {"isalpha", allCharacters<isLetter>},
                                           {"isdigit", allCharacters<isDigit>},
                                           {"isspace", allCharacters<isSpace>},
                                           {"join", joined},
                                           {"lower", converted<toLower>},
                                           {"lstrip", stripped<Side::Left>},
                                           {"partition", partition<Side::Left>},
                                           {"removeprefix", withoutAffix<Side::Left>},
                                           {"removesuffix", withoutAffix<Side::Right>},
                                           {"replace", replaced},
                                           {"rfind", position<Side::Right, false>},
                                           {"rindex", position<Side::Right, true>},
                                           {"rpartition", partition<Side::Right>},
                                           {"rsplit", pieces<Side::Right>},
                                           {"rstrip", stripped<Side::Right>},
                                           {"split", pieces<Side::Left>},
                                           {"splitlines", lines},
                                           {"startswith", hasAnyAffix<Side::Left>},
                                           {"strip", stripped<Side::Both>},
                                           {"title", converted<toTitle>},
                                           {"upper", converted<toUpper>}};

Value countItem(const Value &self, const Arguments &arguments) {
  const Value item = arguments.only("value");
  return std::ranges::count_if(self.items(), [&](const Value &each) { return equal(each, item); });
}

Value indexOfItem(const Value &self, const Arguments &arguments) {
  const Value item = sought(arguments);
  for (int64_t index = 0; index < self.length(); ++index)
    if (equal(self.items()[index], item))
      return index;
  invalid("the {} does not hold that item", self.typeName());
}

/// Nothing can change the original, so it will do.
Value copy(const Value &self, const Arguments &arguments) {
  arguments.expectNone();
  return self;
}

constexpr NamedBuiltin kListMethods[] = {
    {"count", countItem}, {"index", indexOfItem}, {"copy", copy}};

template <Type view>
Value dictView(const Value &self, const Arguments &arguments) {
  arguments.expectNone();
  return viewOf(self, view);
}

Value dictGet(const Value &self, const Arguments &arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", Value()}});
  const Value *found = self.as<Dict>().find(key);
  return found != nullptr ? *found : fallback;
}

constexpr NamedBuiltin kDictMethods[] = {{"get", dictGet},
                                         {"items", dictView<Type::Items>},
                                         {"keys", dictView<Type::Keys>},
                                         {"values", dictView<Type::Values>},
                                         {"copy", copy}};

/// All that Python gives a type. Names are between spaces.
struct Attributes {
  std::span<const NamedBuiltin> methods;
  std::string_view changing;
  std::string_view unsupported;
};

Attributes attributesOf(Type type) {
  constexpr auto kTupleMethods = std::span(kListMethods).first<2>();
  switch (type) {
  case Type::String:
  case Type::Markup:
    return {kStringMethods, "",
            " casefold center encode expandtabs format_map isalnum isascii isdecimal isidentifier"
            " islower isnumeric isprintable istitle isupper ljust maketrans rjust swapcase"
            " translate zfill "};
  case Type::List:
    return {kListMethods, " append clear extend insert pop remove reverse sort ", ""};
  case Type::Tuple:
    return {kTupleMethods, "", ""};
  case Type::Range:
    return {kTupleMethods, "", " start step stop "};
  case Type::Dict:
    return {kDictMethods, " clear pop popitem setdefault update ", " fromkeys "};
  case Type::Bool:
  case Type::Int:
  case Type::LargeInt:
  case Type::Float:
    return {{},
            "",
            " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex"
            " imag is_integer numerator real to_bytes "};
  case Type::Keys:
  case Type::Values:
  case Type::Items:
    return {{}, "", " isdisjoint mapping "};
  case Type::Iterator:
    return {{}, "", " close gi_running gi_suspended gi_yieldfrom send throw "};
  case Type::Macro:
    return {{}, "", " arguments caller catch_kwargs catch_varargs explicit_caller name "};
  default:
    return {};
  }
}

bool lists(std::string_view names, std::string_view name) {
  const size_t place = name.empty() || name.find(' ') != kAbsent ? kAbsent : names.find(name);
  return place != kAbsent && names.find(fmt::format(" {} ", name)) != kAbsent;
}

} // namespace

std::optional<Value> findMethod(const Value &object, std::string_view name) {
  const Attributes attributes = attributesOf(object.type());
  if (lists(attributes.changing, name))
    return Value::undefined(fmt::format(
        "'{}' would change the {}, which transformers does not allow", name, object.typeName()));
  const Builtin method = findIn(attributes.methods, name);
  if (lists(attributes.unsupported, name) || (method != nullptr && object.is(Type::Markup)))
    unsupported("{}.{}", object.typeName(), name);
  if (method == nullptr)
    return {};
  return makeFunction(
      [object, method](const Arguments &arguments) { return method(object, arguments); }, object);
}

} // namespace attnrt::jinja
