#pragma once

#include "runtime/support/json_field.h"

#include <string_view>

namespace attnrt::text {

/// transformers' LlamaTokenizer and Qwen2Tokenizer take a tokenizer.json's
/// vocabulary, and put their own steps in place of the file's. This does the same to `file`, if
/// AutoTokenizer would choose one of them for this tokenizer_config.json and model type.
void applyTokenizerClass(const JsonField &config, std::string_view modelType, Json &file);

} // namespace attnrt::text
