#include "runtime/jinja/json.h"

#include "runtime/jinja/failure.h"
#include "runtime/jinja/operators.h"
#include "runtime/jinja/printing.h"
#include "runtime/jinja/strings.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace attnrt::jinja {
namespace {

class Writer {
public:
  explicit Writer(const JsonStyle &style) : style_(style) {}
  std::string take() { return out_.take(); }

  void write(const Value &value, int depth) {
    if (value.isString())
      writeString(value.text());
    else if (value.is(Type::List) || value.is(Type::Tuple))
      writeArray(value.items(), depth);
    else if (value.is(Type::Dict))
      writeObject(value.as<Dict>(), depth);
    else
      out_ << scalar(value);
  }

private:
  static std::string scalar(const Value &value) {
    if (value.is(Type::None) || value.is(Type::Bool))
      return value.is(Type::None) ? "null" : value.isTrue() ? "true" : "false";
    if (!value.isNumber() && !value.is(Type::LargeInt))
      value.expected("a value that JSON can hold");
    if (value.is(Type::Float) && !std::isfinite(value.number()))
      return std::isnan(value.number()) ? "NaN" : value.number() > 0 ? "Infinity" : "-Infinity";
    return toString(value).text();
  }

  void writeString(std::string_view text) {
    constexpr std::u32string_view kEscaped = U"\"\\\b\f\n\r\t";
    constexpr std::u32string_view kLetters = U"\"\\bfnrt";
    const auto writeUnit = [&](uint32_t unit) { out_ << fmt::format("\\u{:04x}", unit); };
    out_ << "\"";
    forEachCharacter(text, [&](char32_t character) {
      if (const size_t place = kEscaped.find(character); place != std::u32string_view::npos) {
        out_ << "\\" << kLetters[place];
      } else if (character >= ' ' && (character < 0x7F || !style_.asciiOnly)) {
        out_ << character;
      } else if (character < 0x10000) {
        writeUnit(character);
      } else {
        writeUnit(0xD800 + ((character - 0x10000) >> 10));
        writeUnit(0xDC00 + (character & 0x3FF));
      }
    });
    out_ << "\"";
  }

  void breakLine(int depth) {
    if (!style_.indent)
      return;
    out_ << "\n";
    for (int level = 0; level < depth; ++level)
      out_ << *style_.indent;
  }

  void writeArray(std::span<const Value> items, int depth) {
    out_ << "[";
    std::string_view separator;
    for (const Value &item : items) {
      out_ << std::exchange(separator, style_.itemSeparator);
      breakLine(depth + 1);
      write(item, depth + 1);
    }
    if (!items.empty())
      breakLine(depth);
    out_ << "]";
  }

  void writeObject(const Dict &dict, int depth) {
    std::vector<Value> keys;
    for (const auto &[key, value] : dict.entries())
      keys.push_back(key);
    if (style_.sortKeys)
      keys = sorted(keys, keys, false);
    out_ << "{";
    std::string_view separator;
    for (const Value &key : keys) {
      out_ << std::exchange(separator, style_.itemSeparator);
      breakLine(depth + 1);
      writeString(key.isString() ? key.text() : scalar(key));
      out_ << style_.keySeparator;
      write(*dict.find(key), depth + 1);
    }
    if (!keys.empty())
      breakLine(depth);
    out_ << "}";
  }

  const JsonStyle &style_;
  TextBuilder out_;
};

} // namespace

Value toValue(const Json &json) {
  if (json.is_object()) {
    auto dict = std::make_shared<Dict>();
    for (const auto &[key, member] : json.get_ref<const Json::object_t &>())
      dict->set(key, toValue(member));
    return {Type::Dict, std::move(dict)};
  }
  if (json.is_array()) {
    std::vector<Value> items;
    items.reserve(json.size());
    for (const Json &item : json)
      items.push_back(toValue(item));
    return Value::sequence(std::move(items));
  }
  if (json.is_string())
    return json.get<std::string>();
  if (json.is_binary())
    return {std::string(json.get_binary().begin(), json.get_binary().end()), Type::LargeInt};
  if (json.is_number_unsigned() && !std::in_range<int64_t>(json.get<uint64_t>()))
    return {toText(json), Type::LargeInt};
  if (json.is_number())
    return json.is_number_float() ? Value(json.get<double>()) : Value(json.get<int64_t>());
  return json.is_boolean() ? Value(json.get<bool>()) : Value();
}

std::string writeJson(const Value &value, const JsonStyle &style) {
  Writer writer(style);
  writer.write(value, 0);
  return writer.take();
}

} // namespace attnrt::jinja
