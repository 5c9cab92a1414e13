#include "runtime/text/compile_added.h"

#include <algorithm>
#include <charconv>
#include <numeric>

namespace attnrt::text {
namespace {

JsonField contentOf(const JsonField &token) { return token.isObject() ? token["content"] : token; }

fb::AddedTokenT readToken(const JsonField &field) {
  const bool bare = field.isText();
  const auto option = [&](const char *key) { return !bare && field[key].boolean(false); };
  fb::AddedTokenT token;
  token.content = readShortText(bare ? field : field["content"]);
  token.special = bare || option("special");
  token.single_word = option("single_word");
  token.strip_left = option("lstrip");
  token.strip_right = option("rstrip");
  return token;
}

/// The keys of the config's added_tokens_decoder, which are numbers, from the least.
Result<std::vector<std::string>> listedIds(const JsonField &config) {
  if (config["split_special_tokens"].boolean(false))
    return unsupported(config["split_special_tokens"], "false");
  const JsonField listed = config["added_tokens_decoder"];
  std::vector<std::string> ids = listed.isObject() ? listed.keys() : std::vector<std::string>();
  std::ranges::sort(ids, {}, [](std::string_view id) { return std::pair(id.size(), id); });
  return ids;
}

} // namespace

std::vector<uint8_t> pack(const fb::TokenizerT &tokenizer) {
  flatbuffers::FlatBufferBuilder builder;
  fb::FinishTokenizerBuffer(builder, fb::Tokenizer::Pack(builder, &tokenizer));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

int32_t AddedTokenTable::idFor(const std::string &content) const {
  if (const auto added = ids_.find(content); added != ids_.end())
    return added->second;
  const auto inModel = modelIds_.find(content);
  return inModel != modelIds_.end() ? inModel->second : nextId_;
}

Status AddedTokenTable::place(fb::AddedTokenT token) {
  if (token.content.empty() || token.content.size() > kMaxStringBytes ||
      !isValidUtf8(token.content))
    return fail("expected 1 to {} bytes of UTF-8", kMaxStringBytes);
  if (const auto same = ids_.find(token.content); same != ids_.end())
    byId_.erase(same->second);
  if (const auto same = byId_.find(token.id); same != byId_.end())
    ids_.erase(same->second.content);
  ids_[token.content] = token.id;
  if (token.id >= kMaxIds || ids_.size() > kMaxAddedTokens)
    return fail("the limit is {} added tokens, with ids below {}", kMaxAddedTokens, kMaxIds);
  nextId_ = std::max(nextId_, token.id + 1);
  fb::AddedTokenT &entry = byId_[token.id];
  entry = std::move(token);
  return {};
}

Status AddedTokenTable::add(const JsonField &field, const Normalizer &normalizer) {
  fb::AddedTokenT token = readToken(field);
  const bool normalized = !field.isText() && field["normalized"].boolean(!token.special);
  ATTN_TRY(field.status());
  if (token.content.empty())
    return {};
  if (normalized) {
    Passage passage = {.text = token.content};
    if (!normalizer.apply(passage) || passage.text.empty() || passage.text.size() > kMaxStringBytes)
      return refuse(field, fmt::format("expected 1 to {} bytes once normalised", kMaxStringBytes));
    token.normalized = std::move(passage.text);
  }
  token.id = idFor(token.content);
  token.special |= byId_.contains(token.id) && byId_[token.id].special;
  const Status placed = place(std::move(token));
  return placed ? placed : refuse(field, placed.error().message);
}

Status AddedTokenTable::placeListed(const JsonField &field, std::string_view id) {
  fb::AddedTokenT token = readToken(field);
  ATTN_TRY(field.status());
  const auto [end, error] = std::from_chars(id.begin(), id.end(), token.id);
  if (error != std::errc() || end != id.end() || token.id < 0)
    return refuse(field, "expected a token's id as its key");
  // One of the vocabulary's own is still matched in the vocabulary's way.
  if (const auto own = byId_.find(token.id);
      own != byId_.end() && own->second.content == token.content)
    token.normalized = own->second.normalized;
  const Status placed = place(std::move(token));
  return placed ? placed : refuse(field, placed.error().message);
}

/// A token that the config names by its role, such as bos_token, is special.
Status AddedTokenTable::addNamed(const JsonField &config, const Normalizer &normalizer) {
  std::vector<JsonField> named;
  for (const char *role :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    named.push_back(config[role]);
  for (const char *key : {"additional_special_tokens", "extra_special_tokens"})
    if (config[key].isArray())
      std::ranges::copy(config[key].items(), std::back_inserter(named));
  for (const JsonField &field : named) {
    if (!contentOf(field).isText())
      continue;
    const std::string content = contentOf(field).text();
    if (!ids_.contains(content))
      ATTN_TRY(add(field, normalizer));
    if (const auto id = ids_.find(content); id != ids_.end())
      byId_[id->second].special = true;
  }
  return config.status();
}

Status AddedTokenTable::addConfigured(const JsonField &config, const Normalizer &normalizer) {
  ATTN_ASSIGN(const std::vector<std::string> ids, listedIds(config));
  for (const std::string &id : ids)
    ATTN_TRY(add(config["added_tokens_decoder"].entry(id), normalizer));
  return addNamed(config, normalizer);
}

void AddedTokenTable::chooseFrame(const JsonField &wanted, const JsonField &token,
                                  std::vector<int32_t> &ids) const {
  if (!wanted.boolean(!ids.empty()))
    ids.clear();
  else if (const auto named = ids_.find(contentOf(token).text("")); named != ids_.end())
    ids = {named->second};
}

Result<std::vector<uint8_t>> AddedTokenTable::finishVocabulary(const JsonField &config,
                                                               fb::TokenizerT &tokenizer) {
  ATTN_ASSIGN(const std::vector<std::string> ids, listedIds(config));
  for (const std::string &id : ids)
    ATTN_TRY(placeListed(config["added_tokens_decoder"].entry(id), id));
  ATTN_TRY(addNamed(config, Normalizer()));
  chooseFrame(config["add_bos_token"], config["bos_token"], tokenizer.prefix_ids);
  chooseFrame(config["add_eos_token"], config["eos_token"], tokenizer.suffix_ids);
  ATTN_TRY(config.status());
  moveInto(tokenizer);
  return pack(tokenizer);
}

void AddedTokenTable::moveInto(fb::TokenizerT &tokenizer) {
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

} // namespace attnrt::text
