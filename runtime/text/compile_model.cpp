#include "runtime/text/compile_model.h"

#include "runtime/text/vocabulary.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

namespace attnrt::text {
namespace {

Status readOptions(const JsonField &model, fb::BpeT &bpe) {
  if (!model.isObject())
    return refuse(model, "expected an object");
  // The oldest files do not name their model.
  if (!model["type"].is("BPE") && (model["type"] || !model["merges"]))
    return unsupported(model["type"], R"("BPE")");
  if (model["dropout"] && !model["dropout"].equals("0"))
    return unsupported(model["dropout"], "null or 0");
  for (const char *key : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (model[key] && !model[key].is(""))
      return unsupported(model[key], R"(null or "")");
  if (model["unk_token"]) {
    bpe.unknown_token = readShortText(model["unk_token"]);
  }
  bpe.fuse_unknown = model["fuse_unk"].boolean(false);
  bpe.byte_fallback = model["byte_fallback"].boolean(false);
  bpe.ignore_merges = model["ignore_merges"].boolean(false);
  return {};
}

/// Each id's token; empty for an id that has none.
Result<std::vector<std::string_view>> readSpellings(const JsonField &vocab, TokenIds &ids) {
  if (!vocab.isObject())
    return refuse(vocab, "expected an object of tokens and their ids");
  std::vector<std::string_view> spellings;
  ids.reserve(vocab.json()->size());
  for (const auto &[token, value] : vocab.json()->get_ref<const Json::object_t &>()) {
    if (!value.is_number_unsigned() || value.get<uint64_t>() >= kMaxIds)
      return refuse(vocab.entry(token),
                    fmt::format("expected an integer from 0 to {}", kMaxIds - 1));
    const auto id = value.get<int32_t>();
    spellings.resize(std::max<size_t>(spellings.size(), id + 1));
    if (!spellings[id].empty())
      return refuse(vocab.entry(token),
                    fmt::format("id {} already belongs to {}", id, quote(spellings[id])));
    spellings[id] = token;
    ids.emplace(token, id);
  }
  return spellings;
}

Status buildVocabulary(std::span<const std::string_view> spellings, fb::VocabularyT &tables) {
  const size_t count = spellings.size() - std::ranges::count(spellings, std::string_view());
  tables.starts = {0};
  tables.slots.assign(std::bit_ceil(2 * count), -1);
  for (int32_t id = 0; id < std::ssize(spellings); ++id) {
    const std::string_view token = spellings[id];
    tables.bytes.insert(tables.bytes.end(), token.begin(), token.end());
    tables.starts.push_back(tables.bytes.size());
    if (token.empty())
      continue;
    const uint32_t home = Vocabulary::hash(token);
    const size_t mask = tables.slots.size() - 1;
    uint32_t probe = 0;
    while (tables.slots[(home + probe) & mask] >= 0)
      if (++probe == Vocabulary::kMaxProbes)
        return fail("too many tokens have the same hash as {}", quote(token));
    tables.slots[(home + probe) & mask] = id;
  }
  return {};
}

using TokenPair = std::pair<std::string_view, std::string_view>;

std::optional<TokenPair> readPair(const Json &merge) {
  if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string())
    return TokenPair(merge[0].get_ref<const std::string &>(),
                     merge[1].get_ref<const std::string &>());
  if (!merge.is_string())
    return std::nullopt;
  const std::string_view text = merge.get_ref<const std::string &>();
  const size_t space = text.find(' ');
  if (space == std::string_view::npos || space != text.rfind(' '))
    return std::nullopt;
  return TokenPair(text.substr(0, space), text.substr(space + 1));
}

Result<std::vector<Rule>> readRules(const JsonField &merges, const TokenIds &ids) {
  if (!merges.isArray())
    return refuse(merges, "expected an array");
  std::vector<Rule> rules;
  for (uint32_t rank = 0; rank < merges.json()->size(); ++rank) {
    const Json &merge = (*merges.json())[rank];
    if (merge.is_string() && merge.get_ref<const std::string &>().starts_with("#version"))
      continue;
    const std::optional<TokenPair> pair = readPair(merge);
    if (!pair)
      return refuse(merges.element(rank), R"(expected two tokens, as "a b" or ["a", "b"])");
    const std::string joined = std::string(pair->first).append(pair->second);
    const std::array<std::string_view, 3> tokens = {pair->first, pair->second, joined};
    std::array<int32_t, 3> found = {};
    for (size_t i = 0; i < tokens.size(); ++i) {
      const auto entry = ids.find(tokens[i]);
      if (entry == ids.end())
        return refuse(merges.element(rank), quote(tokens[i]) + " is not in the vocabulary");
      found[i] = entry->second;
    }
    rules.push_back({.left = found[0], .right = found[1], .rank = rank, .merged = found[2]});
  }
  return rules;
}

void buildMerges(std::vector<Rule> rules, size_t idLimit, fb::BpeT &bpe) {
  std::ranges::sort(rules);
  bpe.merge_starts.assign(idLimit + 1, 0);
  for (size_t i = 0; i < rules.size(); ++i) {
    const Rule &rule = rules[i];
    // Of two merges of one pair, the library keeps the later.
    if (i + 1 < rules.size() && rules[i + 1].left == rule.left && rules[i + 1].right == rule.right)
      continue;
    bpe.merges.emplace_back(rule.right, rule.rank, rule.merged);
    ++bpe.merge_starts[rule.left + 1];
  }
  std::partial_sum(bpe.merge_starts.begin(), bpe.merge_starts.end(), bpe.merge_starts.begin());
}

} // namespace

void addEveryMerge(std::string_view token, int32_t id, uint32_t rank, const TokenIds &parts,
                   std::vector<Rule> &rules) {
  for (size_t cut = 1; cut < token.size(); ++cut)
    if (const auto left = parts.find(token.substr(0, cut)); left != parts.end())
      if (const auto right = parts.find(token.substr(cut)); right != parts.end())
        rules.push_back({.left = left->second, .right = right->second, .rank = rank, .merged = id});
}

Status buildTables(std::span<const std::string_view> spellings, std::vector<Rule> rules,
                   fb::TokenizerT &tokenizer) {
  tokenizer.vocabulary = std::make_unique<fb::VocabularyT>();
  buildMerges(std::move(rules), spellings.size(), *tokenizer.bpe);
  return buildVocabulary(spellings, *tokenizer.vocabulary);
}

Result<TokenIds> compileModel(const JsonField &model, fb::TokenizerT &tokenizer) {
  tokenizer.bpe = std::make_unique<fb::BpeT>();
  ATTN_TRY(readOptions(model, *tokenizer.bpe));
  TokenIds ids;
  ATTN_ASSIGN(const auto spellings, readSpellings(model["vocab"], ids));
  ATTN_ASSIGN(auto rules, readRules(model["merges"], ids));
  if (const Status built = buildTables(spellings, std::move(rules), tokenizer); !built)
    return refuse(model["vocab"], built.error().message);
  return ids;
}

} // namespace attnrt::text
