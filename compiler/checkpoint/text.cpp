#include "compiler/checkpoint/text.h"

#include "compiler/support/paths.h"
#include "compiler/vocabulary/vocabulary.h"
#include "runtime/request/option_table.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/utf8.h"
#include "runtime/text/compile_tokenizer.h"
#include "runtime/text/tokenizer.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

namespace attnc {

namespace fb = attnrt::fb;
namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::JsonField;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr int64_t kLargestInt = std::numeric_limits<int32_t>::max();

/// Settings of transformers' generate() that the sampler lacks, with the value that turns each off.
constexpr std::pair<std::string_view, std::string_view> kUnappliedSettings[] = {
    {"num_beams", "1"},
    {"typical_p", "1"},
    {"epsilon_cutoff", "0"},
    {"eta_cutoff", "0"},
    {"penalty_alpha", "0"},
    {"no_repeat_ngram_size", "0"},
    {"min_length", "0"},
    {"min_new_tokens", "0"},
    {"bad_words_ids", "[]"},
    {"sequence_bias", "[]"},
    {"suppress_tokens", "[]"},
    {"begin_suppress_tokens", "[]"},
    {"stop_strings", "[]"},
    {"guidance_scale", "1"},
    {"forced_bos_token_id", "null"},
    {"top_h", "null"},
    {"forced_eos_token_id", "null"},
    {"encoder_repetition_penalty", "1"},
    {"encoder_no_repeat_ngram_size", "0"},
    {"exponential_decay_length_penalty", "null"},
    {"force_words_ids", "[]"},
    {"constraints", "[]"},
    {"dola_layers", "null"},
    {"watermarking_config", "null"},
    {"token_healing", "false"},
    {"max_time", "null"}};

std::vector<int32_t> readStopIds(std::initializer_list<JsonField> files, int64_t vocabSize,
                                 const Warn &warn) {
  std::vector<int32_t> ids;
  std::set<int64_t> seen;
  for (const JsonField &file : files)
    for (const JsonField &entry : file["eos_token_id"].items()) {
      const int64_t id = entry.integer({-1, kLargestInt}, -1);
      if (id < 0 || !seen.insert(id).second)
        continue;
      if (id < vocabSize)
        ids.push_back(static_cast<int32_t>(id));
      else
        warn(fmt::format("{}, but vocab_size is {}, so that id will never come", entry.describe(),
                         vocabSize));
    }
  return ids;
}

/// A token is a string, or an object that has it as its content.
std::string readToken(const JsonField &token) {
  return (token.isObject() ? token["content"] : token).text("");
}

/// Keys such as pad_token name tokens; keys such as add_bos_token are switches.
void readNamedTokens(const JsonField &tokenizerConfig, const JsonField &specialTokens,
                     fb::TextT &text) {
  // As in transformers, the older file has the last word only beside a config of its own age.
  const bool modern = tokenizerConfig["added_tokens_decoder"].exists();
  std::map<std::string, std::string> tokens;
  for (const JsonField &file :
       {modern ? specialTokens : tokenizerConfig, modern ? tokenizerConfig : specialTokens})
    for (const std::string &key : file.keys())
      if (key.ends_with("_token") && (file[key].isText() || file[key].isObject()))
        tokens[key] = readToken(file[key]);
  for (auto &[name, token] : tokens) {
    if (name == "bos_token" || name == "eos_token") {
      (name == "bos_token" ? text.bos_token : text.eos_token) = std::move(token);
    } else {
      fb::NamedTokenT &other = *text.other_tokens.emplace_back(std::make_unique<fb::NamedTokenT>());
      other.name = name;
      other.text = std::move(token);
    }
  }
}

/// Empty if there is no such file.
Result<std::string> readTemplateFile(const fs::path &path) {
  if (!isListed(path))
    return std::string();
  ATTN_ASSIGN(const std::string saved, attnrt::readTextFile(path, kMaxTemplateBytes));
  if (!attnrt::isValidUtf8(saved))
    return fail("{}: the text is not UTF-8; save it in that encoding", path.string());
  std::string text;
  for (size_t i = 0; i < saved.size(); ++i)
    if (saved.compare(i, 2, "\r\n") != 0)
      text += saved[i];
  return text;
}

Status readChatTemplates(const fs::path &folder, const JsonField &tokenizerConfig,
                         fb::TextT &text) {
  ATTN_ASSIGN(text.chat_template, readTemplateFile(folder / "chat_template.jinja"));
  ATTN_ASSIGN(text.tool_chat_template,
              readTemplateFile(folder / "additional_chat_templates" / "tool_use.jinja"));
  if (!text.chat_template.empty())
    return {};
  // A multimodal checkpoint may have it only for its processor.
  ATTN_ASSIGN(const JsonField holder,
              tokenizerConfig["chat_template"]
                  ? tokenizerConfig
                  : JsonField::readIfPresent(folder / "chat_template.json"));
  for (const JsonField &entry : holder["chat_template"].items()) {
    if (!entry.isObject())
      text.chat_template = entry.text();
    else if (entry["name"].text() == "default")
      text.chat_template = entry["template"].text();
    else if (entry["name"].text() == "tool_use")
      text.tool_chat_template = entry["template"].text();
  }
  return holder.status();
}

Status checkTokenizer(const fs::path &path, int64_t vocabSize, fb::TextT &text, const Warn &warn) {
  const Result<attnrt::Tokenizer> tokenizer = attnrt::Tokenizer::load(text.tokenizer);
  if (!tokenizer)
    return fail("{}: {}", path.string(), tokenizer.error().message);
  if (tokenizer->idLimit() > vocabSize)
    warn(fmt::format("{}: it has ids up to {}, but vocab_size is {}; a prompt with a larger id "
                     "will be refused",
                     path.string(), tokenizer->idLimit() - 1, vocabSize));
  // A tuned model often ends its turns with a token that only its tokenizer was told about.
  const auto eos = text.eos_token.empty() ? std::nullopt : tokenizer->findToken(text.eos_token);
  if (eos && *eos < vocabSize && std::ranges::count(text.stop_ids, *eos) == 0)
    text.stop_ids.push_back(*eos);
  return {};
}

Status addTokenizer(const fs::path &folder, const JsonField &tokenizerConfig,
                    std::string_view modelType, int64_t vocabSize, fb::TextT &text,
                    const Warn &warn) {
  constexpr std::string_view kOnlyIds = "so the plan takes only token ids (attn-rt --tokens)";
  if (const fs::path path = folder / "tokenizer.json"; isListed(path)) {
    ATTN_ASSIGN(const std::string json, attnrt::readTextFile(path, attnrt::kMaxTokenizerJsonBytes));
    ATTN_ASSIGN(text.tokenizer,
                attnrt::compileTokenizer(json, path.string(), tokenizerConfig.json(), modelType));
    return checkTokenizer(path, vocabSize, text, warn);
  }
  const auto *file = std::ranges::find_if(
      kVocabularyFiles, [&](const char *name) { return isListed(folder / name); });
  if (file == std::end(kVocabularyFiles)) {
    warn(fmt::format("{}: no tokenizer.json, {}{}", folder.string(), kOnlyIds,
                     isListed(folder / "vocab.json")
                         ? "; transformers' save_pretrained makes one from the tokenizer there"
                         : ""));
    return {};
  }
  Result<CompiledVocabulary> compiled = compileVocabulary(folder / *file, modelType);
  if (!compiled) {
    if (compiled.error().code != kUnsupportedVocabulary)
      return compiled.error();
    warn(fmt::format("{}, {}", compiled.error().message, kOnlyIds));
    return {};
  }
  text.tokenizer = std::move(compiled->tables);
  text.bos_token = std::move(compiled->bosToken);
  text.eos_token = std::move(compiled->eosToken);
  return checkTokenizer(folder / *file, vocabSize, text, warn);
}

} // namespace

std::string readSampling(const JsonField &generation, const Warn &warn) {
  for (const auto &[key, off] : kUnappliedSettings)
    if (generation[key] && !generation[key].equals(off))
      warn(generation[key].describe() + ", which attn-rt does not apply");

  attnrt::Sampling sampling = attnrt::readCheckpointOptions(generation);
  // transformers' defaults differ from the sampler's.
  const bool samples = generation["do_sample"].boolean(false);
  if (!samples || !generation["temperature"])
    sampling.temperature = samples ? 1 : 0;
  if (samples && !generation["top_k"])
    sampling.topK = 50;
  return attnrt::toText(attnrt::checkpointOptions(sampling));
}

Result<fb::TextT> readText(const fs::path &folder, const JsonField &config, int64_t vocabSize,
                           const Warn &warn) {
  ATTN_ASSIGN(const JsonField generation,
              JsonField::readIfPresent(folder / "generation_config.json"));
  ATTN_ASSIGN(const JsonField tokenizer,
              JsonField::readIfPresent(folder / "tokenizer_config.json"));
  ATTN_ASSIGN(const JsonField special,
              JsonField::readIfPresent(folder / "special_tokens_map.json"));
  fb::TextT text;
  const JsonField wrapped = config["text_config"];
  text.stop_ids =
      readStopIds({generation, config, wrapped.isObject() ? wrapped : config}, vocabSize, warn);
  // Older checkpoints keep their sampling settings in the model's config.
  text.request_defaults = readSampling(generation ? generation : config, warn);
  readNamedTokens(tokenizer, special, text);
  ATTN_TRY(readChatTemplates(folder, tokenizer, text));
  for (const JsonField &file : {config, generation, tokenizer, special})
    ATTN_TRY(file.status());

  ATTN_TRY(addTokenizer(folder, tokenizer, config["model_type"].text(""), vocabSize, text, warn));
  return text;
}

Status adoptAdapterText(const fs::path &folder, const JsonField &config, int64_t vocabSize,
                        fb::TextT &text, const Warn &warn) {
  std::vector<std::string> warnings;
  ATTN_ASSIGN(fb::TextT own, readText(folder, config, vocabSize, [&](const std::string &warning) {
                warnings.push_back(warning);
              }));
  if (!own.tokenizer.empty()) { // Or else the base's serves, and there is nothing to warn of.
    std::ranges::for_each(warnings, warn);
    text.tokenizer = std::move(own.tokenizer);
  }
  if (!own.eos_token.empty()) {
    text.bos_token = std::move(own.bos_token);
    text.eos_token = std::move(own.eos_token);
    text.other_tokens = std::move(own.other_tokens);
  }
  if (!own.chat_template.empty()) {
    text.chat_template = std::move(own.chat_template);
    text.tool_chat_template = std::move(own.tool_chat_template);
  }
  if (isListed(folder / "generation_config.json"))
    text.request_defaults = std::move(own.request_defaults);
  for (const int32_t id : own.stop_ids)
    if (std::ranges::count(text.stop_ids, id) == 0)
      text.stop_ids.push_back(id);
  return {};
}

} // namespace attnc
