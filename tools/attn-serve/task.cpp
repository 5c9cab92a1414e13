#include "tools/attn-serve/task.h"

#include "runtime/support/utf8.h"
#include "tools/attn-serve/conversation.h"
#include "tools/attn-serve/fields.h"
#include "tools/attn-serve/http.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <charconv>

namespace attnrt::serve {
namespace {

constexpr JsonLimits kBodyLimits = {.maxBytes = kMaxBodyBytes, .maxValues = int64_t{1} << 20};
constexpr int64_t kMaxTopLogprobs = 20;
constexpr size_t kMaxLogitBiases = 1024;
/// OpenAI's for /v1/completions.
constexpr int64_t kDefaultCompletionTokens = 16;

std::vector<LogitBias> readLogitBiases(const Json &object, int64_t vocabSize) {
  if (!object.is_object() || object.size() > kMaxLogitBiases)
    refuseValue("logit_bias", fmt::format("an object of at most {} ids", kMaxLogitBiases), object);
  std::vector<LogitBias> biases;
  for (const auto &[key, value] : object.get_ref<const Json::object_t &>()) {
    int32_t id = -1;
    const char *end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
    if (end != key.data() + key.size() || id < 0 || id >= vocabSize)
      refuseValue("logit_bias", fmt::format("token ids from 0 to {} as keys", vocabSize - 1), key);
    biases.push_back({id, toNumber("logit_bias", value, -100, 100)});
  }
  return biases;
}

Sampling readSampling(Fields &body, const ModelInfo &model) {
  Sampling sampling = model.sampling;
  const auto read = [&](const char *key, float &setting, double least, double most) {
    setting = body.number(key, least, most).value_or(setting);
  };
  read("temperature", sampling.temperature, 0, 1e6);
  read("top_p", sampling.topP, 0, 1);
  read("min_p", sampling.minP, 0, 1);
  read("repetition_penalty", sampling.repetitionPenalty, 1e-6, 1e6);
  read("presence_penalty", sampling.presencePenalty, -2, 2);
  read("frequency_penalty", sampling.frequencyPenalty, -2, 2);
  if (const auto topK = body.integer("top_k", -1, INT32_MAX)) // other servers' "off" is -1
    sampling.topK = std::max(static_cast<int32_t>(*topK), 0);
  if (const Json *seed = body.find("seed"))
    sampling.seed = seed->is_number_unsigned()
                        ? seed->get<uint64_t>()
                        : static_cast<uint64_t>(toInteger("seed", *seed, INT64_MIN, INT64_MAX));
  if (const Json *biases = body.find("logit_bias"))
    sampling.logitBiases = readLogitBiases(*biases, model.vocabSize);
  return sampling;
}

std::vector<std::string> readStops(const Json &value) {
  if (value.size() > kMaxStopStrings)
    refuseValue("stop", fmt::format("at most {} strings", kMaxStopStrings), value.size());
  std::vector<std::string> stops;
  for (const Json &stop : value.is_array() ? value : Json::array({value})) {
    if (!stop.is_string() || stop.get_ref<const std::string &>().size() > kMaxStopStringBytes)
      refuseValue("stop", fmt::format("strings of at most {} bytes", kMaxStopStringBytes), stop);
    if (!stop.get_ref<const std::string &>().empty())
      stops.push_back(stop);
  }
  return stops;
}

void readStreaming(Fields &body, Task &task) {
  task.stream = body.boolean("stream").value_or(false);
  if (const Json *object = body.find("stream_options")) {
    Fields options(*object, "stream_options");
    task.streamUsage = options.boolean("include_usage").value_or(false);
    options.ignore({"include_obfuscation"});
    options.finish();
  }
}

void checkLength(const Prompt &prompt, const char *param, const ServedModel &served) {
  if (prompt.ids.empty())
    throw ApiError{400, "the prompt is empty; expected at least one token", param, "invalid_value"};
  if (std::ssize(prompt.ids) > served.context)
    throw ApiError{.message = fmt::format("the model's maximum context length is {} tokens, but "
                                          "the prompt has {}; shorten it",
                                          served.context, prompt.ids.size()),
                   .param = param,
                   .code = "context_length_exceeded"};
}

Prompt readPrompt(const Json &value, const ServedModel &served) {
  const Model &model = served.model;
  Prompt prompt;
  if (value.is_string()) {
    prompt.text = value;
    Result<std::vector<int32_t>> ids = model.encode(prompt.text);
    if (!ids)
      throw ApiError{400, ids.error().message, "prompt", "invalid_value"};
    prompt.ids = *std::move(ids);
  } else if (value.is_array()) {
    for (const Json &id : value)
      prompt.ids.push_back(
          static_cast<int32_t>(toInteger("prompt", id, 0, model.info().vocabSize - 1)));
  } else {
    refuseValue("prompt", "a string, an array of token ids, or an array of either", value);
  }
  checkLength(prompt, "prompt", served);
  if (value.is_array()) {
    const Result<std::string> text = model.decode(prompt.ids);
    prompt.text = text ? *text : fmt::format("{},", fmt::join(prompt.ids, ","));
  }
  return prompt;
}

void readCompletion(Fields &body, const ServedModel &served, Task &task) {
  task.settings.maxTokens =
      body.integer("max_tokens", 0, INT64_MAX).value_or(kDefaultCompletionTokens);
  task.topLogprobs = body.integer("logprobs", 0, kMaxTopLogprobs);
  task.echo = body.boolean("echo").value_or(false);
  body.allowOnly("suffix", {R"("")"});
  body.allowOnly("best_of", {std::to_string(task.choicesPerPrompt).c_str()});
  const Json &value = body.require("prompt");
  body.finish();

  if (!value.is_array() || value.empty() || value.front().is_number()) {
    task.prompts.push_back(readPrompt(value, served));
    return;
  }
  if (const size_t most = served.mostChoices / task.choicesPerPrompt; value.size() > most)
    refuseValue("prompt", fmt::format("at most {} prompts", most), value.size());
  for (const Json &each : value)
    task.prompts.push_back(readPrompt(each, served));
}

void readChat(Fields &body, const ServedModel &served, Task &task) {
  const int64_t older = body.integer("max_tokens", 1, INT64_MAX).value_or(kNoTokenLimit);
  task.settings.maxTokens = body.integer("max_completion_tokens", 1, INT64_MAX).value_or(older);
  const int64_t top = body.integer("top_logprobs", 0, kMaxTopLogprobs).value_or(0);
  if (body.boolean("logprobs").value_or(false))
    task.topLogprobs = top;
  else if (top > 0)
    throw ApiError{400, R"("top_logprobs" needs "logprobs": true)", "top_logprobs",
                   "invalid_value"};
  body.allowOnly("tools", {"[]"});
  body.allowOnly("functions", {"[]"});
  body.allowOnly("tool_choice", {R"("none")", R"("auto")"});
  body.allowOnly("function_call", {R"("none")", R"("auto")"});
  body.allowOnly("response_format", {R"({"type": "text"})"});
  body.allowOnly("modalities", {R"(["text"])"});
  body.ignore({"parallel_tool_calls", "prediction"});
  const Conversation conversation = readConversation(body);
  body.finish();

  if (!served.chatTemplate)
    throw ApiError{400, served.chatTemplate.error().message, "messages", "no_chat_template"};
  Result<std::vector<int32_t>> ids = served.chatTemplate->encode(conversation);
  if (!ids)
    throw ApiError{ids.error().code == "server_error" ? 500 : 400, ids.error().message, "messages"};
  checkLength(task.prompts.emplace_back(Prompt{.ids = *std::move(ids)}), "messages", served);
}

} // namespace

Task readTask(Endpoint endpoint, std::string_view text, const ServedModel &served) {
  const Result<Json> json = parseJson(text, "body", kBodyLimits);
  if (!json)
    throw ApiError{.message = json.error().message, .code = "invalid_json"};
  Fields body(*json, "");
  Task task = {.endpoint = endpoint};
  task.choicesPerPrompt = body.integer("n", 1, served.mostChoices).value_or(1);
  task.settings.sampling = readSampling(body, served.model.info());
  task.settings.ignoreEos = body.boolean("ignore_eos").value_or(false);
  if (const Json *stop = body.find("stop"))
    task.settings.stop = readStops(*stop);
  readStreaming(body, task);
  // There is one model, and none of the others changes what it says.
  body.ignore({"model", "user", "metadata", "store", "service_tier", "safety_identifier",
               "prompt_cache_key", "prompt_cache_retention"});
  (endpoint == Endpoint::Chat ? readChat : readCompletion)(body, served, task);
  return task;
}

} // namespace attnrt::serve
