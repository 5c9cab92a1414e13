#include "tools/attn-serve/messages.h"

#include "tools/attn-serve/block_answer.h"
#include "tools/attn-serve/translation.h"

#include <nlohmann/json.hpp>

namespace attnrt::serve {
namespace {

/// Begins the signature of a thinking block. Where the client asks not to be shown the thinking,
/// that follows, and so comes back with the next request.
constexpr std::string_view kSignature = "attn:";

/// Claude Code's note to Anthropic's servers. It differs between conversations, and as the first
/// words of a prompt would keep them from sharing a prefix.
constexpr std::string_view kBillingNote = "x-anthropic-billing-header:";

struct MessageRequest {
  MessageRequest(const Json &body, const ServedModel &model);

  Translation chat;
  bool showsThinking = false;
  bool omitsThinkingText = false;

private:
  std::string textOf(const JsonField &content);
  std::string textOfBlock(const JsonField &block);
  void addSystem(const JsonField &system);
  void addAssistant(const JsonField &message);
  void addUser(const JsonField &message);
  void addTool(const JsonField &tool);
  void readMessages(const JsonField &messages);
  void readToolChoice(const JsonField &choice);
  void readFormat(const JsonField &format);
  void readThinking(const JsonField &thinking, const ServedModel &model);

  /// Deferred tools that a search has found.
  std::set<std::string> foundTools_;
};

std::string MessageRequest::textOfBlock(const JsonField &block) {
  const std::string type = block["type"].text();
  if (type == "text")
    return block["text"].text();
  if (type == "tool_reference")
    return "This tool is now available: " + *foundTools_.insert(block["tool_name"].text()).first;

  std::string text = block["title"].text("");
  if (type == "search_result") {
    appendLine(text, block["source"].text());
    appendLine(text, textOf(block["content"]));
  } else if (const JsonField source = block["source"];
             type == "document" && (source["type"].is("text") || source["type"].is("content"))) {
    appendLine(text, block["context"].text(""));
    appendLine(text, source["type"].is("text") ? source["data"].text() : textOf(source["content"]));
  } else {
    block["type"].reject("the model reads only text", kUnsupported);
  }
  if (block["citations"]["enabled"].boolean(false))
    block["citations"]["enabled"].reject("the model gives no citations", kUnsupported);
  return text;
}

std::string MessageRequest::textOf(const JsonField &content) {
  if (!content.isArray())
    return content.text();
  std::string text;
  for (const JsonField &block : content.elements())
    appendLine(text, textOfBlock(block));
  return text;
}

void MessageRequest::addSystem(const JsonField &system) {
  std::string text;
  for (const JsonField &block : system.items())
    if (const std::string part = system.isArray() ? textOfBlock(block) : block.text();
        !part.starts_with(kBillingNote) || part.find('\n') != std::string::npos)
      appendLine(text, part);
  if (!text.empty())
    chat.append("messages", {{"role", "system"}, {"content", text}}, system);
}

void MessageRequest::addAssistant(const JsonField &message) {
  std::string text, reasoning;
  Json calls = Json::array();
  for (const JsonField &block : message["content"].elements()) {
    if (block["type"].is("tool_use")) {
      if (!block["input"].isObject())
        return block["input"].reject("expected an object");
      calls.push_back(
          {{"id", block["id"].text()},
           {"type", "function"},
           {"function",
            {{"name", block["name"].text()}, {"arguments", toText(*block["input"].json())}}}});
    } else if (block["type"].is("thinking")) {
      const std::string signature = block["signature"].text("");
      appendLine(reasoning, block["thinking"].text());
      if (signature.starts_with(kSignature))
        appendLine(reasoning, signature.substr(kSignature.size()));
    } else if (!block["type"].is("redacted_thinking")) { // which only another server can read
      appendLine(text, textOfBlock(block));
    }
  }
  Json turn = {{"role", "assistant"}, {"content", text}};
  if (!reasoning.empty())
    turn["reasoning_content"] = reasoning;
  if (!calls.empty())
    turn["tool_calls"] = std::move(calls);
  chat.append("messages", std::move(turn), message);
}

/// Results are messages of their own, which must follow the calls at once.
void MessageRequest::addUser(const JsonField &message) {
  std::string text;
  bool hasResults = false;
  for (const JsonField &block : message["content"].elements()) {
    if (!block["type"].is("tool_result")) {
      appendLine(text, textOfBlock(block));
      continue;
    }
    const std::string result = (block["is_error"].boolean(false) ? "Error: " : "") +
                               (block["content"] ? textOf(block["content"]) : "");
    chat.append(
        "messages",
        {{"role", "tool"}, {"tool_call_id", block["tool_use_id"].text()}, {"content", result}},
        block);
    hasResults = true;
  }
  if (!text.empty() || !hasResults)
    chat.append("messages", {{"role", "user"}, {"content", text}}, message);
}

void MessageRequest::readMessages(const JsonField &messages) {
  const std::vector<JsonField> all = messages.elements();
  if (all.empty())
    messages.reject("the conversation has no messages; give at least one");
  for (const JsonField &message : all) {
    const std::string role = message["role"].text();
    if (role != "user" && role != "assistant" && role != "system")
      message["role"].reject(R"(expected "user", "assistant" or "system")");
    else if (role == "system" || !message["content"].isArray())
      chat.append("messages", {{"role", role}, {"content", textOf(message["content"])}}, message);
    else if (role == "user")
      addUser(message);
    else
      addAssistant(message);
  }
  // A last message of the assistant's is the start of the answer.
  if (const Json *last = chat.lastMessage();
      last != nullptr && (*last)["role"] == "assistant" && !last->contains("tool_calls"))
    chat.set("continue_final_message", true, messages);
}

void MessageRequest::addTool(const JsonField &tool) {
  if (tool["type"] && !tool["type"].is("custom"))
    return tool["type"].reject(R"(only tools with an "input_schema" are supported)", kUnsupported);
  const std::string name = tool["name"].text();
  if (!tool["input_schema"].isObject())
    return tool["input_schema"].reject("expected a JSON Schema");
  if (tool["defer_loading"].boolean(false) && !foundTools_.contains(name))
    return;

  std::string description = tool["description"].text("");
  for (const JsonField &example : tool["input_examples"].items())
    appendLine(description, "Example input: " + toText(example ? *example.json() : Json()));
  Json function = {
      {"name", name}, {"description", description}, {"parameters", *tool["input_schema"].json()}};
  if (tool["strict"].boolean(false))
    function["strict"] = true;
  const std::string path =
      chat.append("tools", {{"type", "function"}, {"function", std::move(function)}}, tool);
  chat.noteOrigin(path + ".function", tool);
  chat.noteOrigin(path + ".function.parameters", tool["input_schema"]);
}

void MessageRequest::readToolChoice(const JsonField &choice) {
  if (!choice)
    return;
  const std::string type = choice["type"].text();
  if (type == "tool") {
    chat.set("tool_choice", {{"type", "function"}, {"function", {{"name", choice["name"].text()}}}},
             choice);
    chat.noteOrigin("tool_choice.function", choice);
  } else if (type == "auto" || type == "none" || type == "any") {
    chat.set("tool_choice", type == "any" ? "required" : type, choice);
  } else {
    choice["type"].reject(R"(expected "auto", "any", "tool" or "none")");
  }
  if (const JsonField single = choice["disable_parallel_tool_use"]; single.boolean(false))
    chat.set("parallel_tool_calls", false, single);
}

void MessageRequest::readFormat(const JsonField &format) {
  if (!format)
    return;
  if (!format["type"].is("json_schema"))
    format["type"].reject(R"(expected "json_schema")");
  chat.set("response_format",
           {{"type", "json_schema"}, {"json_schema", membersOf(format, {"schema"})}}, format);
  chat.noteOrigin("response_format.json_schema", format);
}

/// In this API a model thinks only if it is asked to, and clients that did not ask take the first
/// block for the text.
void MessageRequest::readThinking(const JsonField &thinking, const ServedModel &model) {
  const JsonField type = thinking["type"];
  showsThinking = type.is("enabled") || type.is("adaptive") || type.is("between_tools");
  omitsThinkingText = thinking["display"].is("omitted");
  if (thinking && !showsThinking && !type.is("disabled"))
    type.reject(R"(expected "enabled", "adaptive" or "disabled")");
  const std::string &flag = model.reader.defaults().conversation.variablesJson;
  if (thinking || flag.find(R"(thinking":)") == std::string::npos)
    chat.setThinking(showsThinking);
}

MessageRequest::MessageRequest(const Json &body, const ServedModel &model) : chat(body) {
  chat.drop({"cache_control", "diagnostics", "inference_geo", "speed"});
  chat.refuse({"container", "mcp_servers"}, "the server runs no tools");
  chat.refuse({"thread"},
              R"(the server stores nothing; send the whole conversation as "messages")");
  for (const JsonField &edit : chat.take("context_management")["edits"].items())
    if (!edit["keep"].is("all"))
      edit.reject("the server does not shorten conversations", kUnsupported);

  addSystem(chat.take("system"));
  readMessages(chat.take("messages"));
  if (const JsonField tools = chat.take("tools"))
    for (const JsonField &tool : tools.elements())
      addTool(tool);
  readToolChoice(chat.take("tool_choice"));
  chat.copy("stop", chat.take("stop_sequences"));
  readThinking(chat.take("thinking"), model);

  const JsonField output = chat.take("output_config");
  expectKeys(output, {"effort", "format"});
  chat.copy("reasoning_effort", output["effort"]);
  readFormat(chat.take("output_format")); // its name while it was a beta
  readFormat(output["format"]);
}

class MessageAnswer final : public BlockAnswer {
public:
  MessageAnswer(MessageRequest &request, const ServedModel &model)
      : BlockAnswer(request.chat.read(model.reader)), modelName_(model.name),
        omitsThinkingText_(request.omitsThinkingText) {
    if (!request.showsThinking)
      hideReasoning();
  }

  std::string opening() override {
    return namedEventOf({{"type", "message_start"}, {"message", envelope({})}});
  }
  std::string heartbeat() override { return namedEventOf({{"type", "ping"}}); }
  std::string closing(std::span<const Completion> completions) override {
    const Completion &end = completions.front();
    return namedEventOf(
               {{"type", "message_delta"}, {"delta", stopOf(end)}, {"usage", usageOf(end)}}) +
           namedEventOf({{"type", "message_stop"}});
  }
  std::string failure(const ApiError &error) override {
    return namedEventOf(anthropicError(error));
  }

private:
  Json describe(const Completion &completion) const override;
  std::string opened(const Block &block) override;
  std::string grew(const Block &block, const std::string &more) override;
  std::string closed(const Block &block) override;

  Json envelope(const Completion &completion) const;
  Json usageOf(const Completion &completion) const;
  Json stopOf(const Completion &completion) const;
  Json contentOf(const Block &block) const;
  std::string signatureOf(const Block &block) const {
    return std::string(kSignature) + (omitsThinkingText_ ? block.text : "");
  }
  static std::string deltaOf(const Block &block, Json delta) {
    return namedEventOf(
        {{"type", "content_block_delta"}, {"index", block.index}, {"delta", std::move(delta)}});
  }

  const std::string id_ = "msg_" + randomDigits();
  const std::string modelName_;
  const bool omitsThinkingText_;
};

/// Here the cached tokens are not among the input tokens.
Json MessageAnswer::usageOf(const Completion &completion) const {
  return {{"input_tokens", std::ssize(task.promptOf(0).ids) - completion.cachedTokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", completion.cachedTokens},
          {"output_tokens", completion.tokens.size()},
          {"output_tokens_details", {{"thinking_tokens", completion.reasoningTokens}}}};
}

Json MessageAnswer::stopOf(const Completion &completion) const {
  const char *reason = completion.stopString.empty() ? "end_turn" : "stop_sequence";
  if (completion.reason == FinishReason::ToolCalls)
    reason = "tool_use";
  if (completion.reason == FinishReason::Length)
    reason = std::ssize(completion.tokens) < task.settings.maxTokens
                 ? "model_context_window_exceeded"
                 : "max_tokens";
  return {{"stop_reason", reason},
          {"stop_sequence", completion.stopString.empty() ? Json() : Json(completion.stopString)}};
}

Json MessageAnswer::envelope(const Completion &completion) const {
  return {{"id", id_},
          {"type", "message"},
          {"role", "assistant"},
          {"model", modelName_},
          {"stop_reason", nullptr},
          {"stop_sequence", nullptr},
          {"usage", usageOf(completion)},
          {"content", Json::array()}};
}

Json MessageAnswer::contentOf(const Block &block) const {
  if (block.kind == Block::Text)
    return {{"type", "text"}, {"text", block.text}};
  if (block.kind == Block::Reasoning)
    return {{"type", "thinking"},
            {"thinking", omitsThinkingText_ ? "" : block.text},
            {"signature", block.text.empty() ? "" : signatureOf(block)}};
  Result<Json> input = parseJson(block.text, "input", {.keepLongIntegers = true});
  return {{"type", "tool_use"},
          {"id", block.callId},
          {"name", block.toolName},
          {"input", input ? *std::move(input) : Json::object()}}; // not begun, or cut off
}

Json MessageAnswer::describe(const Completion &completion) const {
  Json message = envelope(completion);
  message.update(stopOf(completion));
  for (const Block &block : blocks())
    message["content"].push_back(contentOf(block));
  return message;
}

std::string MessageAnswer::opened(const Block &block) {
  return namedEventOf({{"type", "content_block_start"},
                       {"index", block.index},
                       {"content_block", contentOf(block)}});
}

std::string MessageAnswer::grew(const Block &block, const std::string &more) {
  if (block.kind == Block::Text)
    return deltaOf(block, {{"type", "text_delta"}, {"text", more}});
  if (block.kind == Block::Call)
    return deltaOf(block, {{"type", "input_json_delta"}, {"partial_json", more}});
  return omitsThinkingText_ ? "" : deltaOf(block, {{"type", "thinking_delta"}, {"thinking", more}});
}

std::string MessageAnswer::closed(const Block &block) {
  const std::string signature =
      block.kind == Block::Reasoning
          ? deltaOf(block, {{"type", "signature_delta"}, {"signature", signatureOf(block)}})
          : "";
  return signature + namedEventOf({{"type", "content_block_stop"}, {"index", block.index}});
}

const char *errorTypeOf(int status) {
  switch (status) {
  case 401:
    return "authentication_error";
  case 403:
    return "permission_error";
  case 404:
    return "not_found_error";
  case 413:
    return "request_too_large";
  case 429:
    return "rate_limit_error";
  default:
    return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

} // namespace

std::unique_ptr<Answer> answerMessage(const Json &body, const ServedModel &model) {
  MessageRequest request(body, model);
  return std::make_unique<MessageAnswer>(request, model);
}

Json countMessageTokens(const Json &body, const ServedModel &model) {
  return {{"input_tokens", MessageRequest(body, model).chat.encode(model.reader).size()}};
}

Json anthropicError(const ApiError &error) {
  // At these words, agents shorten their conversation and try again.
  const char *cause = error.code == "context_length_exceeded" ? "prompt is too long: " : "";
  Json fault = {{"type", errorTypeOf(error.status)}, {"message", cause + error.message}};
  if (error.param == "thread") // at this, the client's tool runner goes on without one
    fault["details"] = {{"error_code", "thread_unsupported_request"}};
  return {{"type", "error"}, {"error", std::move(fault)}};
}

} // namespace attnrt::serve
