#pragma once

#include "attnrt/result.h"
#include "runtime/support/json.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

/// A tiktoken model: of all neighbours that join to a token, those of the lowest id are joined
/// first.
struct RankModel {
  /// The bytes of each id; none for an id without an ordinary token.
  std::vector<std::string> tokens;
  /// What matches is a word, and the rest is dropped.
  std::string pattern;
  std::map<int32_t, std::string> specialTokens;
};

/// Gives the tables that Tokenizer::load takes. `config` is as for compilePieces.
Result<std::vector<uint8_t>> compileRanks(const RankModel &model, std::string_view fileName,
                                          const Json *config = nullptr);

} // namespace attnrt
