#include "runtime/request/option_table.h"

#include "runtime/request/output_options.h"
#include "runtime/support/errors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

namespace attnrt {
namespace {

using enum OptionKind;
using enum OptionType;
using Value = const OptionValue &;
using Options = RequestOptions &;

constexpr double kLargestId = std::numeric_limits<int32_t>::max();
constexpr double kLargestFloat = std::numeric_limits<float>::max();
constexpr double kLargestCount = 0x1p63;
constexpr size_t kMaxListedIds = 1024;
constexpr size_t kMaxSaltBytes = 1024;

void readMaxTokens(Value value, Options options) {
  const int64_t count = value.integer();
  options.maxTokens = count < 0 ? kNoTokenLimit : count;
}

void readSeed(Value value, Options options) {
  const Json &seed = *value.field.json();
  options.request.sampling->seed =
      seed.is_number_unsigned() ? seed.get<uint64_t>() : static_cast<uint64_t>(value.integer());
}

void readLogitBias(Value value, Options options) {
  std::vector<LogitBias> &biases = options.request.sampling->logitBiases;
  biases.clear();
  for (const std::string &key : value.field.keys()) {
    int32_t id = -1;
    if (std::from_chars(key.data(), key.data() + key.size(), id).ptr != key.data() + key.size() ||
        id < 0)
      return value.field.reject("expected token ids as its keys");
    biases.push_back({id, OptionValue{value.field.entry(key), value.range}.number()});
  }
}

void readStop(Value value, Options options) {
  options.request.stop.clear();
  if (value.field.json()->size() > kMaxStopStrings)
    return value.field.reject(fmt::format("expected at most {} strings", kMaxStopStrings));
  for (const JsonField &item : value.field.items())
    if (std::string text = item.text(); !text.empty())
      options.request.stop.push_back(std::move(text));
}

void readStopIds(Value value, Options options) {
  options.request.stopIds.clear();
  for (const JsonField &item : value.field.elements(kMaxListedIds))
    options.request.stopIds.push_back(
        static_cast<int32_t>(OptionValue{item, value.range}.integer()));
}

/// A chat says true, and gives the count as top_logprobs.
void readLogprobs(Value value, Options options) {
  if (!value.field.isBoolean())
    options.request.logprobs = value.integer();
  else
    options.request.logprobs = value.field.boolean(false) ? std::optional(0) : std::nullopt;
}

void readTopLogprobs(Value value, Options options) {
  const int64_t count = value.integer();
  if (options.request.logprobs)
    options.request.logprobs = count;
  else if (count > 0)
    value.field.reject(R"(it needs "logprobs": true)");
}

/// Each key adds to the salt, so that neither can undo the other.
void readSalt(Value value, Options options) {
  const std::string text = value.field.text();
  if (text.size() > kMaxSaltBytes)
    value.field.reject(fmt::format("expected at most {} bytes", kMaxSaltBytes));
  options.request.cacheSalt += fmt::format("{}:{}", text.size(), text);
}

void addVariables(const Json &added, Options options) {
  std::string &text = options.conversation.variablesJson;
  if (text.empty()) {
    text = toText(added);
    return;
  }

  Json both = added;
  const Result<Json> earlier = parseJson(text, "", kRequestLimits);
  if (earlier && earlier->is_object())
    for (const auto &[key, kept] : earlier->items())
      if (!both.contains(key))
        both[key] = kept;
  text = toText(both);
}

/// Gives the template a variable of the option's own name.
void readVariable(Value value, Options options) {
  addVariables({{value.field.path(), value.field.text()}}, options);
}

void readStreamOptions(Value value, Options options) {
  options.streamUsage = value.field["include_usage"].boolean(false);
  for (const std::string &key : value.field.keys())
    if (key != "include_usage" && key != "include_obfuscation" && value.field[key])
      value.field[key].reject("it is not supported; leave it out", "unsupported_parameter");
}

template <bool Request::*member>
void setRequest(Value value, Options options) {
  options.request.*member = value.field.boolean(false);
}

template <bool Conversation::*member>
void setConversation(Value value, Options options) {
  options.conversation.*member = value.field.boolean(false);
}

// clang-format off
const RequestOption kOptions[] = {
  {.name = "max_tokens", .kind = Generation, .type = Integer, .target = readMaxTokens,
   .help = "The most tokens to generate; -1 is no limit", .range = {-1, kLargestCount},
   .aliases = {"max_new_tokens", "n_predict", "max_completion_tokens"}, .flags = "-n,--max-tokens"},
  {.name = "min_tokens", .kind = Generation, .type = Integer,
   .target = [](Value value, Options options) { options.request.minTokens = value.integer(); },
   .help = "Do not stop before this many", .range = {0, kLargestId}, .aliases = {"min_new_tokens"}},
  {.name = "n", .kind = Reply, .type = Integer,
   .target = [](Value value, Options options) { options.choicesPerPrompt = value.integer(); },
   .help = "Answers to each prompt", .range = {1, 4096}, .flags = "--choices"},

  {.name = "temperature", .kind = Checkpoint, .type = Number, .target = &Sampling::temperature,
   .help = "0 is greedy", .range = {0, 1e6}},
  {.name = "top_k", .kind = Checkpoint, .type = Integer, .target = &Sampling::topK,
   .help = "Keep the N likeliest tokens; 0 is off", .range = {-1, kLargestId},
   .needsTemperature = true},
  {.name = "top_p", .kind = Checkpoint, .type = Number, .target = &Sampling::topP,
   .help = "Keep the fewest tokens whose probabilities reach X; 1 is off", .range = {0, 1},
   .needsTemperature = true},
  {.name = "min_p", .kind = Checkpoint, .type = Number, .target = &Sampling::minP,
   .help = "Drop tokens below X times the top probability; 0 is off", .range = {0, 1},
   .needsTemperature = true},
  {.name = "repetition_penalty", .kind = Checkpoint, .type = Number,
   .target = &Sampling::repetitionPenalty, .help = "Penalise tokens already in the sequence; 1 is off",
   .range = {1e-6, 1e6}, .aliases = {"repeat_penalty"}},
  {.name = "presence_penalty", .kind = Generation, .type = Number,
   .target = &Sampling::presencePenalty, .help = "Subtract X from the logit of each token generated",
   .range = {-1e6, 1e6}, .clientRange = OptionRange{-2, 2}},
  {.name = "frequency_penalty", .kind = Generation, .type = Number,
   .target = &Sampling::frequencyPenalty, .help = "The same, for each time that it was generated",
   .range = {-1e6, 1e6}, .clientRange = OptionRange{-2, 2}},
  {.name = "logit_bias", .kind = Generation, .type = Object, .target = readLogitBias,
   .help = R"(Add to tokens' logits, as in {"13": -5})", .range = {-kLargestFloat, kLargestFloat},
   .clientRange = OptionRange{-100, 100}},
  {.name = "seed", .kind = Generation, .type = Integer, .target = readSeed,
   .help = "Make sampling repeatable (default: a random seed)",
   .range = {-kLargestCount, 2 * kLargestCount}},

  {.name = "stop", .kind = Generation, .type = Texts, .target = readStop,
   .help = "End before this text; may be repeated"},
  {.name = "stop_token_ids", .kind = Generation, .type = Ids, .target = readStopIds,
   .help = "End at any of these ids too", .range = {0, kLargestId}},
  {.name = "ignore_eos", .kind = Generation, .type = Switch,
   .target = setRequest<&Request::ignoreEos>, .help = "Never sample one of the model's stop ids"},

  {.name = "response_format", .kind = Generation, .type = Object, .target = readResponseFormat,
   .help = R"(OpenAI's, such as {"type": "json_object"})"},
  {.name = "structured_outputs", .kind = Generation, .type = Object, .target = readStructuredOutputs,
   .help = R"(vLLM's, such as {"choice": ["yes", "no"]})"},
  {.name = "json_schema", .kind = Generation, .type = TextOrObject, .target = readJsonSchema,
   .help = "Write JSON that this schema admits", .aliases = {"guided_json"}, .flagNamesFile = true},
  {.name = "regex", .kind = Generation, .type = Text, .target = readRegex,
   .help = "Write a match of this regular expression", .aliases = {"guided_regex"}},
  {.name = "grammar", .kind = Generation, .type = Text, .target = readGrammar,
   .help = "Write a match of this GBNF grammar", .aliases = {"guided_grammar", "ebnf"},
   .flagNamesFile = true},

  {.name = "skip_special_tokens", .kind = Generation, .type = Switch,
   .target = setRequest<&Request::skipSpecialTokens>,
   .help = "Keep special tokens in the text", .flags = "!--no-skip-special-tokens"},
  {.name = "echo", .kind = Reply, .type = Switch,
   .target = [](Value value, Options options) { options.echo = value.field.boolean(false); },
   .help = "Start the text with the prompt"},
  {.name = "logprobs", .kind = Reply, .type = Integer, .target = readLogprobs,
   .help = "Give each token's log-probability, and those of the N likeliest",
   .range = {0, kLargestId}, .clientRange = OptionRange{0, 20}},
  {.name = "top_logprobs", .kind = Protocol, .type = Integer, .target = readTopLogprobs,
   .range = {0, kLargestId}, .clientRange = OptionRange{0, 20}},
  {.name = "prompt_logprobs", .kind = Reply, .type = Integer,
   .target = [](Value value, Options options) { options.request.promptLogprobs = value.integer(); },
   .help = "The same for the prompt's tokens", .range = {0, kLargestId},
   .clientRange = OptionRange{0, 20}},
  {.name = "cache_salt", .kind = Generation, .type = Text, .target = readSalt,
   .help = "Reuse only the prefixes of requests with the same salt", .aliases = {"prompt_cache_key"}},

  {.name = "system", .kind = Chat, .type = Text,
   .target = [](Value value, Options options) { options.system = value.field.text(); },
   .help = "The system message"},
  {.name = "tools", .kind = Chat, .type = Array,
   .target = [](Value value, Options options) {
     const Json &tools = *value.field.json();
     options.conversation.toolsJson = tools.empty() ? "" : toText(tools);
   },
   .help = "The schemas of the tools that the model may call"},
  {.name = "tool_choice", .kind = Generation, .type = TextOrObject, .target = readToolChoice,
   .help = "auto, none, required, or JSON that names tools"},
  {.name = "parallel_tool_calls", .kind = Generation, .type = Switch,
   .target = [](Value value, Options options) { options.parallelToolCalls = value.field.boolean(true); },
   .help = "Allow only one call in an answer", .flags = "!--no-parallel-tool-calls"},
  {.name = "raw_text", .kind = Chat, .type = Switch,
   .target = [](Value value, Options options) { options.rawText = value.field.boolean(false); },
   .help = "Leave reasoning and calls in the text, as the model writes them"},
  {.name = "reasoning_effort", .kind = Chat, .type = Text, .target = readVariable,
   .help = "For the template, such as low or high"},
  {.name = "verbosity", .kind = Chat, .type = Text, .target = readVariable, .help = "Likewise"},
  {.name = "chat_template_kwargs", .kind = Chat, .type = Object,
   .target = [](Value value, Options options) { addVariables(*value.field.json(), options); },
   .help = R"(For the template, such as {"enable_thinking": false})", .aliases = {"variables"},
   .flags = "--chat-variables"},
  {.name = "add_generation_prompt", .kind = Chat, .type = Switch,
   .target = setConversation<&Conversation::addGenerationPrompt>,
   .help = "Leave out what starts the assistant's turn", .flags = "!--no-generation-prompt"},
  {.name = "continue_final_message", .kind = Chat, .type = Switch,
   .target = setConversation<&Conversation::continueFinalMessage>,
   .help = "End the prompt inside the last message"},
  {.name = "trust_special_tokens", .kind = Chat, .type = Switch,
   .target = setConversation<&Conversation::trustSpecialTokens>,
   .help = "Read a special token that a message spells out as that token"},

  {.name = "stream", .kind = Protocol, .type = Switch,
   .target = [](Value value, Options options) { options.stream = value.field.boolean(false); }},
  {.name = "stream_options", .kind = Protocol, .type = Object, .target = readStreamOptions},
};
// clang-format on

/// What the field should have been, or null if it has the option's type.
const char *missedType(const RequestOption &option, const JsonField &field) {
  const auto unless = [](bool fits, const char *expected) { return fits ? nullptr : expected; };
  switch (option.type) {
  case Switch:
    return unless(field.isBoolean(), "true or false");
  case Integer:
    // 16.0 is what a table's column of whole numbers with gaps becomes.
    return unless(field.isNumber() ? std::fmod(field.json()->get<double>(), 1) == 0
                                   : field.isBoolean() && option.name == "logprobs",
                  "a whole number");
  case Number:
    return unless(field.isNumber(), "a number");
  case Text:
    return unless(field.isText(), "a string");
  case Texts:
    return unless(field.isText() ||
                      (field.isArray() && std::ranges::all_of(*field.json(), &Json::is_string)),
                  "a string or an array of strings");
  case Ids:
  case Array:
    return unless(field.isArray(), "an array");
  case Object:
    return unless(field.isObject(), "an object");
  case TextOrObject:
    return unless(field.isText() || field.isObject(), "a string or an object");
  }
  return nullptr;
}

void readOption(const RequestOption &option, const JsonField &field, Options options,
                bool fromClient) {
  if (!field)
    return;
  if (const char *expected = missedType(option, field))
    return field.reject(fmt::format("expected {}", expected), "invalid_type");
  const OptionValue value = {field,
                             fromClient ? option.clientRange.value_or(option.range) : option.range};
  Sampling &sampling = *options.request.sampling;
  if (const auto *number = std::get_if<float Sampling::*>(&option.target))
    sampling.**number = value.number();
  else if (const auto *count = std::get_if<int32_t Sampling::*>(&option.target))
    sampling.**count = static_cast<int32_t>(std::max<int64_t>(value.integer(), 0)); // -1 is off too
  else
    std::get<RequestOption::Reader>(option.target)(value, options);
}

/// Of an option that is a field of the sampling.
std::optional<Json> valueOf(const RequestOption &option, const Sampling &sampling) {
  // Through text, so that 0.6f is 0.6 and not 0.6000000238418579.
  if (const auto *number = std::get_if<float Sampling::*>(&option.target)) {
    const std::string text = fmt::format("{}", sampling.**number);
    double written = 0;
    std::from_chars(text.data(), text.data() + text.size(), written);
    return written;
  }
  if (const auto *count = std::get_if<int32_t Sampling::*>(&option.target))
    return sampling.**count;
  return std::nullopt;
}

} // namespace

std::span<const RequestOption> requestOptions() { return kOptions; }

const RequestOption *findOption(std::string_view name) {
  const auto *found = std::ranges::find_if(kOptions, [&](const RequestOption &option) {
    return option.name == name || std::ranges::count(option.aliases, name) > 0;
  });
  return found == std::end(kOptions) ? nullptr : found;
}

void readOptions(const JsonField &object, RequestOptions &options, bool fromClient) {
  // A form replaces an earlier one, but not another of the same object.
  const std::string earlier = std::exchange(options.output.parameter, "");
  for (const RequestOption &option : kOptions) {
    readOption(option, object[option.name], options, fromClient);
    for (const std::string_view alias : option.aliases)
      readOption(option, object[alias], options, fromClient);
  }
  if (options.output.parameter.empty())
    options.output.parameter = earlier;
}

Status RequestOptions::set(const Json &options) {
  const JsonField object(options, "");
  if (!object.isObject())
    return fail("expected an object of options, found {}", describeJson(options));
  for (const std::string &key : object.keys())
    if (findOption(key) == nullptr)
      object[key].reject("there is no such option", "unknown_parameter");
  RequestOptions changed = *this;
  if (object["cache_salt"] || object["prompt_cache_key"])
    changed.request.cacheSalt.clear();
  readOptions(object, changed);
  ATTN_TRY(object.status());
  *this = std::move(changed);
  return {};
}

Json checkpointOptions(const Sampling &sampling) {
  Json object = Json::object();
  for (const RequestOption &option : kOptions)
    if (option.kind == Checkpoint)
      object[std::string(option.name)] = *valueOf(option, sampling);
  return object;
}

Sampling readCheckpointOptions(const JsonField &object) {
  RequestOptions options{ModelInfo()};
  for (const RequestOption &option : kOptions)
    if (option.kind == Checkpoint)
      readOption(option, object[option.name], options, false);
  return *options.request.sampling;
}

Status checkRanges(const Sampling &sampling) {
  for (const RequestOption &option : kOptions) {
    const std::optional<Json> value = valueOf(option, sampling);
    if (!value)
      continue;
    const auto [least, most] = option.range;
    if (const auto number = value->get<double>();
        std::isnan(number) || number < least || number > most)
      return Error{fmt::format("'{}' is {}; expected {} to {}", option.name, number, least, most),
                   std::string(option.name), "invalid_value"};
  }
  return {};
}

} // namespace attnrt
