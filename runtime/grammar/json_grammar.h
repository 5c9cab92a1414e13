#pragma once

#include "runtime/grammar/regex.h"
#include "runtime/grammar/schema.h"

#include <nlohmann/json.hpp>

#include <deque>

namespace attnrt::grammar {

/// An object's members, however they are spelt.
struct Listing {
  struct Entry {
    Phrase phrase;
    bool required = false;
  };
  std::vector<Entry> entries;
  Phrase separator;
  /// A member that is none of the entries, and how many of those may come last.
  Phrase other;
  int64_t leastOthers = 0;
  int64_t mostOthers = 0;
};

Phrase writeListing(const Listing &listing, const Phrase &closing, Rules &rules);

/// Writes the grammar of values that a schema admits: JSON on one line, spaced as Python spaces it.
///
/// xgrammar's own translation passes over what it cannot enforce, such as all but one of allOf, and
/// lets a string of limited length hold control characters.
class JsonGrammar {
public:
  /// All must outlive this. With a `quote`, values are in the notation of CallFormat::quote.
  JsonGrammar(Schema &schema, Rules &rules, std::string_view quote = {})
      : schema_(schema), rules_(rules), quote_(quote) {}

  Phrase value(const Demands &demands);
  /// An object that is a call's arguments.
  Phrase arguments(const Demands &demands);
  /// The inside of a string without escapes, which `end` will follow.
  Phrase plainText(Demands demands, std::string_view end);

  /// What an object may hold beside its members.
  struct Others {
    Demands value;
    Demands key;
    int64_t least = 0;
    int64_t most = 0;
  };
  Others others(const Demands &object, const std::vector<Member> &members, bool areArguments);

private:
  /// Gives a value its rule, which `finish` writes. So a schema's depth costs no stack.
  Phrase ruleFor(const Demands &demands);
  void finish();
  std::vector<Phrase> alternatives(const Demands &demands);
  /// Nothing if it cannot be written.
  std::optional<std::string> spell(const Json &value) const;
  std::optional<std::string> spellKey(const std::string &key) const;
  std::string_view comma() const { return quote_.empty() ? ", " : ","; }
  std::string_view colon() const { return quote_.empty() ? ": " : ":"; }
  Phrase string(const Demands &demands);
  /// The inside of a string. `use` says how it is written. Nothing if any text will do.
  std::optional<Phrase> text(const Demands &demands, RegexUse use);
  Phrase number(const Demands &demands);
  Phrase array(const Demands &demands);
  Phrase object(const Demands &demands, bool areArguments);
  /// From inside a string to its end.
  Phrase restOfString();
  Phrase keyOtherThan(const std::vector<Member> &members);

  Schema &schema_;
  Rules &rules_;
  std::string_view quote_;
  std::map<Demands, Phrase> known_;
  std::deque<std::map<Demands, Phrase>::iterator> unwritten_;
  /// The keys of patternProperties, as values that a Fact can point to.
  std::deque<Json> patterns_;
};

} // namespace attnrt::grammar
