#include "attnrt/chat.h"

#include "runtime/chat/prompter.h"
#include "runtime/model/loaded_model.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"
#include "runtime/support/json.h"

#include <mutex>
#include <optional>

namespace attnrt {
namespace {

/// Nearly any text is valid Jinja, so the wrong one would quietly become the prompt.
Status checkIsTemplate(std::string_view source, std::string_view name) {
  if (parseJson(source, name))
    return fail("{}: this is JSON, not a Jinja template; from a tokenizer_config.json, give the "
                "decoded text of \"chat_template\"",
                name);
  if (source.find("messages") == std::string_view::npos)
    return fail("{}: it never uses `messages`, so the model would not see the conversation; "
                "expected the text of a Jinja template",
                name);
  return {};
}

/// Rendering holds several copies of the text, so large conversations take turns.
std::unique_lock<std::mutex> waitIfLarge(const Conversation &conversation) {
  constexpr size_t kLargeBytes = size_t{1} << 20;
  static std::mutex turn;
  size_t bytes = conversation.messagesJson.size() + conversation.toolsJson.size() +
                 conversation.variablesJson.size();
  for (const ChatMessage &message : conversation.messages)
    bytes += message.content.size();
  return bytes > kLargeBytes ? std::unique_lock(turn) : std::unique_lock<std::mutex>();
}

/// Of the text that the prompt is sure to hold. Templates may drop an assistant's reasoning.
size_t leastBytesOf(const chat::Dialogue &dialogue) {
  size_t bytes = 0;
  for (const chat::Turn &turn : dialogue.turns)
    if (!turn.is("assistant") && turn.content().is_string())
      bytes += turn.content().get_ref<const std::string &>().size();
  return bytes;
}

Error blameMessages(const Error &error) {
  return {error.message, "messages", error.code.empty() ? "invalid_value" : error.code};
}

} // namespace

struct ChatTemplate::Parts {
  Parts(Model model, const LoadedModel &loaded, jinja::Template parsed, std::string_view source,
        std::string_view toolSource = {})
      : model(std::move(model)), plain(std::move(parsed), loaded.plan->info().text.namedTokens),
        style(findAnswerStyle(source)) {
    if (loaded.tokenizer)
      guardedIds = plain.findGuardedIds(*loaded.tokenizer);
    if (toolSource.empty())
      return;
    if (auto other = jinja::Template::parse(toolSource, "tool_use chat template"))
      withTools.emplace(*std::move(other), loaded.plan->info().text.namedTokens);
    else
      toolsStatus = other.error();
  }

  Result<jinja::Rendering> render(chat::Dialogue dialogue, const Conversation &conversation) const {
    const bool tools = !dialogue.tools.is_null();
    if (tools)
      ATTN_TRY(toolsStatus);
    return (tools && withTools ? *withTools : plain).render(std::move(dialogue), conversation);
  }

  Model model;
  chat::Prompter plain;
  AnswerStyle style;
  /// The checkpoint's template named tool_use. One that does not parse fails only what needs it.
  std::optional<chat::Prompter> withTools;
  Status toolsStatus;
  std::vector<int32_t> guardedIds;
};

Result<ChatTemplate> ChatTemplate::create(const Model &model) {
  return withoutExceptions([&]() -> Result<ChatTemplate> {
    const PlanText &text = model.loaded_->plan->info().text;
    if (text.chatTemplate.empty())
      return Error{fmt::format("{} has no chat template, as a base model has none; use an "
                               "instruction-tuned model, or give a template",
                               model.info().path),
                   "messages", "no_chat_template"};
    ATTN_ASSIGN(jinja::Template plain, jinja::Template::parse(text.chatTemplate, "chat template"));
    return ChatTemplate(std::make_shared<Parts>(model, *model.loaded_, std::move(plain),
                                                text.chatTemplate, text.toolChatTemplate));
  });
}

Result<ChatTemplate> ChatTemplate::create(const Model &model, std::string_view source,
                                          std::string_view name) {
  return withoutExceptions([&]() -> Result<ChatTemplate> {
    ATTN_TRY(checkIsTemplate(source, name));
    ATTN_ASSIGN(jinja::Template parsed, jinja::Template::parse(source, name));
    return ChatTemplate(std::make_shared<Parts>(model, *model.loaded_, std::move(parsed), source));
  });
}

AnswerStyle ChatTemplate::answerStyle(bool withTools) const {
  const chat::Prompter &prompter = parts_->withTools ? *parts_->withTools : parts_->plain;
  AnswerStyle style = parts_->style;
  if (withTools)
    style.calls = style.inChannels ? CallFormat::addressed() : prompter.habits(true).callFormat;
  return style;
}

Result<std::string> ChatTemplate::render(const Conversation &conversation) const {
  return withoutExceptions([&]() -> Result<std::string> {
    const auto turn = waitIfLarge(conversation);
    ATTN_ASSIGN(chat::Dialogue dialogue, chat::readDialogue(conversation));
    ATTN_ASSIGN(jinja::Rendering prompt, parts_->render(std::move(dialogue), conversation));
    return std::move(prompt.text);
  });
}

Result<std::vector<int32_t>> ChatTemplate::encode(const Conversation &conversation,
                                                  int64_t mostTokens) const {
  return withoutExceptions([&]() -> Result<std::vector<int32_t>> {
    const std::optional<Tokenizer> &tokenizer = parts_->model.loaded_->tokenizer;
    if (!tokenizer)
      return Error{.message = parts_->model.encode("").error().message, .code = "server_error"};
    const auto turn = waitIfLarge(conversation);
    ATTN_ASSIGN(chat::Dialogue dialogue, chat::readDialogue(conversation));
    if (const Status fits = tokenizer->checkLength(leastBytesOf(dialogue), mostTokens); !fits)
      return blameMessages(fits.error());
    ATTN_ASSIGN(const jinja::Rendering prompt, parts_->render(std::move(dialogue), conversation));
    const TokenGuard guard =
        conversation.trustSpecialTokens ? TokenGuard() : TokenGuard{parts_->guardedIds, prompt.own};
    Result<std::vector<int32_t>> ids =
        tokenizer->encode(prompt.text, /*addSpecialTokens=*/false, mostTokens, guard);
    if (!ids)
      return blameMessages(ids.error());
    return ids;
  });
}

} // namespace attnrt
