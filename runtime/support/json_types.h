#pragma once

#include <cmath>
#include <cstdint>

namespace attnrt {

/// A set of JSON Schema's types.
using JsonTypes = uint8_t;

inline constexpr JsonTypes kNullType = 1;
inline constexpr JsonTypes kBooleanType = 2;
inline constexpr JsonTypes kIntegerType = 4;
inline constexpr JsonTypes kFractionType = 8;
inline constexpr JsonTypes kNumberType = kIntegerType | kFractionType;
inline constexpr JsonTypes kStringType = 16;
inline constexpr JsonTypes kArrayType = 32;
inline constexpr JsonTypes kObjectType = 64;
inline constexpr JsonTypes kAnyType = 127;

/// Of a Json. It is a template so that this header needs no other.
template <class Value>
JsonTypes typeOf(const Value &value) {
  if (value.is_number_float()) {
    const auto number = value.template get<double>();
    return number == std::floor(number) ? kIntegerType : kFractionType;
  }
  return value.is_null()      ? kNullType
         : value.is_boolean() ? kBooleanType
         : value.is_string()  ? kStringType
         : value.is_array()   ? kArrayType
         : value.is_object()  ? kObjectType
                              : kIntegerType;
}

} // namespace attnrt
