#include "runtime/text/added_tokens.h"

#include "runtime/text/unicode.h"

#include <algorithm>

namespace attnrt::text {
namespace {

bool standsAlone(std::string_view before, std::string_view after) {
  return (before.empty() || !isWordCharacter(lastCharacter(before).codePoint)) &&
         (after.empty() || !isWordCharacter(firstCharacter(after).codePoint));
}

/// Normalising may have given a token a prefix, which matches a space of the text before it.
bool allows(const TokenGuard &guard, const fb::AddedToken &token, ByteRange match) {
  match.begin = match.end - std::min<size_t>(match.end - match.begin, token.content()->size());
  return !std::ranges::binary_search(guard.ids, token.id()) || covers(guard.trusted, match);
}

} // namespace

void TokenMatcher::add(std::string_view text, const fb::AddedToken &token) {
  entries_.push_back({text, &token});
  firstBytes_.set(static_cast<unsigned char>(text[0]));
}

/// Sorted entries are a trie: those that share a prefix are neighbours, with the shortest first.
const TokenMatcher::Entry *TokenMatcher::longestAt(std::string_view text, size_t position,
                                                   const TokenGuard &guard) const {
  text.remove_prefix(position);
  const Entry *longest = nullptr;
  std::span<const Entry> candidates = entries_;
  for (size_t depth = 0; depth < text.size(); ++depth) {
    const auto byteAtDepth = [depth](const Entry &entry) -> int {
      return depth < entry.text.size() ? static_cast<unsigned char>(entry.text[depth]) : -1;
    };
    const int byte = static_cast<unsigned char>(text[depth]);
    candidates = std::ranges::equal_range(candidates, byte, {}, byteAtDepth);
    if (candidates.empty())
      break;
    if (candidates.front().text.size() == depth + 1 &&
        allows(guard, *candidates.front().token, {position, position + depth + 1}))
      longest = &candidates.front();
  }
  return longest;
}

Status TokenMatcher::split(std::string_view text, const TokenGuard &guard,
                           const Visitor &visit) const {
  size_t done = 0;
  // White space that a token has swallowed is still searched, as in the library.
  size_t swallowed = 0;
  for (size_t position = 0; position < text.size();) {
    const bool possible = firstBytes_[static_cast<unsigned char>(text[position])];
    const Entry *match = possible ? longestAt(text, position, guard) : nullptr;
    if (!match) {
      ++position;
      continue;
    }
    size_t begin = position;
    size_t end = position += match->text.size();
    const fb::AddedToken &token = *match->token;
    if (token.single_word() && !standsAlone(text.substr(0, begin), text.substr(end)))
      continue;
    if (token.strip_left())
      begin = done + trimRight(text.substr(done, std::max(begin, done) - done)).size();
    if (token.strip_right())
      end = swallowed = text.size() - trimLeft(text.substr(std::max(end, swallowed))).size();
    if (done < begin)
      ATTN_TRY(visit(text.substr(done, begin - done), std::nullopt));
    if (begin < end)
      ATTN_TRY(visit(text.substr(begin, end - begin), token.id()));
    done = end;
  }
  return done < text.size() ? visit(text.substr(done), std::nullopt) : Status();
}

Result<AddedTokens> AddedTokens::load(const fb::Tokenizer &tokenizer) {
  AddedTokens added;
  if (!tokenizer.added_tokens())
    return added;
  const std::span<const uint32_t> byText = view(tokenizer.added_by_text());
  if (std::max<size_t>(tokenizer.added_tokens()->size(), byText.size()) > kMaxAddedTokens)
    return damaged("too many added tokens");
  for (const fb::AddedToken *token : *tokenizer.added_tokens()) {
    if (token->id() < added.idLimit() || token->id() >= kMaxIds)
      return damaged("an added token's id is out of order or range");
    ATTN_TRY(checkedString(token->content(), 1));
    ATTN_TRY(checkedString(token->normalized()));
    added.byId_.push_back(token);
  }
  std::string_view previous;
  for (const uint32_t index : byText) {
    const fb::AddedToken *token = index < added.byId_.size() ? added.byId_[index] : nullptr;
    if (!token || textOf(*token).empty() || textOf(*token) < previous)
      return damaged("the added tokens are out of order");
    previous = textOf(*token);
    (token->normalized() ? added.normalized_ : added.raw_).add(previous, *token);
  }
  return added;
}

const fb::AddedToken *AddedTokens::withId(int32_t id) const {
  const auto token = std::ranges::lower_bound(byId_, id, {}, &fb::AddedToken::id);
  return token != byId_.end() && (*token)->id() == id ? *token : nullptr;
}

const fb::AddedToken *AddedTokens::withContent(std::string_view content) const {
  const auto contentOf = [](const fb::AddedToken *token) { return view(token->content()); };
  const auto token = std::ranges::find(byId_, content, contentOf);
  return token != byId_.end() ? *token : nullptr;
}

} // namespace attnrt::text
