#pragma once

#include "runtime/text/compile_fields.h"

#include <unordered_map>

namespace attnrt::text {

/// Its keys point into what was read from the file.
using TokenIds = std::unordered_map<std::string_view, int32_t>;

/// Two neighbours become one token. The lowest rank goes first, and of equals the leftmost.
struct Rule {
  int32_t left;
  int32_t right;
  uint32_t rank;
  int32_t merged;

  auto operator<=>(const Rule &) const = default;
};

/// For a model that lists no merges: any two of `parts` that spell `token` make it.
void addEveryMerge(std::string_view token, int32_t id, uint32_t rank, const TokenIds &parts,
                   std::vector<Rule> &rules);

/// Fills the vocabulary, and the merges of `tokenizer.bpe`. An empty spelling is no token.
Status buildTables(std::span<const std::string_view> spellings, std::vector<Rule> rules,
                   fb::TokenizerT &tokenizer);

/// Builds the vocabulary and merge tables from the "model" of a tokenizer.json.
Result<TokenIds> compileModel(const JsonField &model, fb::TokenizerT &tokenizer);

} // namespace attnrt::text
