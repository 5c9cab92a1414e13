#pragma once

#include "attnrt/result.h"
#include "runtime/text/compile_pieces.h"
#include "runtime/text/compile_ranks.h"

// One reader for each format. Their errors leave the file's name to the caller.
namespace attnc {

template <class Model>
struct Vocabulary {
  Model model;
  /// Empty if the file does not say.
  std::string bosToken;
  std::string eosToken;
};

/// SentencePiece's ModelProto.
attnrt::Result<Vocabulary<attnrt::PieceModel>> readSentencePiece(std::string_view bytes);

/// Whether these may be tiktoken's lines, each a token in base64 and its rank.
bool looksLikeTiktoken(std::string_view bytes);

/// The lines do not tell how a text is cut into words, or which tokens are special. That is in the
/// code of whoever made them.
enum class TiktokenMaker : uint8_t { Kimi, Llama3, Llama4 };
attnrt::Result<Vocabulary<attnrt::RankModel>> readTiktoken(std::string_view lines,
                                                           TiktokenMaker maker);

/// The pattern of that maker's words.
std::string wordPattern(TiktokenMaker maker);

/// Mistral's tekken.json. Its errors do name the file, with the key.
attnrt::Result<Vocabulary<attnrt::RankModel>> readTekken(std::string_view json,
                                                         const std::string &fileName);

} // namespace attnc
