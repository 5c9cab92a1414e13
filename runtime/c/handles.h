#pragma once

#include "attnrt.h"
#include "attnrt/stream.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"

#include <initializer_list>
#include <string>
#include <vector>

struct attnrt_model {
  attnrt::Model model;
};

struct attnrt_engine {
  attnrt::StreamingEngine streaming;
  attnrt::TaskReader reader;
};

struct attnrt_conversation {
  attnrt::Conversation conversation;
};

struct attnrt_chat_template {
  attnrt::ChatTemplate chat;
};

namespace attnrt::c {

/// Never fails: without memory it gives an error that is always there.
attnrt_error *toHandle(const Error &error) noexcept;

/// A pointer that a function needs. That of an array may be null if the array is empty.
struct Argument {
  template <class T>
  Argument(const char *name, T *pointer, size_t count = 1)
      : name(name), isMissing(pointer == nullptr && count > 0) {}

  const char *name;
  bool isMissing;
};

/// The body of a C function that can fail: checks its pointers, and lets no exception out.
template <class Function>
attnrt_error *guarded(std::initializer_list<Argument> required, Function function,
                      const char *caller = __builtin_FUNCTION()) noexcept {
  const Status status = withoutExceptions([&]() -> Status {
    for (const Argument &argument : required)
      if (argument.isMissing)
        return fail("{}: `{}` is NULL", caller, argument.name);
    return function();
  });
  return status ? nullptr : toHandle(status.error());
}

/// Copies for the caller, who gives them to attnrt_free.
Status giveText(const Result<std::string> &result, char **text, size_t *length);
Status giveTokens(const Result<std::vector<int32_t>> &result, int32_t **tokens, size_t *count);
Status giveFloats(const Result<std::vector<float>> &result, float **values);

/// Shows what a handle holds.
template <class Container>
auto *lend(const Container &container, size_t *size) {
  if (size)
    *size = container.size();
  return container.data();
}

} // namespace attnrt::c
