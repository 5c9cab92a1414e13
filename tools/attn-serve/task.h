#pragma once

#include "attnrt/chat.h"
#include "attnrt/request.h"

#include <optional>
#include <string>
#include <vector>

namespace attnrt::serve {

/// Thrown by whatever finds that a request cannot be served.
struct ApiError {
  int status = 400;
  std::string message;
  /// The parameter at fault and a name for the cause, if there are any.
  std::string param;
  std::string code;
};

struct ServedModel {
  Model model;
  Result<ChatTemplate> chatTemplate;
  std::string name;
  int64_t context = 0;
  /// The most that one request may ask for.
  int64_t mostChoices = 0;
};

enum class Endpoint : uint8_t { Chat, Completions };

struct Prompt {
  std::vector<int32_t> ids;
  std::string text; // empty for a conversation
};

/// A request for completions, once it has been checked.
struct Task {
  Endpoint endpoint = Endpoint::Chat;
  std::vector<Prompt> prompts;
  size_t choicesPerPrompt = 1;
  /// Without a prompt or callbacks.
  Request settings;
  /// How many alternatives to give with each token's log-probability, if that is wanted.
  std::optional<size_t> topLogprobs;
  bool echo = false;
  bool stream = false;
  bool streamUsage = false;

  size_t choices() const { return prompts.size() * choicesPerPrompt; }
  const Prompt &promptOf(size_t choice) const { return prompts[choice / choicesPerPrompt]; }
};

/// Throws ApiError.
Task readTask(Endpoint endpoint, std::string_view body, const ServedModel &served);

} // namespace attnrt::serve
