#pragma once

#include "runtime/jinja/arguments.h"
#include "runtime/jinja/value.h"

// Values as text. What Python would print with its address is not supported.
namespace attnrt::jinja {

/// Python's str and repr.
void print(TextBuilder &out, const Value &value);
void printRepr(TextBuilder &out, const Value &value);
/// A string stays as it is, and keeps its mark.
Value toString(const Value &value);

/// `format.format(...)` and `format % values`, without widths and precisions.
Value formatBraces(const Value &format, const Arguments &arguments);
Value formatPercent(const Value &format, const Value &values);

} // namespace attnrt::jinja
