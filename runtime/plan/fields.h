#pragma once

#include "runtime/format/plan_generated.h"
#include "runtime/plan/limits.h"
#include "runtime/plan/plan.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string_view>

// Checked reads of a FlatBuffer's fields. Errors name the field; callers add the entry.
namespace attnrt {

/// What an optional index holds when it is not set.
inline constexpr int kAbsent = -1;

/// An absent vector is an empty one.
template <class T>
int64_t sizeOf(const flatbuffers::Vector<T> *vector) {
  return vector == nullptr ? 0 : vector->size();
}

/// FlatBuffers' verifier lets through a vector of 8-byte values that is only 4-byte aligned.
template <class Value, class T>
Value unalignedElement(const flatbuffers::Vector<T> *vector, int64_t index) {
  Value value;
  std::memcpy(&value, vector->Data() + index * sizeof(Value), sizeof(Value));
  return value;
}

inline std::string_view textOf(const flatbuffers::String *string) {
  return string == nullptr ? std::string_view() : std::string_view(string->c_str(), string->size());
}

inline Status checkRange(std::string_view field, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    return fail("`{}` is {}, expected {} to {}", field, value, least, most);
  return {};
}

inline Status checkIndex(std::string_view field, int64_t index, int64_t size,
                         std::string_view entries) {
  if (index < 0 || index >= size)
    return fail("`{}` is {}, but the plan has {} {}", field, index, size, entries);
  return {};
}

template <class Enum>
Status checkEnum(std::string_view field, Enum value) {
  if (value > Enum::MAX)
    return fail("`{}` has the unknown value {}", field, static_cast<int>(value));
  return {};
}

/// Names go into messages and reports as they are, so they must not be able to steer a terminal.
inline Result<std::string_view> readName(std::string_view field,
                                         const flatbuffers::String *string) {
  const std::string_view name = textOf(string);
  if (std::ssize(name) > limits::kNameBytes)
    return fail("`{}` has {} bytes, expected at most {}", field, name.size(), limits::kNameBytes);
  if (std::ranges::any_of(name, [](unsigned char c) { return c < 0x20 || c == 0x7F; }))
    return fail("`{}` has a control character", field);
  return name;
}

/// A weight that must have the Panels layout if `packed`, and else the Dense.
Result<const PlanWeight *> findWeight(const PlanInfo &info, std::string_view field, int index,
                                      bool packed);

Status checkShape(std::string_view field, const PlanWeight &weight,
                  std::initializer_list<int64_t> shape);

} // namespace attnrt
