#include "tools/attn-serve/translation.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace attnrt::serve {
namespace {

/// Far more than any request knows. Setting a key scans the others.
constexpr size_t kMaxKeys = 200;
constexpr const char *kVariables = "chat_template_kwargs";

} // namespace

Translation::Translation(const Json &body)
    : body_(body, ""), chat_(std::make_unique<Json>(Json::object())) {
  if (!body_.isObject() || body.size() > kMaxKeys)
    body_.reject(fmt::format("expected an object of at most {} keys", kMaxKeys), "invalid_type");
  orRefuse(body_.status());
  // An object that grows copies all that it holds.
  chat_->get_ref<Json::object_t &>().reserve(2 * kMaxKeys);
}

Translation::~Translation() = default;

JsonField Translation::take(std::string_view key) {
  taken_.emplace(key);
  return body_[key];
}

void Translation::drop(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys)
    take(key);
}

void Translation::refuse(std::initializer_list<std::string_view> keys,
                         std::string_view explanation) {
  for (const std::string_view key : keys)
    if (const JsonField field = take(key); field && !field.equals("false") && !field.equals("[]"))
      field.reject(explanation, kUnsupported);
}

void Translation::noteOrigin(const std::string &path, const JsonField &origin) {
  origins_[path] = origin.path();
}

void Translation::set(const std::string &key, Json value, const JsonField &origin) {
  (*chat_)[key] = std::move(value);
  noteOrigin(key, origin);
}

void Translation::copy(const std::string &key, const JsonField &origin) {
  if (origin)
    set(key, *origin.json(), origin);
}

std::string Translation::append(const std::string &key, Json value, const JsonField &origin) {
  Json &list = (*chat_)[key];
  std::string path = fmt::format("{}[{}]", key, list.size());
  noteOrigin(path, origin);
  list.push_back(std::move(value));
  return path;
}

Json *Translation::lastMessage() {
  return chat_->contains("messages") ? &(*chat_)["messages"].back() : nullptr;
}

void Translation::setThinking(bool isOn) { thinks_ = isOn; }

const Json &Translation::finish() {
  if (const JsonField choices = take("n"); choices && !choices.equals("1"))
    choices.reject("this route gives one answer", kUnsupported);
  refuse({"logprobs", "prompt_logprobs"}, kNoLogprobs);
  for (const std::string &key : body_.keys()) {
    if (taken_.contains(key) || !body_[key])
      continue;
    if (chat_->contains(key) && origins_.contains(key))
      body_[key].reject(fmt::format("'{}' says the same; give only that", origins_[key]));
    (*chat_)[key] = *body_[key].json();
  }
  orRefuse(body_.status());
  if (!chat_->contains("messages"))
    (*chat_)["messages"] = Json::array();
  if (Json &variables = (*chat_)[kVariables];
      thinks_ && (variables.is_null() || variables.is_object()))
    for (const char *name : {"enable_thinking", "thinking"}) // Qwen's, and DeepSeek's
      variables.emplace(name, *thinks_);
  return *chat_;
}

template <class T>
T Translation::inOwnTerms(Result<T> result) const {
  if (result)
    return *std::move(result);
  ApiError error = tool::refusalOf(result.error());
  const std::string path = error.param;
  for (size_t end = path.size(); end != 0 && end != std::string::npos;
       end = path.find_last_of(".[", end - 1)) {
    const auto origin = origins_.find(path.substr(0, end));
    if (origin == origins_.end())
      continue;
    error.param = origin->second + path.substr(end);
    if (const size_t at = error.message.find("'" + path); at != std::string::npos)
      error.message.replace(at + 1, end, origin->second);
    break;
  }
  throw std::move(error);
}

Task Translation::read(const TaskReader &reader) {
  return inOwnTerms(reader.read(finish(), RequestForm::Chat));
}

std::vector<int32_t> Translation::encode(const TaskReader &reader) {
  return inOwnTerms(reader.encode(finish(), kMaxCountedTokens));
}

void expectKeys(const JsonField &object, std::initializer_list<std::string_view> known) {
  for (const std::string &key : object.keys())
    if (object[key] && std::ranges::count(known, key) == 0)
      return object[key].reject("that is not supported; leave it out", kUnsupported);
}

Json membersOf(const JsonField &object, std::initializer_list<const char *> keys) {
  Json members = Json::object();
  for (const char *key : keys)
    if (object[key])
      members[key] = *object[key].json();
  return members;
}

void appendLine(std::string &text, const std::string &line) {
  text.append(text.empty() || line.empty() ? "" : "\n").append(line);
}

} // namespace attnrt::serve
