// The keys that other programs' requests have, and that are not options here.

#include "runtime/request/foreign_keys.h"

#include "runtime/request/option_table.h"

#include <fmt/core.h>

#include <algorithm>

namespace attnrt {
namespace {

/// There is one model, and none of the others changes what it says.
constexpr std::string_view kHarmlessKeys[] = {
    "model",      "user",         "metadata",          "store",
    "prediction", "service_tier", "safety_identifier", "prompt_cache_retention",
    "keep_alive", "cache_prompt", "request_id"};

/// A feature that is missing, with the value that leaves it off, as JSON.
struct MissingFeature {
  std::string_view key;
  std::string_view off = "null";
};

constexpr MissingFeature kMissingFeatures[] = {
    // OpenAI's
    {"suffix", R"("")"},
    {"functions", "[]"},
    {"modalities", R"(["text"])"},
    {"audio"},
    {"web_search_options"},
    // vLLM's and SGLang's
    {"sampling_params"},
    {"guided_choice"},
    {"allowed_token_ids"},
    {"bad_words", "[]"},
    {"use_beam_search", "false"},
    {"length_penalty", "1"},
    {"include_stop_str_in_output", "false"},
    {"truncate_prompt_tokens"},
    {"add_special_tokens"},
    {"spaces_between_special_tokens"},
    {"chat_template"},
    {"logits_processors", "[]"},
    {"prompt_embeds"},
    {"extra_body", "{}"},
    {"enable_thinking"},
    // llama.cpp's and ollama's
    {"typical_p", "1"},
    {"tfs_z", "1"},
    {"mirostat", "0"},
    {"dry_multiplier", "0"},
    {"xtc_probability", "0"},
    {"dynatemp_range", "0"},
    {"top_n_sigma", "-1"},
    {"repeat_last_n", "-1"},
    {"samplers"},
    {"n_probs", "0"},
    {"lora", "[]"},
    {"num_predict"},
    {"think"},
    {"images", "[]"},
    // transformers'
    {"do_sample"},
    {"num_beams", "1"},
    {"no_repeat_ngram_size", "0"},
    {"max_length"},
    {"num_return_sequences", "1"},
    {"stop_strings", "[]"},
    {"stop_sequences", "[]"},
    {"eos_token_id"},
    {"generation_config", "{}"},
    {"max_output_tokens"}};

constexpr std::string_view kUnsupported = "unsupported_parameter";

bool isPromptKey(std::string_view key, RequestForm form) {
  return (key == "messages" && form != RequestForm::Completion) ||
         (key == "prompt" && form != RequestForm::Chat) ||
         (key == "tokens" && form != RequestForm::Chat && form != RequestForm::Completion);
}

/// As ollama and Hugging Face's servers take them. A column of data may have either name too.
bool nestsOptions(std::string_view key, const JsonField &field) {
  const auto isOption = [](const std::string &inner) {
    return findOption(inner) != nullptr ||
           std::ranges::count(kMissingFeatures, inner, &MissingFeature::key) > 0;
  };
  return (key == "options" || key == "parameters") && field.isObject() &&
         std::ranges::any_of(field.keys(), isOption);
}

} // namespace

void checkKeys(const JsonField &body, RequestForm form, const RequestOptions &options) {
  // The older form of tool_choice, for the older form of tools.
  if (const JsonField call = body["function_call"]; call && !call.is("none") && !call.is("auto"))
    call.reject(R"(that is not supported; use "tools" and "tool_choice")", kUnsupported);
  for (const std::string &key : body.keys()) {
    const JsonField field = body[key];
    if (!field || isPromptKey(key, form) || key == "function_call" ||
        std::ranges::count(kHarmlessKeys, key) > 0)
      continue;
    const auto *missing = std::ranges::find(kMissingFeatures, key, &MissingFeature::key);
    if (const RequestOption *option = findOption(key)) {
      if (option->kind == OptionKind::Chat && !body["messages"] && !field.equals("[]"))
        field.reject(R"(it needs "messages")", kUnsupported);
    } else if (key == "best_of") {
      if (!field.equals(std::to_string(options.choicesPerPrompt)))
        field.reject(R"(that is not supported; leave it out, or set it to "n")", kUnsupported);
    } else if (missing != std::end(kMissingFeatures)) {
      if (!field.equals(missing->off))
        field.reject(
            fmt::format("that is not supported; leave it out, or set it to {}", missing->off),
            kUnsupported);
    } else if (nestsOptions(key, field)) {
      field.reject("that is not supported; put its keys beside the prompt", kUnsupported);
    } else if (form != RequestForm::Row) {
      field.reject("there is no such parameter; leave it out", kUnsupported);
    }
  }
}

} // namespace attnrt
