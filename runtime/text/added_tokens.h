#pragma once

#include "runtime/text/schema.h"
#include "runtime/text/tokenizer.h"

#include <bitset>
#include <functional>
#include <optional>
#include <vector>

namespace attnrt::text {

/// Finds added tokens in text: the leftmost first, and of those the longest.
class TokenMatcher {
public:
  /// Tokens come in order of their text, which is valid UTF-8 and not empty.
  void add(std::string_view text, const fb::AddedToken &token);

  /// Takes an added token, or else some text. No part is empty.
  using Visitor = std::function<Status(std::string_view part, std::optional<int32_t> id)>;

  /// The guard's ranges are those of `text`.
  Status split(std::string_view text, const TokenGuard &guard, const Visitor &visit) const;

private:
  struct Entry {
    std::string_view text;
    const fb::AddedToken *token;
  };

  const Entry *longestAt(std::string_view text, size_t position, const TokenGuard &guard) const;

  std::vector<Entry> entries_;
  std::bitset<256> firstBytes_;
};

/// The tokens that are taken whole, before the model sees the text.
class AddedTokens {
public:
  static Result<AddedTokens> load(const fb::Tokenizer &tokenizer);

  /// What is matched in the input, and what it decodes to.
  static std::string_view textOf(const fb::AddedToken &token) {
    return view(token.normalized() ? token.normalized() : token.content());
  }

  const TokenMatcher &inRawText() const { return raw_; }
  const TokenMatcher &inNormalizedText() const { return normalized_; }

  std::span<const fb::AddedToken *const> all() const { return byId_; }
  int32_t idLimit() const { return byId_.empty() ? 0 : byId_.back()->id() + 1; }
  const fb::AddedToken *withId(int32_t id) const;
  const fb::AddedToken *withContent(std::string_view content) const;

private:
  std::vector<const fb::AddedToken *> byId_;
  TokenMatcher raw_;
  TokenMatcher normalized_;
};

} // namespace attnrt::text
