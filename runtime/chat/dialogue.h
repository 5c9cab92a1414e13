#pragma once

#include "attnrt/chat.h"
#include "runtime/support/json.h"

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace attnrt::chat {

/// A message in transformers' form. It has a role, in lower case if it is a usual one. Each of its
/// tool calls, if it has any, has a `function` with a `name` and `arguments`.
struct Turn { // NOLINT(bugprone-exception-escape): Json's destructor allocates.
  Json message;
  /// Its index among the messages that were given, for errors.
  size_t place = 0;

  bool is(std::string_view role) const {
    return message["role"].get_ref<const std::string &>() == role;
  }
  bool hasCalls() const { return message.contains("tool_calls"); }
  /// Null if it has none.
  const Json &content() const;
};

/// A conversation, checked and in one form, whichever it came in.
struct Dialogue { // NOLINT(bugprone-exception-escape): as above.
  std::vector<Turn> turns;
  /// An array of objects, or null.
  Json tools;
  /// An object, or null.
  Json variables;
};

Result<Dialogue> readDialogue(const Conversation &conversation);

/// Whether it is {"type": "text", "text": a string}.
bool isTextPart(const Json &part);
bool hasOnlyTextParts(const Json &content);

} // namespace attnrt::chat
