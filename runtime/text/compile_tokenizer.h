#pragma once

#include "attnrt/result.h"
#include "runtime/support/json.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace attnrt {

inline constexpr int64_t kMaxTokenizerJsonBytes = int64_t{64} << 20;

/// Turns the text of a tokenizer.json into the tables that Tokenizer::load takes; the same input
/// gives the same bytes. Whatever is not supported is refused, by `fileName` and key.
///
/// `config` is the checkpoint's tokenizer_config.json, if it has one. As in transformers, it may
/// add tokens that tokenizer.json lacks, and with config.json's `modelType` it may choose other
/// steps.
Result<std::vector<uint8_t>> compileTokenizer(std::string_view json,
                                              std::string_view fileName = "tokenizer.json",
                                              const Json *config = nullptr,
                                              std::string_view modelType = "");

} // namespace attnrt
