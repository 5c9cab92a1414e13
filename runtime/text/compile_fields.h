#pragma once

#include "runtime/support/json_field.h"
#include "runtime/text/schema.h"

// What the readers of tokenizer.json share.
namespace attnrt::text {

/// Gives the file's first mistake, which is this one unless there was an earlier.
inline Error refuse(const JsonField &field, std::string_view explanation) {
  field.reject(explanation);
  return field.status().error();
}

inline Error unsupported(const JsonField &field, std::string_view supported) {
  return refuse(field,
                fmt::format("{}expected {}", field ? "that is not supported; " : "", supported));
}

/// A tokenizer_config.json, or none.
JsonField configField(const Json *config);

inline std::string readShortText(const JsonField &field) {
  std::string text = field.text();
  if (text.size() > kMaxStringBytes)
    field.reject(fmt::format("expected at most {} bytes", kMaxStringBytes));
  return text;
}

} // namespace attnrt::text
