#include "attnrt/chat.h"

#include "runtime/jinja/template.h"
#include "runtime/model/loaded_model.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"
#include "runtime/support/json.h"

#include <nlohmann/json.hpp>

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

} // namespace

struct ChatTemplate::Parts {
  Model model;
  jinja::Template plain;
  /// The checkpoint's template named tool_use. One that does not parse fails only what needs it.
  std::optional<Result<jinja::Template>> withTools;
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
    Parts parts{model, std::move(plain)};
    if (!text.toolChatTemplate.empty())
      parts.withTools = jinja::Template::parse(text.toolChatTemplate, "tool_use chat template");
    return ChatTemplate(std::make_shared<Parts>(std::move(parts)));
  });
}

Result<ChatTemplate> ChatTemplate::create(const Model &model, std::string_view source,
                                          std::string_view name) {
  return withoutExceptions([&]() -> Result<ChatTemplate> {
    ATTN_TRY(checkIsTemplate(source, name));
    ATTN_ASSIGN(jinja::Template parsed, jinja::Template::parse(source, name));
    return ChatTemplate(std::make_shared<Parts>(Parts{model, std::move(parsed)}));
  });
}

Result<std::string> ChatTemplate::render(const Conversation &conversation) const {
  return withoutExceptions([&]() -> Result<std::string> {
    const bool tools = !conversation.toolsJson.empty() && parts_->withTools;
    if (tools)
      ATTN_TRY(*parts_->withTools);
    return (tools ? **parts_->withTools : parts_->plain)
        .render(conversation, parts_->model.loaded_->plan->info().text.namedTokens);
  });
}

Result<std::vector<int32_t>> ChatTemplate::encode(const Conversation &conversation,
                                                  int64_t mostTokens) const {
  ATTN_ASSIGN(const std::string text, render(conversation));
  Result<std::vector<int32_t>> ids = parts_->model.encode(text, false, mostTokens);
  if (ids)
    return ids;
  if (!parts_->model.info().hasTokenizer)
    return Error{.message = ids.error().message, .code = "server_error"};
  return Error{ids.error().message, "messages",
               ids.error().code.empty() ? "invalid_value" : ids.error().code};
}

} // namespace attnrt
