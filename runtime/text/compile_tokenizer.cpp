#include "runtime/text/compile_tokenizer.h"

#include "runtime/text/compile_model.h"
#include "runtime/text/compile_steps.h"
#include "runtime/text/normalizer.h"
#include "runtime/text/tokenizer.h"
#include "runtime/text/tokenizer_class.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <numeric>

namespace attnrt {

using namespace text;

namespace {

std::vector<uint8_t> pack(const fb::TokenizerT &tokenizer) {
  flatbuffers::FlatBufferBuilder builder;
  fb::FinishTokenizerBuffer(builder, fb::Tokenizer::Pack(builder, &tokenizer));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

/// Gives out ids as the library does, which ignores the ones in the file: a token that the model
/// has keeps its id, and the others follow the vocabulary in order.
class AddedTokenTable {
public:
  AddedTokenTable(const TokenIds &modelIds, const Normalizer &normalizer)
      : modelIds_(modelIds), normalizer_(normalizer), nextId_(modelIds.size()) {}

  /// `field` is an object of options, or only the content of a special token.
  Status add(const JsonField &field) {
    const bool bare = field.isText();
    const auto option = [&](const char *key, bool fallback) {
      return bare ? fallback : field[key].boolean(fallback);
    };
    fb::AddedTokenT token;
    token.content = readShortText(bare ? field : field["content"]);
    token.special = option("special", bare);
    token.single_word = option("single_word", false);
    token.strip_left = option("lstrip", false);
    token.strip_right = option("rstrip", false);
    const bool normalized = option("normalized", !token.special);
    ATTN_TRY(field.status());
    if (token.content.empty())
      return {};
    if (normalized) {
      Passage passage = {.text = token.content};
      if (!normalizer_.apply(passage) || passage.text.empty() ||
          passage.text.size() > kMaxStringBytes)
        return refuse(field,
                      fmt::format("expected 1 to {} bytes once normalised", kMaxStringBytes));
      token.normalized = std::move(passage.text);
    }

    token.id = idFor(token.content);
    if (token.id >= kMaxIds || ids_.size() > kMaxAddedTokens)
      return refuse(field, fmt::format("the limit is {} added tokens, with ids below {}",
                                       kMaxAddedTokens, kMaxIds));
    fb::AddedTokenT &entry = byId_[token.id];
    token.special |= entry.special;
    entry = std::move(token);
    return {};
  }

  /// A token that the config names by its role, such as bos_token, is special.
  Status addNamed(const JsonField &field) {
    const JsonField content = field.isObject() ? field["content"] : field;
    if (!content.isText())
      return {};
    if (!ids_.contains(content.text()))
      ATTN_TRY(add(field));
    if (const auto id = ids_.find(content.text()); id != ids_.end())
      byId_[id->second].special = true;
    return {};
  }

  void moveInto(fb::TokenizerT &tokenizer) {
    auto &tokens = tokenizer.added_tokens;
    for (auto &[id, token] : byId_)
      tokens.push_back(std::make_unique<fb::AddedTokenT>(std::move(token)));
    const auto textOf = [&](uint32_t index) -> const std::string & {
      return tokens[index]->normalized.empty() ? tokens[index]->content : tokens[index]->normalized;
    };
    tokenizer.added_by_text.resize(tokens.size());
    std::iota(tokenizer.added_by_text.begin(), tokenizer.added_by_text.end(), 0);
    std::ranges::sort(tokenizer.added_by_text, {}, [&](uint32_t index) {
      return std::pair<std::string_view, uint32_t>(textOf(index), index);
    });
  }

private:
  int32_t idFor(const std::string &content) {
    const auto [entry, isNew] = ids_.try_emplace(content);
    if (isNew) {
      const auto inModel = modelIds_.find(content);
      entry->second = inModel != modelIds_.end() ? inModel->second : nextId_;
      nextId_ = std::max(nextId_, entry->second + 1);
    }
    return entry->second;
  }

  const TokenIds &modelIds_;
  const Normalizer &normalizer_;
  int32_t nextId_;
  std::map<std::string, int32_t> ids_;
  std::map<int32_t, fb::AddedTokenT> byId_;
};

Status addConfigTokens(const JsonField &config, AddedTokenTable &table) {
  const bool splitSpecial = config["split_special_tokens"].boolean(false);
  if (splitSpecial)
    return unsupported(config["split_special_tokens"], "false");

  if (const JsonField listed = config["added_tokens_decoder"]; listed.isObject()) {
    std::vector<std::string_view> ids;
    for (const auto &entry : listed.json()->get_ref<const Json::object_t &>())
      ids.emplace_back(entry.first);
    // The keys are numbers.
    std::ranges::sort(ids, {}, [](std::string_view id) { return std::pair(id.size(), id); });
    for (const std::string_view id : ids)
      ATTN_TRY(table.add(listed.entry(id)));
  }
  for (const char *role :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    ATTN_TRY(table.addNamed(config[role]));
  for (const char *key : {"additional_special_tokens", "extra_special_tokens"})
    for (size_t i = 0; config[key].isArray() && i < config[key].json()->size(); ++i)
      ATTN_TRY(table.addNamed(config[key].element(i)));
  return {};
}

Result<std::vector<uint8_t>> compile(const JsonField &root, const JsonField &config) {
  if (!root.isObject())
    return refuse(root, "expected an object");
  fb::TokenizerT tokenizer;
  ATTN_ASSIGN(const TokenIds modelIds, compileModel(root["model"], tokenizer));
  ATTN_TRY(compileSteps(root, tokenizer));
  ATTN_TRY(root.status());

  const std::vector<uint8_t> withoutAdded = pack(tokenizer);
  ATTN_ASSIGN(const Normalizer normalizer,
              Normalizer::load(fb::GetTokenizer(withoutAdded.data())->normalizer()));
  AddedTokenTable table(modelIds, normalizer);
  if (root["added_tokens"]) {
    const auto fields = root["added_tokens"].elements(kMaxAddedTokens);
    for (const JsonField &field : fields)
      ATTN_TRY(table.add(field));
  }
  ATTN_TRY(root.status());
  ATTN_TRY(addConfigTokens(config, table));
  ATTN_TRY(config.status());
  table.moveInto(tokenizer);

  std::vector<uint8_t> compiled = pack(tokenizer);
  ATTN_ASSIGN(const Tokenizer loaded, Tokenizer::load(compiled));
  for (const auto *ids : {&tokenizer.prefix_ids, &tokenizer.suffix_ids})
    for (const int32_t id : *ids)
      if (!loaded.hasId(id))
        return refuse(root["post_processor"], fmt::format("it adds id {}, which has no token", id));
  return compiled;
}

} // namespace

Result<std::vector<uint8_t>> compileTokenizer(std::string_view json, std::string_view fileName,
                                              const Json *config, std::string_view modelType) {
  ATTN_ASSIGN(Json root, parseJson(json, fileName, {.maxBytes = kMaxTokenizerJsonBytes}));
  try {
    const Json none;
    const JsonField settings(config != nullptr ? *config : none, "tokenizer_config.json");
    applyTokenizerClass(settings, modelType, root);
    return compile(JsonField(root, std::string(fileName)), settings);
  } catch (const std::bad_alloc &) {
    return fail("{}: out of memory while compiling the tokenizer", fileName);
  }
}

} // namespace attnrt
