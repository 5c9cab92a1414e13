#include "compiler/vocabulary/vocabulary.h"

#include "compiler/vocabulary/formats.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/text/compile_tokenizer.h"

#include <nlohmann/json.hpp>

namespace attnc {

namespace fs = std::filesystem;
using attnrt::Json;
using attnrt::JsonField;
using attnrt::Result;

namespace {

/// tokenizer_config.json. One from before added_tokens_decoder is completed by two other files.
Result<Json> readSettings(const fs::path &folder) {
  ATTN_ASSIGN(const JsonField config, JsonField::readIfPresent(folder / "tokenizer_config.json"));
  Json settings = config ? *config.json() : Json::object();
  if (config["added_tokens_decoder"].exists())
    return settings;
  ATTN_ASSIGN(const JsonField special,
              JsonField::readIfPresent(folder / "special_tokens_map.json"));
  if (special)
    settings.update(*special.json());
  ATTN_ASSIGN(const JsonField added, JsonField::readIfPresent(folder / "added_tokens.json"));
  Json::object_t listed;
  for (const std::string &token : added.keys()) // Appended, since inserting would search.
    listed.emplace_back(std::to_string(added.entry(token).integer({0, INT32_MAX})),
                        Json{{"content", token}});
  ATTN_TRY(added.status());
  settings["added_tokens_decoder"] = std::move(listed);
  return settings;
}

/// Names the file's own token for a role, unless the settings have a word on it.
std::string settleToken(Json &settings, const char *role, const std::string &own) {
  if (!own.empty())
    settings.emplace(role, own);
  const JsonField token = JsonField(settings, "")[role];
  return (token.isObject() ? token["content"] : token).text("");
}

template <class Model, class Compile>
Result<CompiledVocabulary> finish(const Vocabulary<Model> &vocabulary, Compile compile,
                                  const fs::path &file, Json &settings) {
  CompiledVocabulary compiled = {
      .bosToken = settleToken(settings, "bos_token", vocabulary.bosToken),
      .eosToken = settleToken(settings, "eos_token", vocabulary.eosToken)};
  // Of the makers, only Kimi's does not begin a text with BOS.
  settings.emplace("add_bos_token", file.filename() != "tiktoken.model");
  ATTN_ASSIGN(compiled.tables, compile(vocabulary.model, file.string(), &settings));
  return compiled;
}

template <class T>
Result<T> naming(const fs::path &file, Result<T> result) {
  if (result)
    return result;
  return attnrt::Error{.message = fmt::format("{}: {}", file.string(), result.error().message),
                       .code = result.error().code};
}

} // namespace

Result<CompiledVocabulary> compileVocabulary(const fs::path &file, std::string_view modelType) {
  ATTN_ASSIGN(Json settings, readSettings(file.parent_path()));
  ATTN_ASSIGN(const std::string bytes, attnrt::readFile(file, attnrt::kMaxTokenizerJsonBytes));
  if (file.filename() == "tekken.json") {
    ATTN_ASSIGN(const auto ranks, readTekken(bytes, file.string()));
    return finish(ranks, attnrt::compileRanks, file, settings);
  }
  if (const bool kimi = file.filename() == "tiktoken.model"; kimi || looksLikeTiktoken(bytes)) {
    const TiktokenMaker maker = kimi                              ? TiktokenMaker::Kimi
                                : modelType.starts_with("llama4") ? TiktokenMaker::Llama4
                                                                  : TiktokenMaker::Llama3;
    ATTN_ASSIGN(const auto ranks, naming(file, readTiktoken(bytes, maker)));
    return finish(ranks, attnrt::compileRanks, file, settings);
  }
  ATTN_ASSIGN(auto pieces, naming(file, readSentencePiece(bytes)));
  const JsonField config(settings, "tokenizer_config.json");
  pieces.model.addDummyPrefix &= config["add_prefix_space"].boolean(true);
  pieces.model.prefixAfterControl = config["legacy"].boolean(false);
  ATTN_TRY(config.status());
  return finish(pieces, attnrt::compilePieces, file, settings);
}

} // namespace attnc
