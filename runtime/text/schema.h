#pragma once

#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"
#include "runtime/text/tokenizer_generated.h"

#include <span>
#include <string_view>
#include <vector>

// What the readers of a compiled tokenizer share.
namespace attnrt::text {

inline constexpr uint32_t kSchemaVersion = 2;
inline constexpr int32_t kMaxIds = 1 << 22;
inline constexpr size_t kMaxAddedTokens = 1 << 17;
inline constexpr size_t kMaxSteps = 32;
/// Of an added token, and of any string that a step holds other than a pattern.
inline constexpr size_t kMaxStringBytes = 1024;

using Steps = flatbuffers::Vector<flatbuffers::Offset<fb::Step>>;

/// An absent vector or string reads as an empty one.
template <class T>
std::span<const T> view(const flatbuffers::Vector<T> *vector) {
  return vector ? std::span(vector->data(), vector->size()) : std::span<const T>();
}
inline std::string_view view(const flatbuffers::String *string) {
  return string ? std::string_view(string->c_str(), string->size()) : std::string_view();
}

inline Error damaged(std::string_view what) {
  return fail("the tokenizer is damaged or from a newer attnc ({}); compile the model again", what);
}

inline Result<std::string_view> checkedString(const flatbuffers::String *string, size_t least = 0) {
  const std::string_view text = view(string);
  if (text.size() < least || text.size() > kMaxStringBytes || !isValidUtf8(text))
    return damaged("a string is empty, too long or not UTF-8");
  return text;
}

template <class T>
Result<std::vector<T>> loadSteps(const Steps *steps, Result<T> (*loadStep)(const fb::Step &)) {
  std::vector<T> loaded;
  if (!steps)
    return loaded;
  if (steps->size() > kMaxSteps)
    return damaged("too many steps");
  for (const fb::Step *step : *steps) {
    ATTN_ASSIGN(T next, loadStep(*step));
    loaded.push_back(std::move(next));
  }
  return loaded;
}

/// Steps that lengthen the text could otherwise multiply one another without bound.
class GrowthLimit {
public:
  explicit GrowthLimit(size_t inputBytes) : limit_(kFactor * inputBytes + kMaxStringBytes) {}

  Status check(size_t outputBytes) const {
    if (outputBytes > limit_)
      return fail("the tokenizer makes the text more than {} times as long", kFactor);
    return {};
  }

private:
  static constexpr size_t kFactor = 16;
  size_t limit_;
};

} // namespace attnrt::text
