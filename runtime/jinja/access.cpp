#include "runtime/jinja/access.h"

#include "runtime/jinja/builtins.h"
#include "runtime/jinja/failure.h"
#include "runtime/jinja/loop.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/utf8.h"

#include <algorithm>

namespace attnrt::jinja {
namespace {

Value absent(const Value &object, std::string_view name) {
  return Value::undefined(fmt::format("the {} has no {}", object.typeName(), quote(name)));
}

/// What Python's getattr finds.
std::optional<Value> findAttribute(const Value &object, std::string_view name) {
  if (object.is(Type::Loop))
    return object.as<Loop>().attribute(object, name);
  if (!object.is(Type::Namespace))
    return findMethod(object, name);
  const Value *value = name.starts_with('_') ? nullptr : object.as<Dict>().findName(name);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

/// The characters of a string in [first, first + count).
std::string_view substring(const Value &string, int64_t first, int64_t count) {
  std::string_view text = string.text();
  if (string.length() == std::ssize(text))
    return text.substr(first, count);
  text.remove_prefix(offsetOfCharacter(text, first));
  return text.substr(0, offsetOfCharacter(text, count));
}

/// The indices first, first + step, ... that a slice picks.
struct Stride {
  int64_t first;
  int64_t step;
  int64_t count;
};

Stride resolveSlice(int64_t length, const Value &start, const Value &stop, const Value &stride) {
  const int64_t step =
      stride.is(Type::None) ? 1 : std::clamp(stride.integer(), -length - 1, length + 1);
  if (step == 0)
    invalid("a slice's step cannot be 0");
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = length + lowest;
  const auto resolve = [&](const Value &bound, int64_t fallback) {
    if (bound.is(Type::None))
      return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const int64_t first = resolve(start, step > 0 ? lowest : highest);
  const int64_t end = resolve(stop, step > 0 ? highest : lowest);
  const int64_t span = step > 0 ? end - first : first - end;
  return {first, step, span > 0 ? (span - 1) / std::abs(step) + 1 : 0};
}

} // namespace

Value getAttribute(const Value &object, std::string_view name) {
  if (std::optional<Value> attribute = findAttribute(object.defined(), name))
    return *attribute;
  const Value *item = object.is(Type::Dict) ? object.as<Dict>().findName(name) : nullptr;
  if (item != nullptr && name.starts_with("__") && name.ends_with("__"))
    unsupported("the attribute {}", quote(name));
  return item != nullptr ? *item : absent(object, name);
}

Value getItem(const Value &object, const Value &key) {
  if (object.defined().is(Type::Dict) && !key.is(Type::List) && !key.is(Type::Dict))
    if (const Value *item = object.as<Dict>().find(key))
      return *item;
  if (key.isString()) {
    std::optional<Value> attribute = findAttribute(object, key.text());
    return attribute ? *attribute : absent(object, key.text());
  }
  if (object.isIndexable() && key.isInteger()) {
    const int64_t index = key.integer() + (key.integer() < 0 ? object.length() : 0);
    if (index >= 0 && index < object.length())
      return object.isString() ? object.part(substring(object, index, 1)) : object.items()[index];
  }
  return Value::undefined(
      fmt::format("the {} has no item {}", object.typeName(),
                  key.isInteger() ? std::to_string(key.integer()) : "of that kind"));
}

Value getSlice(const Value &object, const Value &start, const Value &stop, const Value &step) {
  if (!object.isIndexable())
    object.expected("a string or a list to slice");
  const Stride stride = resolveSlice(object.length(), start, stop, step);
  if (!object.isString()) {
    std::vector<Value> items;
    items.reserve(stride.count);
    for (int64_t i = 0; i < stride.count; ++i)
      items.push_back(object.items()[stride.first + i * stride.step]);
    return Value::sequence(std::move(items), object.type());
  }
  if (stride.step == 1)
    return object.part(substring(object, stride.first, stride.count));
  std::u32string characters;
  forEachCharacter(object.text(), [&](char32_t character) { characters += character; });
  TextBuilder out;
  for (int64_t i = 0; i < stride.count; ++i)
    out << characters[stride.first + i * stride.step];
  return object.derived(out.take(), object.type());
}

bool isIterable(const Value &value) {
  return value.isString() || value.isSequence() || value.is(Type::Dict) ||
         value.is(Type::Iterator) || value.is(Type::Undefined) || value.is(Type::Loop);
}

Producer iterate(const Value &value) {
  if (!isIterable(value) || value.is(Type::Loop))
    value.expected("something to iterate over");
  if (value.is(Type::Iterator))
    return [value] {
      const Nesting nesting;
      auto &iterator = value.as<Iterator>();
      if (std::exchange(iterator.running, true))
        invalid("a generator reads from itself");
      std::optional<Value> item = iterator.next();
      iterator.running = false;
      return item;
    };
  return [value, place = size_t{0}]() mutable -> std::optional<Value> {
    Budget::spend(1);
    if (!value.isString()) {
      if (std::cmp_equal(place, value.length()))
        return {};
      return value.is(Type::Dict) ? value.as<Dict>().entries()[place++].first
                                  : value.items()[place++];
    }
    const std::string_view rest = std::string_view(value.text()).substr(place);
    if (rest.empty())
      return {};
    const size_t bytes = firstCharacter(rest).bytes;
    place += bytes;
    return TextBuilder().copy(value, rest.substr(0, bytes)).finish();
  };
}

std::vector<Value> collect(const Value &value) {
  Allocation allocation;
  std::vector<Value> items;
  const Producer next = iterate(value);
  for (std::optional<Value> item = next(); item; item = next()) {
    allocation.grow(sizeof(Value));
    items.push_back(*std::move(item));
  }
  return items;
}

Value viewOf(const Value &dict, Type view) {
  if (!dict.is(Type::Dict))
    dict.expected("a dict");
  std::vector<Value> items;
  for (const auto &[key, value] : dict.as<Dict>().entries())
    items.push_back(view == Type::Items  ? Value::sequence({key, value}, Type::Tuple)
                    : view == Type::Keys ? key
                                         : value);
  return Value::sequence(std::move(items), view);
}

} // namespace attnrt::jinja
