#pragma once

#include "attnrt/result.h"
#include "runtime/support/json.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

/// Numbered as in SentencePiece's files, and in GGUF.
enum class PieceKind : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

struct Piece {
  /// A space is spelt U+2581.
  std::string text;
  float score = 0;
  PieceKind kind = PieceKind::Normal;
};

/// A SentencePiece BPE model: of all neighbours that join to a piece, those of the highest score
/// are joined first.
struct PieceModel {
  /// In order of id.
  std::vector<Piece> pieces;
  /// Whether a text is given a leading space, and whether so is what follows a control token in it.
  bool addDummyPrefix = true;
  bool prefixAfterControl = true;
  bool removeExtraSpaces = false;
  /// What comes before and after a text, such as BOS.
  std::vector<int32_t> prefixIds;
  std::vector<int32_t> suffixIds;
};

/// Gives the tables that Tokenizer::load takes. `config`, a tokenizer_config.json, may add tokens
/// at ids of its choice, and overrule `prefixIds` and `suffixIds` by add_bos_token and
/// add_eos_token.
Result<std::vector<uint8_t>> compilePieces(const PieceModel &model, std::string_view fileName,
                                           const Json *config = nullptr);

} // namespace attnrt
