#pragma once

#include "runtime/text/compile_model.h"
#include "runtime/text/normalizer.h"

#include <map>

namespace attnrt::text {

std::vector<uint8_t> pack(const fb::TokenizerT &tokenizer);

/// The tokens that are matched whole, before the model sees the text.
class AddedTokenTable {
public:
  explicit AddedTokenTable(const TokenIds &modelIds, int32_t modelIdLimit)
      : modelIds_(modelIds), nextId_(modelIdLimit) {}

  /// Gives out ids as the `tokenizers` library does, which ignores the ones in the file: a token
  /// that the model has keeps its id, and the others follow the vocabulary in order. `field` is an
  /// object of options, or only the content of a special token.
  Status add(const JsonField &field, const Normalizer &normalizer);
  /// Keeps the token's id, and displaces whichever had that id or that content.
  Status place(fb::AddedTokenT token);

  /// Adds the tokens of a tokenizer_config.json to those of a tokenizer.json.
  Status addConfigured(const JsonField &config, const Normalizer &normalizer);
  /// The same for a bare vocabulary. There the config's ids hold, its tokens are looked for in the
  /// raw text, and it has the last word on what comes before and after a text.
  Result<std::vector<uint8_t>> finishVocabulary(const JsonField &config, fb::TokenizerT &tokenizer);

  void moveInto(fb::TokenizerT &tokenizer);

private:
  int32_t idFor(const std::string &content) const;
  Status placeListed(const JsonField &field, std::string_view id);
  Status addNamed(const JsonField &config, const Normalizer &normalizer);
  void chooseFrame(const JsonField &wanted, const JsonField &token,
                   std::vector<int32_t> &ids) const;

  const TokenIds &modelIds_;
  int32_t nextId_;
  std::map<std::string, int32_t> ids_;
  std::map<int32_t, fb::AddedTokenT> byId_;
};

} // namespace attnrt::text
