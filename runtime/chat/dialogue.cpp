#include "runtime/chat/dialogue.h"

#include "runtime/jinja/limits.h"
#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"
#include "runtime/support/utf8.h"

#include <algorithm>

namespace attnrt::chat {
namespace {

constexpr const char *kVariables = "chat_template_kwargs";
constexpr const char *kUnsupported = "unsupported_parameter";
constexpr JsonLimits kLimits = {
    .maxBytes = jinja::Limits().textBytes, .maxValues = int64_t{1} << 20, .keepLongIntegers = true};

constexpr std::pair<std::string_view, std::string_view> kRoles[] = {
    {"system", "system"},       {"developer", "developer"}, {"user", "user"},
    {"assistant", "assistant"}, {"tool", "tool"},           {"function", "tool"}};
constexpr std::pair<std::string_view, std::string_view> kShareGptRoles[] = {
    {"human", "user"},      {"gpt", "assistant"},           {"chatgpt", "assistant"},
    {"model", "assistant"}, {"function_call", "assistant"}, {"observation", "tool"}};
constexpr std::string_view kTextTypes[] = {"text", "input_text", "output_text", "refusal"};
constexpr std::string_view kMediaWords[] = {"image", "audio", "video", "file"};

/// Empty if it is none of the usual roles.
std::string_view usualRole(std::string name, bool shareGpt) {
  for (char &letter : name)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  for (const auto &[spelling, role] : kRoles)
    if (name == spelling)
      return role;
  for (const auto &[spelling, role] : kShareGptRoles)
    if (shareGpt && name == spelling)
      return role;
  return {};
}

bool has(const Json &object, const char *key) {
  return object.contains(key) && !object[key].is_null();
}

/// The key under which a part holds text, or null if it is of another type.
const char *textKeyOf(const Json &part) {
  if (!has(part, "type") || !part["type"].is_string())
    return nullptr;
  const auto &type = part["type"].get_ref<const std::string &>();
  if (std::ranges::find(kTextTypes, type) == std::end(kTextTypes))
    return nullptr;
  return type == "refusal" ? "refusal" : "text";
}

void checkPart(const JsonField &part, bool mayBeData) {
  if (mayBeData && !(part.isObject() && part["type"].isText()))
    return;
  const std::string type = part["type"].text();
  if (const char *key = textKeyOf(*part.json()); key != nullptr && (part[key] || !mayBeData))
    part[key].text();
  // A tool's data may call itself a file; a part of that type holds one.
  if (std::ranges::any_of(kMediaWords, [&](auto word) { return type.find(word) != type.npos; }) &&
      (!mayBeData || part[type] || part["source"]))
    part["type"].reject("the model reads only text", kUnsupported);
}

void checkCall(const JsonField &call) {
  call["id"].text("");
  if (call["custom"]) {
    call["custom"]["name"].text();
    call["custom"]["input"].text();
  } else {
    (call["name"] && !call["function"] ? call : call["function"])["name"].text();
  }
}

void checkMessage(const JsonField &message) {
  const bool shareGpt = !message["role"] && message["from"];
  const std::string_view role = usualRole(message[shareGpt ? "from" : "role"].text(), shareGpt);
  const JsonField content =
      message[!message["content"].exists() && message["value"].exists() ? "value" : "content"];
  const bool mayBeData = role.empty() || role == "tool";
  if (content.isArray()) {
    for (const JsonField &part : content.elements())
      checkPart(part, mayBeData);
  } else if (content.exists() ? !mayBeData && (content.isNumber() || content.isBoolean())
                              : !role.empty() && role != "assistant") {
    content.reject("expected a string, or an array of parts");
  }
  for (const char *key : {"audio", "images"})
    if (message[key] && !message[key].equals("[]"))
      message[key].reject("the model reads only text", kUnsupported);
  for (const char *key : {"name", "tool_call_id", "refusal"})
    message[key].text("");
  if (message["tool_calls"])
    for (const JsonField &call : message["tool_calls"].elements())
      checkCall(call);
  if (message["function_call"])
    checkCall(message["function_call"]);
}

Status check(const Json &request) {
  const JsonField root(request, "");
  const std::vector<JsonField> messages = root["messages"].elements();
  if (messages.empty())
    root["messages"].reject("the conversation has no messages; give at least one");
  std::ranges::for_each(messages, checkMessage);
  if (root["tools"])
    for (const JsonField &tool : root["tools"].elements()) {
      if (!tool.isObject() || (tool["function"].exists() && !tool["function"].isObject()))
        tool.reject("expected an object that describes a tool");
      if (tool["type"].is("custom"))
        tool["custom"]["name"].text();
    }
  for (const char *name : {"messages", "tools", "add_generation_prompt"})
    if (root[kVariables][name].exists())
      root[kVariables][name].reject("it has a setting of its own; give it there");
  return root.status();
}

Json take(Json &object, const char *key) {
  Json value;
  if (const auto found = object.find(key); found != object.end()) {
    value = std::move(*found);
    object.erase(key);
  }
  return value;
}

Json textPart(Json text) { return {{"type", "text"}, {"text", std::move(text)}}; }

/// A custom tool is a function of one string.
Json asFunctionCall(Json call) {
  if (has(call, "custom")) {
    Json custom = take(call, "custom");
    call["function"] = {{"name", take(custom, "name")},
                        {"arguments", {{"input", take(custom, "input")}}}};
    call["type"] = "function";
  } else if (!has(call, "function")) {
    Json id = take(call, "id");
    call.erase("type");
    call = {{"type", "function"}, {"function", std::move(call)}};
    if (!id.is_null())
      call["id"] = std::move(id);
  }
  if (!has(call["function"], "arguments"))
    call["function"]["arguments"] = Json::object();
  return call;
}

void asFunctionTool(Json &tool) {
  if (!has(tool, "type") || tool["type"] != "custom")
    return;
  Json function = take(tool, "custom");
  Json input = {{"type", "string"}, {"description", "The input, as free text"}};
  if (Json format = take(function, "format"); has(format, "grammar"))
    input["description"] = "The input, in this grammar: " + toText(format["grammar"]);
  function["parameters"] = {{"type", "object"},
                            {"properties", {{"input", std::move(input)}}},
                            {"required", Json::array({"input"})}};
  tool = {{"type", "function"}, {"function", std::move(function)}};
}

void convertContent(Json &message) {
  if (!message.contains("content") && message.contains("value")) {
    Json value = take(message, "value");
    message["content"] = std::move(value);
  }
  if (Json refusal = take(message, "refusal"); !refusal.is_null()) {
    Json &content = message["content"];
    if (content.is_string() && !content.get_ref<const std::string &>().empty())
      content = Json::array({textPart(std::move(content))});
    if (content.is_array())
      content.push_back(textPart(std::move(refusal)));
    else if (!content.is_object())
      content = std::move(refusal);
  }
  if (message["role"] == "tool" && message["content"] == Json::array())
    message["content"] = "[]"; // It is what the tool found, not an absence of parts.
  if (has(message, "content") && message["content"].is_array())
    for (Json &part : message["content"])
      if (const char *key = textKeyOf(part);
          key != nullptr && has(part, key) && part["type"] != "text")
        part = textPart(take(part, key));
}

Json convert(Json message) {
  const bool shareGpt = !has(message, "role");
  const auto name = (shareGpt ? take(message, "from") : message["role"]).get<std::string>();
  const std::string_view role = usualRole(name, shareGpt);
  message["role"] = role.empty() ? name : std::string(role);
  convertContent(message);

  if (Json legacy = take(message, "function_call"); !legacy.is_null())
    message["tool_calls"].push_back(std::move(legacy));
  // Clients send back the null fields of an answer, which templates take for present ones.
  for (const char *key : {"name", "tool_call_id", "tool_calls"})
    if (!has(message, key) || message[key].empty())
      message.erase(key);
  if (message.contains("tool_calls"))
    for (Json &call : message["tool_calls"])
      call = asFunctionCall(std::move(call));
  return message;
}

Result<Json> parse(std::string_view text, const char *name) {
  if (text.empty())
    return Json();
  Result<Json> value = parseJson(text, name, kLimits);
  if (!value)
    return Error{value.error().message, name, "invalid_value"};
  return value;
}

Result<Json> readMessages(const Conversation &conversation) {
  if (!conversation.messagesJson.empty()) {
    if (!conversation.messages.empty())
      return Error{"the messages are given both as structs and as JSON; give one or the other",
                   "messages", "invalid_value"};
    return parse(conversation.messagesJson, "messages");
  }
  Json messages = Json::array();
  for (const auto &[role, content] : conversation.messages) {
    for (const auto &[key, text] : {std::pair("role", &role), std::pair("content", &content)})
      if (!isValidUtf8(*text))
        return Error{fmt::format("a message's {} is not valid UTF-8, at byte {}", key,
                                 validUtf8Prefix(*text)),
                     fmt::format("messages[{}].{}", messages.size(), key), "invalid_value"};
    messages.push_back({{"role", role}, {"content", content}});
  }
  return messages;
}

} // namespace

const Json &Turn::content() const {
  static const Json none;
  const auto found = message.find("content");
  return found == message.end() ? none : *found;
}

Result<Dialogue> readDialogue(const Conversation &conversation) {
  Json request = {{"messages", nullptr}, {"tools", nullptr}, {kVariables, nullptr}};
  ATTN_ASSIGN(request["messages"], readMessages(conversation));
  ATTN_ASSIGN(request["tools"], parse(conversation.toolsJson, "tools"));
  ATTN_ASSIGN(request[kVariables], parse(conversation.variablesJson, kVariables));
  ATTN_TRY(check(request));

  Dialogue dialogue = {.tools = std::move(request["tools"]),
                       .variables = std::move(request[kVariables])};
  for (Json &message : request["messages"])
    dialogue.turns.push_back({convert(std::move(message)), dialogue.turns.size()});
  for (Json &tool : dialogue.tools)
    asFunctionTool(tool);
  return dialogue;
}

bool isTextPart(const Json &part) {
  return has(part, "type") && part["type"] == "text" && has(part, "text") &&
         part["text"].is_string();
}

bool hasOnlyTextParts(const Json &content) {
  return content.is_array() &&
         std::ranges::all_of(content.get_ref<const Json::array_t &>(), isTextPart);
}

} // namespace attnrt::chat
