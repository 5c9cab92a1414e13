#pragma once

#include "runtime/support/json_field.h"

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// Tokenizers in their makers' own formats, for checkpoints without a tokenizer.json.
namespace attnc {

/// In order of preference.
inline constexpr const char *kVocabularyFiles[] = {"tekken.json", "tiktoken.model",
                                                   "tokenizer.model"};

/// The code of the error for a sound file of a kind that attn-rt cannot run.
inline constexpr std::string_view kUnsupportedVocabulary = "unsupported_vocabulary";

struct CompiledVocabulary {
  /// For Tokenizer::load.
  std::vector<uint8_t> tables;
  /// The config's, or else the file's own. Empty if there is none.
  std::string bosToken;
  std::string eosToken;
};

/// Compiles one of kVocabularyFiles, with what transformers keeps beside it: tokenizer_config.json,
/// special_tokens_map.json and added_tokens.json.
attnrt::Result<CompiledVocabulary> compileVocabulary(const std::filesystem::path &file,
                                                     std::string_view modelType);

} // namespace attnc
