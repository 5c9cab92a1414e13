#include "runtime/jinja/failure.h"
#include "runtime/jinja/operators.h"
#include "runtime/jinja/printing.h"
#include "runtime/jinja/strings.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace attnrt::jinja {
namespace {

int64_t narrow(__int128 number) {
  if (number != static_cast<int64_t>(number))
    unsupported("an integer past 64 bits");
  return static_cast<int64_t>(number);
}

int64_t integerPower(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1)
      result = narrow(__int128{result} * base);
    if (exponent > 1)
      base = narrow(__int128{base} * base);
  }
  return result;
}

double floatPower(double base, double exponent) {
  if (base < 0 && exponent != std::trunc(exponent))
    unsupported("a complex number");
  const double result = std::pow(base, exponent);
  if (std::isinf(result) && std::isfinite(base) && std::isfinite(exponent))
    invalid("the power is out of range");
  return result;
}

Value computeFloats(Operator operation, double left, double right) {
  switch (operation) {
  case Operator::Add:
    return left + right;
  case Operator::Subtract:
    return left - right;
  case Operator::Multiply:
    return left * right;
  case Operator::Power:
    return floatPower(left, right);
  default:
    break;
  }
  if (right == 0)
    invalid("division by zero");
  if (operation == Operator::Divide)
    return left / right;
  // The remainder has the divisor's sign.
  const double remainder = std::fmod(left, right);
  const bool wraps = remainder != 0 && (remainder < 0) != (right < 0);
  if (operation == Operator::Modulo)
    return wraps ? remainder + right : std::copysign(remainder, right);
  const double nearly = (left - remainder) / right - (wraps ? 1 : 0);
  const double quotient = std::floor(nearly) + (nearly - std::floor(nearly) > 0.5 ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, left / right) : quotient;
}

Value computeIntegers(Operator operation, int64_t left, int64_t right) {
  const __int128 wide = left;
  switch (operation) {
  case Operator::Add:
    return narrow(wide + right);
  case Operator::Subtract:
    return narrow(wide - right);
  case Operator::Multiply:
    return narrow(wide * right);
  case Operator::Power:
    return right >= 0 ? Value(integerPower(left, right)) : computeFloats(operation, left, right);
  case Operator::Divide:
    if (std::max(std::fabs(left), std::fabs(right)) >= 0x1p53)
      unsupported("dividing integers past 53 bits with /");
    return computeFloats(operation, left, right);
  default:
    break;
  }
  if (right == 0)
    invalid("division by zero");
  const __int128 floor = wide / right - (wide % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
  return narrow(operation == Operator::FloorDivide ? floor : wide - floor * right);
}

bool isListOrTuple(const Value &value) { return value.is(Type::List) || value.is(Type::Tuple); }

Value addStrings(const Value &left, const Value &right) {
  if (left.is(Type::String) && right.is(Type::String))
    return TextBuilder().copy(left).copy(right).finish();
  return TextBuilder().copy(escapeHtml(left)).copy(escapeHtml(right)).finish(Type::Markup);
}

Value addSequences(const Value &left, const Value &right) {
  std::vector<Value> items;
  items.reserve(left.length() + right.length());
  for (const Value *part : {&left, &right})
    items.insert(items.end(), part->items().begin(), part->items().end());
  return Value::sequence(std::move(items), left.type());
}

Value repeat(const Value &value, int64_t times) {
  if (value.length() == 0)
    times = 0;
  if (value.isString()) {
    TextBuilder out;
    for (; times > 0; --times)
      out.copy(value);
    return out.finish(value.type());
  }
  Allocation allocation;
  std::vector<Value> items;
  for (; times > 0; --times) {
    allocation.grow(value.items().size_bytes());
    items.insert(items.end(), value.items().begin(), value.items().end());
  }
  return Value::sequence(std::move(items), value.type());
}

} // namespace

Value compute(Operator operation, const Value &left, const Value &right) {
  if (operation == Operator::Concatenate)
    return TextBuilder().copy(toString(left)).copy(toString(right)).finish();
  if (left.isInteger() && right.isInteger())
    return computeIntegers(operation, left.integer(), right.integer());
  if (left.isNumber() && right.isNumber())
    return computeFloats(operation, left.number(), right.number());
  if (operation == Operator::Add && left.isString() && right.isString())
    return addStrings(left, right);
  if (operation == Operator::Add && isListOrTuple(left) && left.type() == right.type())
    return addSequences(left, right);
  if (operation == Operator::Multiply && (left.isInteger() || right.isInteger())) {
    const Value &repeated = left.isInteger() ? right : left;
    if (repeated.isString() || isListOrTuple(repeated))
      return repeat(repeated, (left.isInteger() ? left : right).integer());
  }
  if (operation == Operator::Modulo && left.is(Type::String))
    return formatPercent(left, right);

  constexpr std::array kSigns = {"+", "-", "*", "/", "//", "%", "**"};
  const char *sign = kSigns.at(static_cast<size_t>(operation));
  for (const Value *operand : {&left, &right}) {
    if (operand->is(Type::LargeInt))
      operand->expected("a number");
    if (operation == Operator::Subtract && (operand->is(Type::Keys) || operand->is(Type::Items)))
      unsupported("subtracting sets");
  }
  if (operation == Operator::Modulo && left.is(Type::Markup))
    unsupported("formatting with a string marked safe");
  invalid("cannot compute {} {} {}", left.defined().typeName(), sign, right.defined().typeName());
}

Value negate(const Value &number) {
  return number.isInteger() ? Value(narrow(-__int128{number.integer()})) : Value(-number.number());
}

Value truncate(const Value &number) {
  if (number.is(Type::LargeInt))
    return number;
  if (number.isInteger())
    return number.integer();
  if (!(std::fabs(number.number()) < 0x1p63))
    unsupported("an integer past 64 bits");
  return static_cast<int64_t>(number.number());
}

} // namespace attnrt::jinja
