#include "tools/attn-serve/fields.h"

#include "runtime/support/utf8.h"
#include "tools/attn-serve/task.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace attnrt::serve {

void refuseValue(const std::string &param, std::string_view expected, const Json &found) {
  throw ApiError{.message = fmt::format("{}: expected {}, found {}",
                                        param.empty() ? "the body" : quote(param), expected,
                                        describeJson(found)),
                 .param = param,
                 .code = "invalid_value"};
}

void refuseUnsupported(const std::string &param, std::string_view detail) {
  throw ApiError{.message = fmt::format("{} is not supported{}", quote(param), detail),
                 .param = param,
                 .code = "unsupported_parameter"};
}

int64_t toInteger(const std::string &param, const Json &value, int64_t least, int64_t most) {
  // Some languages write 5 as 5.0.
  const bool isWhole =
      value.is_number_float()
          ? std::abs(value.get<double>()) < 0x1p63 && std::fmod(value.get<double>(), 1) == 0
          : value.is_number() && (!value.is_number_unsigned() || value.get<int64_t>() >= 0);
  if (!isWhole || value.get<int64_t>() < least || value.get<int64_t>() > most)
    refuseValue(param, fmt::format("a whole number from {} to {}", least, most), value);
  return value.get<int64_t>();
}

float toNumber(const std::string &param, const Json &value, double least, double most) {
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > most)
    refuseValue(param, fmt::format("a number from {} to {}", least, most), value);
  return value.get<float>();
}

Fields::Fields(const Json &object, std::string path) : object_(object), path_(std::move(path)) {
  if (!object.is_object())
    refuseValue(path_, "an object", object);
}

std::string Fields::pathOf(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

const Json *Fields::find(const char *key) {
  known_.insert(key);
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

const Json &Fields::require(const char *key) {
  if (const Json *value = find(key))
    return *value;
  throw ApiError{.message = fmt::format("{} is missing", quote(pathOf(key))),
                 .param = pathOf(key),
                 .code = "missing_required_parameter"};
}

std::optional<bool> Fields::boolean(const char *key) {
  const Json *value = find(key);
  if (value != nullptr && !value->is_boolean())
    refuseValue(pathOf(key), "true or false", *value);
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<int64_t> Fields::integer(const char *key, int64_t least, int64_t most) {
  const Json *value = find(key);
  return value != nullptr ? std::optional(toInteger(pathOf(key), *value, least, most))
                          : std::nullopt;
}

std::optional<float> Fields::number(const char *key, double least, double most) {
  const Json *value = find(key);
  return value != nullptr ? std::optional(toNumber(pathOf(key), *value, least, most))
                          : std::nullopt;
}

const std::string &Fields::text(const char *key) {
  const Json &value = require(key);
  if (!value.is_string())
    refuseValue(pathOf(key), "a string", value);
  return value.get_ref<const std::string &>();
}

void Fields::allowOnly(const char *key, std::initializer_list<const char *> values) {
  const Json *value = find(key);
  if (value != nullptr &&
      std::ranges::none_of(values, [&](const char *off) { return *parseJson(off, key) == *value; }))
    refuseUnsupported(pathOf(key),
                      fmt::format("; leave it out, or set it to {}", fmt::join(values, " or ")));
}

void Fields::ignore(std::initializer_list<const char *> keys) {
  known_.insert(keys.begin(), keys.end());
}

void Fields::finish() const {
  for (const auto &[key, value] : object_.get_ref<const Json::object_t &>())
    if (!value.is_null() && !known_.contains(key))
      refuseUnsupported(pathOf(key), "; leave it out");
}

} // namespace attnrt::serve
