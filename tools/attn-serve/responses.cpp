#include "tools/attn-serve/responses.h"

#include "tools/attn-serve/block_answer.h"
#include "tools/attn-serve/translation.h"

#include <nlohmann/json.hpp>

#include <ctime>

namespace attnrt::serve {
namespace {

constexpr std::string_view kNothingStored =
    R"(the server stores nothing; send the whole conversation as "input")";
/// A response repeats the parameters of its request, and so holds them while it runs.
constexpr size_t kMaxEchoedBytes = 128 << 10;

/// A tool as the client knows it.
struct ClientTool {
  std::string group; // its namespace, if it has one
  std::string name;
  bool isCustom = false;

  /// The model knows no namespaces.
  std::string flatName() const { return group.empty() ? name : group + "__" + name; }
};

/// Of a call, or of a choice of a tool.
std::string flatNameOf(const JsonField &item) {
  return ClientTool{item["namespace"].text(""), item["name"].text()}.flatName();
}

std::string textOf(const JsonField &content) {
  if (!content.isArray())
    return content.text();
  std::string text;
  for (const JsonField &part : content.elements()) {
    const std::string type = part["type"].text();
    if (type == "refusal")
      appendLine(text, part["refusal"].text());
    else if (type == "text" || type.ends_with("_text"))
      appendLine(text, part["text"].text());
    else
      part["type"].reject("the model reads only text", kUnsupported);
  }
  return text;
}

/// A chat nests what describes a tool, a call or a choice under its type.
Json nested(const std::string &type, Json members) {
  return {{"type", type}, {type, std::move(members)}};
}

Json chosenTool(const JsonField &tool) {
  if (!tool["type"].is("function") && !tool["type"].is("custom"))
    tool["type"].reject(R"(expected "function" or "custom")", kUnsupported);
  return nested(tool["type"].is("custom") ? "custom" : "function", {{"name", flatNameOf(tool)}});
}

struct ResponseRequest {
  explicit ResponseRequest(const Json &body);

  Translation chat;
  /// By their flat names.
  std::map<std::string, ClientTool> tools;

private:
  Json &assistantTurn(const JsonField &item, bool startsAnother(const Json &turn));
  void addMessage(const JsonField &item);
  void addItem(const JsonField &item);
  void addTool(const JsonField &tool, const std::string &group, const std::string &preface);
  void addTools(const JsonField &list);
  void readToolChoice(const JsonField &choice);
  void readText(const JsonField &text);
  void readReasoning(const JsonField &reasoning);
};

/// Reasoning, text and calls are items apart, and in a chat one message.
Json &ResponseRequest::assistantTurn(const JsonField &item, bool startsAnother(const Json &turn)) {
  const Json *last = chat.lastMessage();
  if (last == nullptr || (*last)["role"] != "assistant" || startsAnother(*last))
    chat.append("messages", {{"role", "assistant"}, {"content", ""}}, item);
  return *chat.lastMessage();
}

/// Nothing may come between calls and their results, so a turn that has calls takes in all.
bool hasOnlyText(const Json &turn) {
  return !turn["content"].get_ref<const std::string &>().empty() && !turn.contains("tool_calls");
}

void appendTo(Json &member, const std::string &text) {
  if (member.is_null())
    member = "";
  appendLine(member.get_ref<std::string &>(), text);
}

void ResponseRequest::addMessage(const JsonField &item) {
  const std::string role = item["role"].text(), text = textOf(item["content"]);
  if (role == "assistant")
    appendTo(assistantTurn(item, hasOnlyText)["content"], text);
  else if (role == "user" || role == "system" || role == "developer")
    chat.append("messages", {{"role", role}, {"content", text}}, item);
  else
    item["role"].reject(R"(expected "user", "assistant", "system" or "developer")");
}

void ResponseRequest::addItem(const JsonField &item) {
  const std::string type =
      item["type"].text(item["id"] && !item["role"] ? "item_reference" : "message");
  if (type == "message") {
    addMessage(item);
  } else if (type == "reasoning") {
    // What another server has encrypted cannot be read.
    const JsonField parts = item["content"].element(0) ? item["content"] : item["summary"];
    if (parts.element(0))
      appendTo(assistantTurn(item, hasOnlyText)["reasoning_content"], textOf(parts));
  } else if (type == "function_call" || type == "custom_tool_call") {
    const bool isCustom = type == "custom_tool_call";
    const char *key = isCustom ? "input" : "arguments";
    Json call = nested(isCustom ? "custom" : "function",
                       {{"name", flatNameOf(item)}, {key, item[key].text()}});
    call["id"] = item["call_id"].text();
    assistantTurn(item, [](const Json &) { return false; })["tool_calls"].push_back(
        std::move(call));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    chat.append("messages",
                {{"role", "tool"},
                 {"tool_call_id", item["call_id"].text("")},
                 {"content", textOf(item["output"])}},
                item);
  } else if (type == "additional_tools") {
    addTools(item["tools"]);
  } else if (type == "item_reference") {
    item.reject(kNothingStored, kUnsupported);
  } else {
    item["type"].reject("expected a message, reasoning, a call of a function or of a custom tool, "
                        "or its output",
                        kUnsupported);
  }
}

void ResponseRequest::addTool(const JsonField &tool, const std::string &group,
                              const std::string &preface) {
  const std::string type = tool["type"].text();
  // Codex offers this unasked. It may search only the server's own index, and there is none.
  if (type == "web_search" && tool["external_web_access"].equals("false"))
    return;
  if (type != "function" && type != "custom")
    return tool["type"].reject(R"(the server runs no tools; expected "function" or "custom")",
                               kUnsupported);
  const ClientTool known = {group, tool["name"].text(), type == "custom"};
  if (!tools.emplace(known.flatName(), known).second)
    tool["name"].reject("an earlier tool has that name");

  std::string description = preface;
  appendLine(description, tool["description"].text(""));
  Json members = {{"name", known.flatName()}, {"description", description}};
  members.update(membersOf(tool, {"parameters"}));
  if (tool["strict"].boolean(false))
    members["strict"] = true;
  if (tool["format"]["type"].is("grammar"))
    members["format"] = nested("grammar", membersOf(tool["format"], {"syntax", "definition"}));
  chat.noteOrigin(chat.append("tools", nested(type, std::move(members)), tool) + "." + type, tool);
}

void ResponseRequest::addTools(const JsonField &list) {
  for (const JsonField &tool : list ? list.elements() : std::vector<JsonField>()) {
    if (!tool["type"].is("namespace")) {
      addTool(tool, "", "");
      continue;
    }
    const std::string group = tool["name"].text();
    if (group.size() > 256) // each of its tools repeats it
      return tool["name"].reject("expected at most 256 bytes");
    std::string preface = tool["description"].text("");
    for (const JsonField &member : tool["tools"].elements())
      addTool(member, group, std::exchange(preface, {}));
  }
}

void ResponseRequest::readToolChoice(const JsonField &choice) {
  if (!choice.isObject())
    return chat.copy("tool_choice", choice);
  const std::string type = choice["type"].text();
  chat.noteOrigin("tool_choice." + type, choice);
  if (type != "allowed_tools")
    return chat.set("tool_choice", chosenTool(choice), choice);
  Json allowed = Json::array();
  for (const JsonField &tool : choice["tools"].elements())
    allowed.push_back(chosenTool(tool));
  chat.set("tool_choice",
           nested(type, {{"mode", choice["mode"].text("auto")}, {"tools", std::move(allowed)}}),
           choice);
}

void ResponseRequest::readText(const JsonField &text) {
  expectKeys(text, {"format", "verbosity"});
  chat.copy("verbosity", text["verbosity"]);
  const JsonField format = text["format"];
  if (!format["type"].is("json_schema"))
    return chat.copy("response_format", format);
  chat.set("response_format",
           nested("json_schema", membersOf(format, {"name", "description", "schema", "strict"})),
           format);
  chat.noteOrigin("response_format.json_schema", format);
}

/// The reasoning is given in full, so there is no summary.
void ResponseRequest::readReasoning(const JsonField &reasoning) {
  expectKeys(reasoning, {"effort", "summary", "generate_summary", "context"});
  chat.copy("reasoning_effort", reasoning["effort"]);
  if (reasoning["effort"])
    chat.setThinking(!reasoning["effort"].is("none"));
}

ResponseRequest::ResponseRequest(const Json &body) : chat(body) {
  // A prompt that does not fit is refused, whatever the truncation. The limit on calls is for the
  // tools that a server runs.
  chat.drop({"client_metadata", "max_tool_calls", "prompt_cache_options", "stream_options",
             "truncation"});
  chat.refuse({"previous_response_id", "conversation", "prompt", "background"}, kNothingStored);
  chat.refuse({"context_management"}, "the server does not shorten conversations");
  chat.refuse({"messages"}, R"(this route takes them as "input")");
  if (const JsonField top = chat.take("top_logprobs"); top && !top.equals("0"))
    top.reject(kNoLogprobs, kUnsupported);
  for (const JsonField &extra : chat.take("include").items())
    if (extra.is("message.output_text.logprobs"))
      extra.reject(kNoLogprobs, kUnsupported);

  addTools(chat.take("tools"));
  const JsonField instructions = chat.take("instructions"), input = chat.take("input");
  if (const std::string text = instructions.text(""); !text.empty())
    chat.append("messages", {{"role", "system"}, {"content", text}}, instructions);
  chat.noteOrigin("messages", input);
  if (input.isText())
    chat.append("messages", {{"role", "user"}, {"content", input.text()}}, input);
  else if (input.isArray())
    for (const JsonField &item : input.elements())
      addItem(item);
  else
    input.reject("expected a string or an array of items");

  readToolChoice(chat.take("tool_choice"));
  readText(chat.take("text"));
  readReasoning(chat.take("reasoning"));
  chat.copy("max_tokens", chat.take("max_output_tokens"));
}

class ResponseAnswer final : public BlockAnswer {
public:
  ResponseAnswer(ResponseRequest &request, const Json &body, const ServedModel &model);

  std::string opening() override {
    const std::string created = report("created", envelope_);
    return created + heartbeat();
  }
  std::string heartbeat() override { return report("in_progress", envelope_); }
  std::string closing(std::span<const Completion> completions) override {
    const Json response = describe(completions.front());
    return report(response["status"].get<std::string>(), response);
  }
  std::string failure(const ApiError &error) override;

private:
  Json describe(const Completion &completion) const override;
  std::string opened(const Block &block) override;
  std::string grew(const Block &block, const std::string &more) override;
  std::string closed(const Block &block) override;

  const ClientTool &toolOf(const Block &block) const;
  bool isCustomCall(const Block &block) const {
    return block.kind == Block::Call && toolOf(block).isCustom;
  }
  std::string idOf(const Block &block) const;
  Json itemOf(const Block &block, bool isClosed) const;

  std::string event(const std::string &type, const Json &members);
  std::string report(const std::string &type, const Json &response) {
    return event("response." + type, {{"response", response}});
  }
  std::string itemEvent(const char *step, const Block &block, bool isClosed);
  std::string partEvent(const std::string &type, const Block &block, Json members);

  const std::map<std::string, ClientTool> tools_;
  const std::string digits_ = randomDigits();
  /// The response while it is in progress.
  Json envelope_;
  int64_t events_ = 0;
};

ResponseAnswer::ResponseAnswer(ResponseRequest &request, const Json &body, const ServedModel &model)
    : BlockAnswer(request.chat.read(model.reader)), tools_(std::move(request.tools)) {
  envelope_ = {{"id", "resp_" + digits_},
               {"object", "response"},
               {"created_at", std::time(nullptr)},
               {"status", "in_progress"},
               {"model", model.name},
               {"error", nullptr},
               {"incomplete_details", nullptr},
               {"store", false},
               {"previous_response_id", nullptr},
               {"instructions", nullptr},
               {"max_output_tokens", nullptr},
               {"metadata", Json::object()},
               {"parallel_tool_calls", true},
               {"reasoning", nullptr},
               {"temperature", nullptr},
               {"top_p", nullptr},
               {"text", {{"format", {{"type", "text"}}}}},
               {"tool_choice", "auto"},
               {"tools", Json::array()},
               {"usage", nullptr},
               {"output", Json::array()}};
  for (const char *key : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                          "reasoning", "temperature", "top_p", "text", "tool_choice", "tools"})
    if (body.contains(key) && !body[key].is_null() && toText(body[key]).size() <= kMaxEchoedBytes)
      envelope_[key] = body[key];
}

const ClientTool &ResponseAnswer::toolOf(const Block &block) const {
  static const ClientTool kOfAFlag; // --tools gives functions only, without a namespace
  const auto found = tools_.find(block.toolName);
  return found == tools_.end() ? kOfAFlag : found->second;
}

std::string ResponseAnswer::idOf(const Block &block) const {
  const char *prefix = block.kind == Block::Text        ? "msg_"
                       : block.kind == Block::Reasoning ? "rs_"
                       : isCustomCall(block)            ? "ctc_"
                                                        : "fc_";
  return prefix + digits_ + std::to_string(block.index);
}

Json partOf(bool isReasoning, const std::string &text) {
  if (isReasoning)
    return {{"type", "reasoning_text"}, {"text", text}};
  return {{"type", "output_text"},
          {"text", text},
          {"annotations", Json::array()},
          {"logprobs", Json::array()}};
}

/// The model calls a custom tool as a function of one string. Empty if it was cut off.
std::string customInputOf(const std::string &arguments) {
  const Result<Json> parsed = parseJson(arguments, "arguments");
  return parsed ? JsonField(*parsed, "")["input"].text("") : "";
}

Json ResponseAnswer::itemOf(const Block &block, bool isClosed) const {
  const char *status = !isClosed ? "in_progress" : block.isCutOff ? "incomplete" : "completed";
  Json item = {{"id", idOf(block)}, {"status", status}};
  if (block.kind == Block::Call) {
    const ClientTool &tool = toolOf(block);
    item["type"] = tool.isCustom ? "custom_tool_call" : "function_call";
    item["call_id"] = block.callId;
    item["name"] = tool.group.empty() ? block.toolName : tool.name;
    if (!tool.group.empty())
      item["namespace"] = tool.group;
    item[tool.isCustom ? "input" : "arguments"] =
        tool.isCustom ? customInputOf(block.text) : block.text;
    return item;
  }
  const bool isReasoning = block.kind == Block::Reasoning;
  item.update(isReasoning ? Json{{"type", "reasoning"}, {"summary", Json::array()}}
                          : Json{{"type", "message"}, {"role", "assistant"}});
  item["content"] = isClosed ? Json::array({partOf(isReasoning, block.text)}) : Json::array();
  return item;
}

Json ResponseAnswer::describe(const Completion &completion) const {
  Json response = envelope_;
  const bool isCutOff = completion.reason == FinishReason::Length;
  response["status"] = isCutOff ? "incomplete" : "completed";
  if (isCutOff)
    response["incomplete_details"] = {{"reason", "max_output_tokens"}};
  const size_t input = task.promptOf(0).ids.size(), output = completion.tokens.size();
  response["usage"] = {
      {"input_tokens", input},
      {"input_tokens_details",
       {{"cached_tokens", completion.cachedTokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", output},
      {"output_tokens_details", {{"reasoning_tokens", completion.reasoningTokens}}},
      {"total_tokens", input + output}};
  for (const Block &block : blocks())
    response["output"].push_back(itemOf(block, /*isClosed=*/true));
  return response;
}

std::string ResponseAnswer::event(const std::string &type, const Json &members) {
  Json data = {{"type", type}, {"sequence_number", events_++}};
  data.update(members);
  return namedEventOf(data);
}

std::string ResponseAnswer::itemEvent(const char *step, const Block &block, bool isClosed) {
  return event(std::string("response.output_item.") + step,
               {{"output_index", block.index}, {"item", itemOf(block, isClosed)}});
}

/// About what is within an item. A type that begins with a dot is that of its text.
std::string ResponseAnswer::partEvent(const std::string &type, const Block &block, Json members) {
  members["item_id"] = idOf(block);
  members["output_index"] = block.index;
  if (block.kind != Block::Call)
    members["content_index"] = 0;
  if (!type.starts_with('.'))
    return event("response." + type, members);
  if (block.kind == Block::Text)
    members["logprobs"] = Json::array();
  const char *text = block.kind == Block::Text        ? "response.output_text"
                     : block.kind == Block::Reasoning ? "response.reasoning_text"
                     : isCustomCall(block)            ? "response.custom_tool_call_input"
                                                      : "response.function_call_arguments";
  return event(text + type, members);
}

std::string ResponseAnswer::opened(const Block &block) {
  std::string events = itemEvent("added", block, /*isClosed=*/false);
  if (block.kind != Block::Call)
    events += partEvent("content_part.added", block,
                        {{"part", partOf(block.kind == Block::Reasoning, "")}});
  return events;
}

std::string ResponseAnswer::grew(const Block &block, const std::string &more) {
  return isCustomCall(block) ? "" : partEvent(".delta", block, {{"delta", more}});
}

std::string ResponseAnswer::closed(const Block &block) {
  std::string events;
  if (isCustomCall(block)) {
    const std::string input = customInputOf(block.text);
    events += partEvent(".delta", block, {{"delta", input}});
    events += partEvent(".done", block, {{"input", input}});
  } else if (block.kind == Block::Call) {
    events += partEvent(".done", block, {{"arguments", block.text}});
  } else {
    events += partEvent(".done", block, {{"text", block.text}});
    events += partEvent("content_part.done", block,
                        {{"part", partOf(block.kind == Block::Reasoning, block.text)}});
  }
  return events + itemEvent("done", block, /*isClosed=*/true);
}

/// Some clients heed only the first of the two events, and others only the second.
std::string ResponseAnswer::failure(const ApiError &error) {
  const Json cause = {{"code", error.status < 500 ? "invalid_prompt" : "server_error"},
                      {"message", error.message},
                      {"param", nullptr}};
  Json members = cause, response = envelope_;
  members["error"] = response["error"] = cause;
  response["status"] = "failed";
  const std::string first = event("error", members);
  return first + report("failed", response);
}

} // namespace

std::unique_ptr<Answer> answerResponse(const Json &body, const ServedModel &model) {
  ResponseRequest request(body);
  return std::make_unique<ResponseAnswer>(request, body, model);
}

Json countResponseTokens(const Json &body, const ServedModel &model) {
  return {{"object", "response.input_tokens"},
          {"input_tokens", ResponseRequest(body).chat.encode(model.reader).size()}};
}

} // namespace attnrt::serve
