#pragma once

#include "runtime/jinja/value.h"
#include "runtime/support/json.h"

#include <optional>
#include <string>

namespace attnrt::jinja {

/// None of its strings is the template's own.
Value toValue(const Json &json);

/// The arguments of Python's json.dumps.
struct JsonStyle {
  bool asciiOnly = false;
  std::optional<std::string> indent;
  std::string itemSeparator = ", ";
  std::string keySeparator = ": ";
  bool sortKeys = false;
};

std::string writeJson(const Value &value, const JsonStyle &style);

} // namespace attnrt::jinja
