#include "runtime/jinja/conversation.h"

#include "runtime/jinja/access.h"
#include "runtime/jinja/failure.h"
#include "runtime/jinja/json.h"
#include "runtime/jinja/strings.h"
#include "runtime/support/utf8.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace attnrt::jinja {
namespace {

/// The text that transformers uses, so that a template which looks at it does the same. The space
/// shows whether the template trims.
constexpr std::string_view kEndMark = "CONTINUE_FINAL_MESSAGE_TAG ";

Value checkedText(std::string_view text, std::string_view what) {
  if (!isValidUtf8(text))
    invalid("{} is not valid UTF-8, at byte {}", what, validUtf8Prefix(text));
  return Value::own(std::string(text));
}

/// Templates build special tokens from roles and settings, as in '<|' + role + '|>'.
bool isWord(const Json &value) {
  return value.is_string() && std::ranges::all_of(value.get_ref<const std::string &>(), [](char c) {
           return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                  c == '_';
         });
}

Value readMessages(const Json &given) {
  std::vector<Value> messages;
  for (const Json &message : given) {
    const Value &fields = messages.emplace_back(toValue(message));
    if (const auto role = message.find("role"); role != message.end() && isWord(*role))
      fields.as<Dict>().set("role", Value::own(role->get<std::string>()));
  }
  return Value::sequence(std::move(messages));
}

Value withEntry(const Value &dict, std::string_view key, const Value &value) {
  auto changed = std::make_shared<Dict>();
  for (const auto &[name, old] : dict.as<Dict>().entries())
    changed->set(name, old);
  changed->set(key, value);
  return {Type::Dict, std::move(changed)};
}

} // namespace

PreparedConversation::PreparedConversation(const Inputs &inputs) {
  for (const auto &[name, text] : inputs.tokens)
    variables_.set(checkedText(name, "a token's name"), checkedText(text, "a special token"));
  variables_.set("documents", {});
  if (inputs.variables.is_object())
    for (const auto &[name, value] : inputs.variables.get_ref<const Json::object_t &>()) {
      const bool own = isWord(value) || (value.is_string() && name.ends_with("_token"));
      variables_.set(name, own ? Value::own(value.get<std::string>()) : toValue(value));
    }
  const Value messages = readMessages(inputs.messages);
  const bool continues = inputs.continueFinalMessage;
  variables_.set("messages", continues ? markEnd(messages) : messages);
  variables_.set("add_generation_prompt", inputs.addGenerationPrompt && !continues);
  variables_.set("tools", toValue(inputs.tools));
}

Value PreparedConversation::withMark(const Value &dict, std::string_view key) {
  const Value *text = dict.as<Dict>().findName(key);
  if (text == nullptr || !text->isString())
    invalid("the last message has no text to continue");
  finalText_ = text->text();
  return withEntry(dict, key, std::string(text->text()).append(kEndMark));
}

Value PreparedConversation::markEnd(const Value &messages) {
  std::vector<Value> all = collect(messages);
  const Value *content = all.back().as<Dict>().findName("content");
  std::vector<Value> parts;
  if (content != nullptr && content->is(Type::List))
    parts = collect(*content);
  const auto part = std::find_if(parts.rbegin(), parts.rend(), [](const Value &each) {
    return each.is(Type::Dict) && each.as<Dict>().findName("text") != nullptr;
  });
  if (part == parts.rend()) {
    all.back() = withMark(all.back(), "content");
  } else {
    *part = withMark(*part, "text");
    all.back() = withEntry(all.back(), "content", Value::sequence(std::move(parts)));
  }
  return Value::sequence(std::move(all));
}

Value PreparedConversation::finish(const Value &output) const {
  if (!finalText_)
    return output;
  const std::string &rendered = output.text();
  const size_t mark = findLast(rendered, strip(kEndMark, Side::Right));
  if (mark == std::string::npos ||
      findFirst(rendered, strip(*finalText_, Side::Both)) == std::string::npos)
    invalid("the last message cannot be continued, since the template leaves out some of it");
  const std::string_view before = std::string_view(rendered).substr(0, mark);
  const bool trimmed = rendered.compare(mark, kEndMark.size(), kEndMark) != 0;
  return output.part(trimmed ? strip(before, Side::Right) : before);
}

} // namespace attnrt::jinja
