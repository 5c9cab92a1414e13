#pragma once

#include "runtime/support/errors.h"

#include <cstdint>
#include <string_view>

namespace attnrt {

/// `found` is such as "the prompt has 9000 tokens". Clients look for the words after it.
inline Error contextExceeded(int64_t contextTokens, std::string_view found) {
  return {.message = fmt::format("{}, but this model's maximum context length is {} tokens", found,
                                 contextTokens),
          .code = "context_length_exceeded"};
}

} // namespace attnrt
