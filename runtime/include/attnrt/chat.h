#pragma once

#include "attnrt/model.h"
#include "attnrt/result.h"

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

inline constexpr int64_t kMaxChatTemplateBytes = int64_t{1} << 20;

struct AnswerStyle;

struct ChatMessage {
  std::string role; // "system", "user" or "assistant", for most templates
  std::string content;
};

/// Messages in OpenAI's, transformers' or ShareGPT's form, with what else a chat template takes.
/// All of it is data: no part is run as a template.
/// An empty JSON text is an absent one. Objects keep the order of their keys, which a prompt shows.
struct Conversation {
  std::vector<ChatMessage> messages;
  /// Instead of `messages`: an array of objects, for tool calls and whatever else a template reads.
  std::string messagesJson;
  /// An array of the tools' schemas.
  std::string toolsJson;
  /// An object of further variables for the template, such as {"enable_thinking": false}.
  std::string variablesJson;
  /// Ends the prompt with what starts the assistant's turn.
  bool addGenerationPrompt = true;
  /// Ends the prompt inside the last message, for the model to go on with it. This takes the place
  /// of addGenerationPrompt.
  bool continueFinalMessage = false;
  /// Lets a special token that is spelt out in a message become that token, as in transformers.
  /// Whoever writes a message can then end its turn and forge others.
  bool trustSpecialTokens = false;
};

/// A parsed Jinja chat template. It never changes: copies share it, on any threads.
///
/// An error's code tells who can mend it:
///   invalid_value, missing_required_parameter,   the conversation's author; the error's parameter
///   unsupported_parameter,                       is the place, such as "messages[2].role"
///   context_length_exceeded
///   no_chat_template                             whoever chose the model
///   server_error                                 the same: the template needs what is not
///                                                supported, or the model has no tokenizer
class ChatTemplate {
public:
  /// The checkpoint's own. It is an error if there is none; see ModelInfo::hasChatTemplate.
  static Result<ChatTemplate> create(const Model &model);
  /// Another, with the model's special tokens and tokenizer. Errors call it `name`.
  static Result<ChatTemplate> create(const Model &model, std::string_view source,
                                     std::string_view name = "chat template");

  /// The prompt's text. The conversation reaches the template in the form that it wants.
  Result<std::string> render(const Conversation &conversation) const;

  /// The prompt's ids. Only the template writes special tokens, and none is added to those.
  /// `mostTokens` is as in Model::encode.
  Result<std::vector<int32_t>> encode(const Conversation &conversation,
                                      int64_t mostTokens = kAnyTokenCount) const;

  /// How the template writes reasoning and, in a conversation with tools, calls.
  AnswerStyle answerStyle(bool withTools) const;

private:
  struct Parts;
  explicit ChatTemplate(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

} // namespace attnrt
