#include "tools/attn-serve/reply.h"

#include "runtime/support/utf8.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>
#include <random>

namespace attnrt::serve {
namespace {

using Object = nlohmann::ordered_json;

/// Bytes that are not UTF-8, as a path or a plan may hold, become U+FFFD.
std::string asText(const Object &object) {
  return object.dump(-1, ' ', false, Object::error_handler_t::replace);
}

Object orNull(const std::string &text) { return text.empty() ? Object() : Object(text); }

std::string randomId(Endpoint endpoint) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}{:08x}", endpoint == Endpoint::Chat ? "chatcmpl" : "cmpl",
                     random(), random(), random());
}

size_t countCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string bytesOf(const Model &model, int32_t token) {
  return model.info().hasTokenizer ? model.tokenBytes(token) : std::to_string(token);
}

/// A token that is only part of a character is spelt as OpenAI spells it.
std::string spell(std::string_view bytes) {
  if (isValidUtf8(bytes))
    return std::string(bytes);
  std::string text = "bytes:";
  for (const char byte : bytes)
    text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return text;
}

} // namespace

std::string errorJson(const ApiError &error) {
  const char *type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return asText({{"error",
                  {{"message", error.message},
                   {"type", type},
                   {"param", orNull(error.param)},
                   {"code", orNull(error.code)}}}});
}

std::string modelJson(const ServedModel &served, int64_t created) {
  return asText({{"id", served.name},
                 {"object", "model"},
                 {"created", created},
                 {"owned_by", "attnc"},
                 {"max_model_len", served.context}});
}

Reply::Reply(const Task &task, const ServedModel &served)
    : task_(task), served_(served), id_(randomId(task.endpoint)), created_(std::time(nullptr)),
      cursors_(task.choices()) {}

Object Reply::envelope(Object choices) const {
  const char *chatObject = task_.stream ? "chat.completion.chunk" : "chat.completion";
  return {{"id", id_},
          {"object", task_.endpoint == Endpoint::Chat ? chatObject : "text_completion"},
          {"created", created_},
          {"model", served_.name},
          {"choices", std::move(choices)}};
}

Usage Reply::tokens() const {
  int64_t promptTokens = 0;
  for (const Prompt &prompt : task_.prompts)
    promptTokens += std::ssize(prompt.ids);
  return {promptTokens, cachedTokens_, completionTokens_};
}

Object Reply::usage() const {
  const int64_t promptTokens = tokens().promptTokens;
  return {{"prompt_tokens", promptTokens},
          {"completion_tokens", completionTokens_},
          {"total_tokens", promptTokens + completionTokens_},
          {"prompt_tokens_details", {{"cached_tokens", cachedTokens_}}}};
}

Object Reply::chatLogprobs(const Progress &progress) const {
  const auto describe = [&](const TokenLogprob &entry) -> Object {
    const std::string bytes = bytesOf(served_.model, entry.token);
    return {{"token", spell(bytes)},
            {"logprob", entry.logprob},
            {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  };
  Object content = Object::array();
  for (const Logprobs &logprobs : progress.logprobs) {
    Object &top = content.emplace_back(describe(logprobs.chosen))["top_logprobs"] = Object::array();
    for (const TokenLogprob &entry : logprobs.top)
      top.push_back(describe(entry));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

/// Returns where the next token of a choice begins, and moves past it.
size_t Reply::advance(size_t index, int32_t token) {
  Cursor &cursor = cursors_[index];
  const Prompt &prompt = task_.promptOf(index);
  const size_t echoed = task_.echo ? prompt.ids.size() : 0;
  if (cursor.tokens == echoed)
    cursor.character = countCharacters(prompt.text);
  std::string bytes;
  if (cursor.tokens++ < echoed) {
    // The tokenizer may have added a token, or a space, that the prompt does not show.
    const std::string_view rest = std::string_view(prompt.text).substr(cursor.promptByte);
    bytes = bytesOf(served_.model, token);
    if (!rest.starts_with(bytes))
      bytes = bytes.starts_with(' ') && rest.starts_with(bytes.substr(1)) ? bytes.substr(1) : "";
    cursor.promptByte += bytes.size();
  } else {
    bytes = served_.model.tokenBytes(token, /*skipSpecialTokens=*/true);
  }
  return std::exchange(cursor.character, cursor.character + countCharacters(bytes));
}

Object Reply::completionLogprobs(size_t index, const Progress &progress) {
  Object tokens = Object::array(), values = tokens, tops = tokens, offsets = tokens;
  const auto add = [&](int32_t token, Object value, Object top) {
    tokens.push_back(spell(bytesOf(served_.model, token)));
    values.push_back(std::move(value));
    tops.push_back(std::move(top));
    offsets.push_back(advance(index, token));
  };
  if (task_.echo && cursors_[index].tokens == 0)
    add(task_.promptOf(index).ids.front(), nullptr, nullptr); // nothing predicted it
  for (const Logprobs &logprobs : progress.logprobs) {
    Object top = Object::object();
    for (const TokenLogprob &entry : logprobs.top)
      top.emplace(spell(bytesOf(served_.model, entry.token)), entry.logprob);
    top.emplace(spell(bytesOf(served_.model, logprobs.chosen.token)), logprobs.chosen.logprob);
    add(logprobs.chosen.token, logprobs.chosen.logprob, std::move(top));
  }
  return {{"tokens", std::move(tokens)},
          {"token_logprobs", std::move(values)},
          {"top_logprobs", std::move(tops)},
          {"text_offset", std::move(offsets)}};
}

Object Reply::choice(size_t index, const Progress &progress) {
  Object object = {{"index", index}};
  const bool isChat = task_.endpoint == Endpoint::Chat;
  if (isChat) {
    Object &message = object[task_.stream ? "delta" : "message"] = Object::object();
    if (!task_.stream)
      message["role"] = "assistant";
    if (!task_.stream || !progress.text.empty())
      message["content"] = progress.text;
  } else {
    object["text"] = progress.text;
  }
  object["logprobs"] = !task_.topLogprobs ? Object()
                       : isChat           ? chatLogprobs(progress)
                                          : completionLogprobs(index, progress);
  object["finish_reason"] = progress.end ? Object(nameOf(progress.end->reason)) : Object();
  if (progress.end) {
    completionTokens_ += std::ssize(progress.end->tokens);
    if (index % task_.choicesPerPrompt == 0) // a prompt counts once
      cachedTokens_ += progress.end->cachedTokens;
  }
  return object;
}

std::string Reply::whole(const std::vector<Progress> &choices) {
  Object all = Object::array();
  for (size_t index = 0; index < choices.size(); ++index)
    all.push_back(choice(index, choices[index]));
  Object object = envelope(std::move(all));
  object["usage"] = usage();
  return asText(object);
}

std::string Reply::event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

std::string Reply::events(const std::vector<Progress> &choices) {
  std::string text;
  const auto add = [&](Object one) {
    Object object = envelope(Object::array({std::move(one)}));
    if (task_.streamUsage)
      object["usage"] = nullptr;
    text += event(asText(object));
  };
  for (size_t index = 0; index < choices.size(); ++index) {
    if (choices[index].empty())
      continue;
    if (task_.endpoint == Endpoint::Chat && !std::exchange(cursors_[index].started, true))
      add({{"index", index},
           {"delta", {{"role", "assistant"}, {"content", ""}}},
           {"logprobs", nullptr},
           {"finish_reason", nullptr}});
    add(choice(index, choices[index]));
  }
  return text;
}

std::string Reply::lastEvents() const {
  Object object = envelope(Object::array());
  object["usage"] = usage();
  return (task_.streamUsage ? event(asText(object)) : "") + event("[DONE]");
}

} // namespace attnrt::serve
