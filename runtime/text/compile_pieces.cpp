#include "runtime/text/compile_pieces.h"

#include "runtime/text/compile_added.h"
#include "runtime/text/compile_steps.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace attnrt {

using namespace text;

namespace {

constexpr const char *kSpaceMark = "\u2581";

void addSteps(const PieceModel &model, fb::TokenizerT &tokenizer) {
  const auto replace = [&](const char *pattern, const char *content) {
    addStep(tokenizer.normalizer, fb::ReplaceMatchesT{.pattern = pattern, .content = content});
  };
  if (model.addDummyPrefix) {
    addStep(tokenizer.normalizer,
            fb::PrependT{.prefix = " ", .at_start_only = !model.prefixAfterControl});
    if (!model.prefixAfterControl)
      tokenizer.version = 2;
  } else if (model.removeExtraSpaces) {
    replace(R"(\A +)", "");
  }
  replace(model.removeExtraSpaces ? " +" : " ", kSpaceMark);
  if (model.removeExtraSpaces)
    replace("(?<!\u2581)\u2581+\\z", "");

  addStep(tokenizer.decoder, fb::ReplaceTextT{.text = kSpaceMark, .content = " "});
  addStep(tokenizer.decoder, fb::ReadByteTokensT{});
  addStep(tokenizer.decoder, fb::JoinT{});
  if (model.addDummyPrefix || model.removeExtraSpaces)
    addStep(tokenizer.decoder, fb::StripTextT{.character = " ", .start = 1});
}

/// Pieces of one score have one rank, so that the leftmost of them is joined first.
Result<std::vector<Rule>> findRules(const std::vector<Piece> &pieces) {
  TokenIds parts;
  std::vector<float> scores;
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    if (pieces[id].kind != PieceKind::Normal)
      continue;
    parts.emplace(pieces[id].text, id);
    scores.push_back(pieces[id].score);
  }
  std::ranges::sort(scores, std::greater());
  std::vector<Rule> rules;
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    const auto &[text, score, kind] = pieces[id];
    if (kind != PieceKind::Normal && kind != PieceKind::Unused)
      continue;
    const size_t before = rules.size();
    const auto rank = std::ranges::lower_bound(scores, score, std::greater()) - scores.begin();
    addEveryMerge(text, id, rank, parts, rules);
    // SentencePiece would make this piece, and take it apart again if nothing joined it.
    if (kind == PieceKind::Unused && rules.size() > before)
      return fail("piece {}, {}, is marked unused though merges make it; a restricted vocabulary "
                  "is not supported",
                  id, quote(text));
  }
  return rules;
}

Status checkModel(const PieceModel &model) {
  const std::vector<Piece> &pieces = model.pieces;
  if (pieces.empty() || std::ssize(pieces) > kMaxIds)
    return fail("it has {} pieces; expected 1 to {}", pieces.size(), kMaxIds);
  for (size_t id = 0; id < pieces.size(); ++id) {
    const auto &[text, score, kind] = pieces[id];
    if (kind < PieceKind::Normal || kind > PieceKind::Byte)
      return fail("piece {} has the unknown type {}", id, static_cast<int>(kind));
    if (text.size() > kMaxStringBytes || std::isnan(score))
      return fail("piece {} has {} bytes and the score {}; expected at most {}, and a number", id,
                  text.size(), score, kMaxStringBytes);
  }
  for (const auto *ids : {&model.prefixIds, &model.suffixIds})
    for (const int32_t id : *ids)
      if (id < 0 || id >= std::ssize(pieces) || pieces[id].text.empty())
        return fail("it adds id {} to a text, but has no such piece", id);
  return {};
}

Status placeWholePiece(const Piece &piece, int32_t id, AddedTokenTable &table) {
  const bool own = piece.kind == PieceKind::UserDefined;
  if (piece.text.empty() ||
      (!own && piece.kind != PieceKind::Control && piece.kind != PieceKind::Unknown))
    return {};
  // A user-defined piece is found among the marked spaces, and no prefix follows it.
  const Status placed = table.place(
      {.id = id, .content = piece.text, .normalized = own ? piece.text : "", .special = !own});
  return placed ? placed
                : fail("piece {} is {}; {}", id, quote(piece.text), placed.error().message);
}

Status compileModel(const PieceModel &model, TokenIds &ids, AddedTokenTable &table,
                    fb::TokenizerT &tokenizer) {
  ATTN_TRY(checkModel(model));
  fb::BpeT &bpe = *(tokenizer.bpe = std::make_unique<fb::BpeT>());
  bpe.fuse_unknown = true;
  std::vector<std::string_view> spellings;
  for (const Piece &piece : model.pieces) {
    const auto id = static_cast<int32_t>(spellings.size());
    spellings.emplace_back(piece.text);
    ids.emplace(piece.text, id);
    bpe.byte_fallback |= piece.kind == PieceKind::Byte;
    if (piece.kind == PieceKind::Unknown && bpe.unknown_token.empty())
      bpe.unknown_token = piece.text;
    ATTN_TRY(placeWholePiece(piece, id, table));
  }
  ATTN_ASSIGN(std::vector<Rule> rules, findRules(model.pieces));
  return buildTables(spellings, std::move(rules), tokenizer);
}

} // namespace

Result<std::vector<uint8_t>> compilePieces(const PieceModel &model, std::string_view fileName,
                                           const Json *config) {
  fb::TokenizerT tokenizer;
  TokenIds ids;
  AddedTokenTable table(ids, static_cast<int32_t>(model.pieces.size()));
  if (const Status built = compileModel(model, ids, table, tokenizer); !built)
    return fail("{}: {}", fileName, built.error().message);
  addSteps(model, tokenizer);
  tokenizer.prefix_ids = model.prefixIds;
  tokenizer.suffix_ids = model.suffixIds;
  return table.finishVocabulary(configField(config), tokenizer);
}

} // namespace attnrt
