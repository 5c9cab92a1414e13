#pragma once

#include "attnrt/result.h"

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Writes grammars in xgrammar's EBNF.
namespace attnrt::grammar {

inline constexpr int64_t kNoMost = INT64_MAX;
/// Of a schema or a grammar, and of a request's tools together.
inline constexpr int64_t kMaxSourceBytes = int64_t{1} << 20;

/// Thrown while a grammar is written, and caught by whoever asked for it.
struct Refusal {
  Error error;
};

/// A part of a rule's body, with the rules that it refers to.
struct Phrase {
  std::string text;
  std::vector<size_t> needs;
};

/// One after the other.
Phrase operator+(Phrase first, const Phrase &second);
/// `text` is UTF-8.
Phrase literal(std::string_view text);
Phrase repeated(Phrase phrase, int64_t least, int64_t most);

/// A grammar that is being written. A rule may match nothing, as a schema may; whatever needs it is
/// then left out, so that an answer never runs into a dead end.
class Rules {
public:
  /// A rule without alternatives so far.
  Phrase declare();
  void extend(const Phrase &rule, Phrase alternative);
  /// The same alternatives give the same rule.
  Phrase anyOf(std::vector<Phrase> alternatives);
  /// One of these texts, however many they are.
  Phrase anyText(std::vector<std::string> texts);
  /// A rule whose alternatives need the rule itself. It is written once for each name.
  Phrase recursive(const std::string &name,
                   const std::function<std::vector<Phrase>(const Phrase &rule)> &alternatives);
  /// Any text without one of these.
  Phrase textWithout(const std::vector<std::string> &excluded);
  /// Any text, until it holds one of the triggers. That one's phrase ends it.
  Phrase textUntil(const std::vector<std::pair<std::string, Phrase>> &triggers);

  bool matchesAnything(const Phrase &phrase) const;
  /// The root must match something.
  std::string write(const Phrase &root) const;

private:
  struct Alternative {
    size_t rule = 0;
    Phrase phrase;
    /// How many of the rules that it needs are not known to match anything.
    size_t doubts = 0;
  };
  struct Rule {
    std::vector<size_t> alternatives;
    bool matches = false;
    std::vector<size_t> doubters; // alternatives
  };

  void markMatching(size_t rule);

  std::vector<Rule> rules_;
  std::vector<Alternative> alternatives_;
  std::map<std::string, Phrase> defined_;
  size_t bytes_ = 0;
};

} // namespace attnrt::grammar
