#include "runtime/c/handles.h"

#include "attnrt/version.h"

#include <algorithm>
#include <cstdlib>

struct attnrt_error {
  std::string message;
};

namespace attnrt::c {
namespace {

attnrt_error outOfMemory = {"out of memory"};

/// Ends the copy with a zero, which also keeps an empty one from being null.
template <class Container, class Element>
Status give(const Result<Container> &result, Element **copy, size_t *size) {
  ATTN_TRY(result);
  auto *memory = static_cast<Element *>(std::calloc(result->size() + 1, sizeof(Element)));
  if (!memory)
    return Error{outOfMemory.message};
  std::copy_n(lend(*result, size), result->size(), memory);
  *copy = memory;
  return {};
}

} // namespace

attnrt_error *toHandle(const Error &error) noexcept {
  try {
    return new attnrt_error{error.message};
  } catch (const std::bad_alloc &) {
    return &outOfMemory;
  }
}

Status giveText(const Result<std::string> &result, char **text, size_t *length) {
  return give(result, text, length);
}

Status giveTokens(const Result<std::vector<int32_t>> &result, int32_t **tokens, size_t *count) {
  return give(result, tokens, count);
}

Status giveFloats(const Result<std::vector<float>> &result, float **values) {
  return give(result, values, nullptr);
}

} // namespace attnrt::c

// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal.
const char *attnrt_version() { return attnrt::version().data(); }

void attnrt_free(void *memory) { std::free(memory); }

const char *attnrt_error_message(const attnrt_error *error) { return error->message.c_str(); }

void attnrt_error_free(attnrt_error *error) {
  if (error != &attnrt::c::outOfMemory)
    delete error;
}
