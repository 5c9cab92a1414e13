#pragma once

#include "runtime/text/compile_fields.h"

#include <unordered_map>

namespace attnrt::text {

/// Its keys point into the parsed JSON.
using TokenIds = std::unordered_map<std::string_view, int32_t>;

/// Builds the vocabulary and merge tables from the "model" of a tokenizer.json.
Result<TokenIds> compileModel(const JsonField &model, fb::TokenizerT &tokenizer);

} // namespace attnrt::text
