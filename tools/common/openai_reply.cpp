#include "tools/common/openai_reply.h"

#include "runtime/support/utf8.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <ctime>
#include <random>
#include <utility>

namespace attnrt::tool {
namespace {

Json orNull(const std::string &text) { return text.empty() ? Json() : Json(text); }

/// Room for the members that are to come. An object that grows copies all that it holds.
Json objectWithRoom(size_t members) {
  Json object = Json::object();
  object.get_ref<Json::object_t &>().reserve(members);
  return object;
}

std::string randomId(bool isChat) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}{:08x}", isChat ? "chatcmpl" : "cmpl", random(), random(),
                     random());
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

Json toJson(const Usage &usage) {
  return {{"prompt_tokens", usage.promptTokens},
          {"completion_tokens", usage.completionTokens},
          {"total_tokens", usage.promptTokens + usage.completionTokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cachedTokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoningTokens}}}};
}

/// Nothing while the call's arguments are not whole.
std::optional<Json> describeCustomCall(const ToolCall &call) {
  const Result<Json> arguments = parseJson(call.arguments, "");
  if (!arguments)
    return std::nullopt;
  return Json{{"id", call.id},
              {"type", "custom"},
              {"custom", {{"name", call.name}, {"input", arguments->value("input", "")}}}};
}

} // namespace

ApiError refusalOf(const Error &error) {
  return {error.code == "server_error" ? 500 : 400, error.message, error.parameter,
          std::string(error.code)};
}

Json errorReply(const ApiError &error) {
  const char *type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return {{"error",
           {{"message", error.message},
            {"type", type},
            {"param", orNull(error.param)},
            {"code", orNull(error.code)}}}};
}

Json describeCall(const ToolCall &call) {
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

const char *nameOf(FinishReason reason) {
  constexpr std::array kNames = {"stop", "length", "cancelled", "failed", "tool_calls"};
  return kNames.at(static_cast<size_t>(reason));
}

Usage::Usage(const Task &task, std::span<const Completion> completions) {
  for (size_t index = 0; index < completions.size(); ++index) {
    completionTokens += std::ssize(completions[index].tokens);
    reasoningTokens += completions[index].reasoningTokens;
    if (index % task.choicesPerPrompt == 0) {
      promptTokens += std::ssize(task.promptOf(index).ids);
      cachedTokens += completions[index].cachedTokens;
    }
  }
}

Reply::Reply(const Task &task, const Model &model, std::string modelName)
    : task_(task), model_(model), modelName_(std::move(modelName)), id_(randomId(task.isChat)),
      created_(std::time(nullptr)), cursors_(task.choices()) {}

/// Its last member is "choices", which is empty.
Json Reply::envelope(bool isChunk, Json usage) const {
  const char *chatObject = isChunk ? "chat.completion.chunk" : "chat.completion";
  Json object = objectWithRoom(6);
  object["id"] = id_;
  object["object"] = task_.isChat ? chatObject : "text_completion";
  object["created"] = created_;
  object["model"] = modelName_;
  if (!isChunk || task_.streamUsage)
    object["usage"] = std::move(usage);
  object["choices"] = Json::array();
  return object;
}

bool Reply::isStopId(int32_t token) const {
  return std::ranges::count(model_.info().stopIds, token) > 0 ||
         std::ranges::count(task_.settings.stopIds, token) > 0;
}

/// Without a tokenizer, it is ids separated by commas.
std::string Reply::textOf(size_t index, const Output &output) {
  std::string text(output.text);
  if (!model_.info().hasTokenizer)
    for (const int32_t token : output.tokens)
      if (!isStopId(token))
        text += fmt::format("{}{}", std::exchange(cursors_[index].hasIds, true) ? "," : "", token);
  return text;
}

/// The entries spell the message, so a stop id has none.
Json Reply::chatLogprobs(std::span<const Logprobs> places) const {
  const auto describe = [&](const TokenLogprob &entry, size_t members) {
    const std::string bytes = bytesOf(model_, entry.token);
    Json object = objectWithRoom(members);
    object["token"] = spell(bytes);
    object["logprob"] = entry.logprob;
    object["bytes"] = std::vector<uint8_t>(bytes.begin(), bytes.end());
    return object;
  };
  Json content = Json::array();
  for (const Logprobs &place : places) {
    if (isStopId(place.chosen.token))
      continue;
    Json &top = content.emplace_back(describe(place.chosen, 4))["top_logprobs"] = Json::array();
    for (const TokenLogprob &entry : place.top)
      top.push_back(describe(entry, 3));
  }
  Json object = objectWithRoom(2);
  object["content"] = std::move(content);
  object["refusal"] = nullptr;
  return object;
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
    bytes = bytesOf(model_, token);
    if (!rest.starts_with(bytes))
      bytes = bytes.starts_with(' ') && rest.starts_with(bytes.substr(1)) ? bytes.substr(1) : "";
    cursor.promptByte += bytes.size();
  } else {
    bytes = model_.tokenBytes(token, task_.settings.skipSpecialTokens);
  }
  return std::exchange(cursor.character, cursor.character + countCharacters(bytes));
}

/// Every token has an entry, a stop id too: evaluation harnesses find theirs by counting.
Json Reply::completionLogprobs(size_t index, const Output &output) {
  Json tokens = Json::array(), values = tokens, tops = tokens, offsets = tokens;
  const auto add = [&](int32_t token, Json value, Json top) {
    tokens.push_back(spell(bytesOf(model_, token)));
    values.push_back(std::move(value));
    tops.push_back(std::move(top));
    offsets.push_back(advance(index, token));
  };
  const auto addAll = [&](std::span<const Logprobs> places) {
    for (const Logprobs &place : places) {
      Json top = objectWithRoom(place.top.size() + 1);
      for (const TokenLogprob &entry : place.top)
        top.emplace(spell(bytesOf(model_, entry.token)), entry.logprob);
      top.emplace(spell(bytesOf(model_, place.chosen.token)), place.chosen.logprob);
      add(place.chosen.token, place.chosen.logprob, std::move(top));
    }
  };
  if (task_.echo) {
    if (!cursors_[index].started)
      add(task_.promptOf(index).ids.front(), nullptr, nullptr); // nothing predicted it
    addAll(output.promptLogprobs);
  }
  addAll(output.logprobs);
  Json object = objectWithRoom(4);
  object["tokens"] = std::move(tokens);
  object["token_logprobs"] = std::move(values);
  object["top_logprobs"] = std::move(tops);
  object["text_offset"] = std::move(offsets);
  return object;
}

/// In vLLM's form: for each place, an object whose keys are ids, the prompt's own first.
Json Reply::promptLogprobs(size_t index, std::span<const Logprobs> places) const {
  Json all = Json::array();
  if (!cursors_[index].started)
    all.push_back(nullptr);
  for (const Logprobs &place : places) {
    Json &entries = all.emplace_back(objectWithRoom(place.top.size() + 1));
    const auto add = [&](const TokenLogprob &entry, Json rank) {
      entries[std::to_string(entry.token)] = {
          {"logprob", entry.logprob},
          {"rank", std::move(rank)},
          {"decoded_token", spell(bytesOf(model_, entry.token))}};
    };
    add(place.chosen, nullptr);
    for (size_t i = 0; i < place.top.size(); ++i)
      add(place.top[i], i + 1);
  }
  return all;
}

bool Reply::isCustom(const std::string &tool) const {
  return std::ranges::count(task_.customTools, tool) > 0;
}

Json Reply::message(const std::string &text, const Completion &completion) const {
  Json object = {{"role", "assistant"},
                 {"content", completion.calls.empty() ? Json(text) : orNull(text)}};
  if (!completion.reasoning.empty())
    object["reasoning_content"] = completion.reasoning;
  for (const ToolCall &call : completion.calls)
    if (auto described = isCustom(call.name) ? describeCustomCall(call) : describeCall(call))
      object["tool_calls"].push_back(*std::move(described));
  return object;
}

Json Reply::delta(size_t index, const std::string &text, const Output &output) {
  Json object = Json::object();
  if (!output.reasoning.empty())
    object["reasoning_content"] = output.reasoning;
  if (!text.empty())
    object["content"] = text;
  std::optional<ToolCall> &custom = cursors_[index].customCall;
  for (const CallDelta &part : output.calls) {
    if (!part.id.empty())
      custom = isCustom(part.name) ? std::optional(ToolCall{part.id, part.name}) : std::nullopt;
    std::optional<Json> described;
    if (custom) {
      custom->arguments += part.arguments;
      described = custom->arguments.ends_with('}') ? describeCustomCall(*custom) : std::nullopt;
    } else {
      described = part.id.empty() ? Json{{"function", {{"arguments", part.arguments}}}}
                                  : describeCall({part.id, part.name, part.arguments});
    }
    if (described)
      object["tool_calls"].emplace_back(*std::move(described))["index"] = part.index;
  }
  return object;
}

Json Reply::choice(size_t index, bool isChunk, const Output &output, const Completion *end) {
  const Request &settings = task_.settings;
  Json object = objectWithRoom(5);
  object["index"] = index;
  const std::string text = textOf(index, output);
  if (!task_.isChat)
    object["text"] = text;
  else if (!isChunk)
    object["message"] = message(text, *end);
  else
    object["delta"] = delta(index, text, output);
  object["logprobs"] = !settings.logprobs ? Json()
                       : task_.isChat     ? chatLogprobs(output.logprobs)
                                          : completionLogprobs(index, output);
  object["finish_reason"] = end != nullptr ? Json(nameOf(end->reason)) : Json();
  const bool echoesScores = task_.echo && settings.logprobs;
  if (settings.promptLogprobs && !echoesScores &&
      (!cursors_[index].started || !output.promptLogprobs.empty()))
    object["prompt_logprobs"] = promptLogprobs(index, output.promptLogprobs);
  cursors_[index].started = true;
  return object;
}

Json Reply::wholeChoice(size_t index, const Completion &completion) {
  return choice(
      index, /*isChunk=*/false,
      {completion.text, completion.tokens, completion.logprobs, completion.promptLogprobs},
      &completion);
}

Json Reply::whole(std::span<const Completion> completions) {
  Json object = envelope(/*isChunk=*/false, toJson({task_, completions}));
  for (size_t index = 0; index < completions.size(); ++index)
    object["choices"].push_back(wholeChoice(index, completions[index]));
  return object;
}

std::string Reply::wholeText(std::span<const Completion> completions) {
  constexpr std::string_view kAfterChoices = "]}";
  std::string text = toText(envelope(/*isChunk=*/false, toJson({task_, completions})));
  text.resize(text.size() - kAfterChoices.size());
  for (size_t index = 0; index < completions.size(); ++index)
    text.append(index > 0 ? "," : "").append(toText(wholeChoice(index, completions[index])));
  text += kAfterChoices;
  return text;
}

std::vector<Json> Reply::chunks(size_t index, const Piece &piece, const Completion *end) {
  std::vector<Json> all;
  const auto add = [&](Json one) {
    all.emplace_back(envelope(/*isChunk=*/true, nullptr))["choices"].push_back(std::move(one));
  };
  if (task_.isChat && !cursors_[index].started)
    add({{"index", index},
         {"delta", {{"role", "assistant"}, {"content", ""}}},
         {"logprobs", nullptr},
         {"finish_reason", nullptr}});
  add(choice(index, /*isChunk=*/true,
             {piece.text, piece.tokens, piece.logprobs, piece.promptLogprobs, piece.reasoning,
              piece.calls},
             end));
  return all;
}

Json Reply::usageChunk(std::span<const Completion> completions) const {
  return envelope(/*isChunk=*/true, toJson({task_, completions}));
}

} // namespace attnrt::tool
