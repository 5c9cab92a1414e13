#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace attnc::gguf {

/// What a byte-level tokenizer.json has beside its tokens and merges. GGUF keeps only a name for
/// it.
struct PreTokenizer {
  /// Each cuts the pieces that the one before it left.
  std::vector<std::string> patterns;
  bool composes = false;
  /// A word that is a token is not merged up from its bytes.
  bool ignoresMerges = false;
  /// Unless the file says otherwise.
  bool addsBos = false;
};

/// By `tokenizer.ggml.pre`. Empty for a name that is not known.
std::optional<PreTokenizer> findPreTokenizer(std::string_view name);

} // namespace attnc::gguf
