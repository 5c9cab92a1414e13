#include "runtime/text/compile_ranks.h"

#include "runtime/text/byte_alphabet.h"
#include "runtime/text/compile_added.h"
#include "runtime/text/compile_steps.h"
#include "runtime/text/pattern.h"

namespace attnrt {

using namespace text;

namespace {

Result<std::vector<Rule>> findRules(const std::vector<std::string> &tokens) {
  if (std::ssize(tokens) > kMaxIds)
    return fail("it has {} tokens; the limit is {}", tokens.size(), kMaxIds);
  TokenIds ids;
  for (int32_t id = 0; id < std::ssize(tokens); ++id) {
    if (tokens[id].size() > kMaxStringBytes)
      return fail("token {} has {} bytes; the limit is {}", id, tokens[id].size(), kMaxStringBytes);
    if (const auto [first, isNew] = ids.emplace(tokens[id], id); !isNew && !tokens[id].empty())
      return fail("tokens {} and {} are both {}", first->second, id, quote(tokens[id]));
  }
  for (int byte = 0; byte < 256; ++byte)
    if (!ids.contains(std::string(1, static_cast<char>(byte))))
      return fail("it has no token for the byte 0x{:02X}; expected one for every byte", byte);
  std::vector<Rule> rules;
  for (int32_t id = 0; id < std::ssize(tokens); ++id)
    addEveryMerge(tokens[id], id, id, ids, rules);
  return rules;
}

Status compileModel(const RankModel &model, AddedTokenTable &table, fb::TokenizerT &tokenizer) {
  if (const Result<Pattern> pattern = Pattern::compile(model.pattern); !pattern)
    return fail("its pattern: {}", pattern.error().message);
  addStep(
      tokenizer.pre_tokenizer,
      fb::SplitT{.pattern = model.pattern, .behavior = fb::SplitBehavior::Removed, .invert = true});
  addStep(tokenizer.pre_tokenizer, fb::SpellBytesT{});
  addStep(tokenizer.decoder, fb::ReadByteAlphabetT{});

  for (const auto &[id, content] : model.specialTokens)
    if (const Status placed = table.place({.id = id, .content = content, .special = true}); !placed)
      return fail("special token {} is {}; {}", id, quote(content), placed.error().message);

  tokenizer.bpe = std::make_unique<fb::BpeT>();
  tokenizer.bpe->ignore_merges = true;
  ATTN_ASSIGN(std::vector<Rule> rules, findRules(model.tokens));
  std::vector<std::string> spelt(model.tokens.size());
  std::ranges::transform(model.tokens, spelt.begin(), spellInByteAlphabet);
  return buildTables(std::vector<std::string_view>(spelt.begin(), spelt.end()), std::move(rules),
                     tokenizer);
}

} // namespace

Result<std::vector<uint8_t>> compileRanks(const RankModel &model, std::string_view fileName,
                                          const Json *config) {
  fb::TokenizerT tokenizer;
  TokenIds ids;
  for (int32_t id = 0; id < std::ssize(model.tokens); ++id)
    ids.emplace(model.tokens[id], id);
  AddedTokenTable table(ids, static_cast<int32_t>(model.tokens.size()));
  if (const Status built = compileModel(model, table, tokenizer); !built)
    return fail("{}: {}", fileName, built.error().message);
  return table.finishVocabulary(configField(config), tokenizer);
}

} // namespace attnrt
