#pragma once

#include "runtime/grammar/rules.h"

namespace attnrt::grammar {

struct RegexUse {
  /// As in JSON Schema: the match may be anywhere in the text, unless anchors say otherwise.
  bool searches = false;
  /// The text is written as the inside of a JSON string.
  bool inJson = false;
  /// A character that the text may not have.
  std::optional<char32_t> forbidden;
  /// Of the text, in characters.
  int64_t shortest = 0;
  int64_t longest = kNoMost;
};

/// Texts that match a pattern in ECMAScript's syntax. Where the length is limited, it may be only
/// some of them. What a grammar cannot express is an error, which names it.
///
/// xgrammar's own translation passes over lookaheads and anchors, and knows no JSON escapes.
Result<Phrase> translateRegex(std::string_view pattern, const RegexUse &use);

} // namespace attnrt::grammar
