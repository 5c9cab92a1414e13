#include "runtime/grammar/rules.h"

#include "runtime/grammar/time_limit.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <utility>

namespace attnrt::grammar {
namespace {

constexpr size_t kMaxRules = 50'000;
constexpr size_t kMaxBytes = size_t{4} << 20;
/// xgrammar counts in 32 bits, and no answer is this long.
constexpr int64_t kMostRepeats = 1'000'000'000;

[[noreturn]] void refuseSize() {
  throw Refusal{fail("its grammar would have over {} rules or {} MiB; simplify it", kMaxRules,
                     kMaxBytes >> 20)};
}

} // namespace

Phrase operator+(Phrase first, const Phrase &second) {
  if (!first.text.empty() && !second.text.empty())
    first.text += ' ';
  first.text += second.text;
  first.needs.insert(first.needs.end(), second.needs.begin(), second.needs.end());
  return first;
}

Phrase literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ')
      quoted += fmt::format("\\u{:04x}", static_cast<int>(byte));
    else
      quoted += byte;
  }
  return {quoted + '"'};
}

Phrase repeated(Phrase phrase, int64_t least, int64_t most) {
  if (most == 0)
    return literal("");
  if (least == 1 && most == 1)
    return phrase;
  const auto count = [](int64_t times) { return std::to_string(std::min(times, kMostRepeats)); };
  phrase.text =
      fmt::format("({}){{{},{}}}", phrase.text, count(least), most == kNoMost ? "" : count(most));
  return phrase;
}

Phrase Rules::declare() {
  if (rules_.size() == kMaxRules)
    refuseSize();
  rules_.emplace_back();
  return {fmt::format("r{}", rules_.size() - 1), {rules_.size() - 1}};
}

void Rules::extend(const Phrase &rule, Phrase alternative) {
  checkTime();
  bytes_ += alternative.text.size();
  if (bytes_ > kMaxBytes)
    refuseSize();
  const size_t owner = rule.needs.front();
  size_t doubts = 0;
  for (const size_t needed : alternative.needs)
    if (!rules_[needed].matches) {
      rules_[needed].doubters.push_back(alternatives_.size());
      ++doubts;
    }
  rules_[owner].alternatives.push_back(alternatives_.size());
  alternatives_.push_back({owner, std::move(alternative), doubts});
  if (doubts == 0)
    markMatching(owner);
}

void Rules::markMatching(size_t rule) {
  for (std::vector<size_t> found = {rule}; !found.empty();) {
    Rule &next = rules_[found.back()];
    found.pop_back();
    next.matches = true;
    for (const size_t doubter : std::exchange(next.doubters, {}))
      if (--alternatives_[doubter].doubts == 0)
        found.push_back(alternatives_[doubter].rule);
  }
}

Phrase Rules::anyOf(std::vector<Phrase> alternatives) {
  if (alternatives.size() == 1 && alternatives[0].needs.size() == 1 &&
      alternatives[0].text == fmt::format("r{}", alternatives[0].needs[0]))
    return alternatives[0];
  std::string body;
  for (const Phrase &alternative : alternatives)
    body.append(alternative.text).append("|");
  return recursive(body, [&](const Phrase &) { return std::move(alternatives); });
}

Phrase Rules::anyText(std::vector<std::string> texts) {
  // xgrammar takes quadratic time to find what a rule's alternatives share, so many are sorted
  // here.
  constexpr size_t kMostInARule = 256;
  std::vector<Phrase> alternatives;
  std::map<std::string, std::vector<std::string>> byStart;
  size_t shared = texts.empty() ? 0 : texts[0].size();
  for (const std::string &text : texts)
    shared = std::min<size_t>(shared, std::ranges::mismatch(text, texts[0]).in1 - text.begin());
  for (const std::string &text : texts) {
    checkTime();
    size_t end = shared + 1;
    while (end < text.size() && (text[end] & 0xC0) == 0x80)
      ++end;
    if (texts.size() <= kMostInARule || end > text.size())
      alternatives.push_back(literal(text));
    else
      byStart[text.substr(0, end)].push_back(text.substr(end));
  }
  texts = {};
  for (auto &[start, rests] : byStart)
    alternatives.push_back(rests.size() == 1 ? literal(start + rests[0])
                                             : literal(start) + anyText(std::move(rests)));
  return anyOf(std::move(alternatives));
}

Phrase Rules::recursive(const std::string &name,
                        const std::function<std::vector<Phrase>(const Phrase &)> &alternatives) {
  const auto [entry, isNew] = defined_.try_emplace(name);
  if (isNew) {
    entry->second = declare();
    for (Phrase &alternative : alternatives(entry->second))
      extend(entry->second, std::move(alternative));
  }
  return entry->second;
}

Phrase Rules::textWithout(const std::vector<std::string> &excluded) {
  std::string list;
  for (const std::string &text : excluded)
    list += literal(text).text + ",";
  return anyOf({{fmt::format("TagDispatch(excludes=({}))", list)}});
}

Phrase Rules::textUntil(const std::vector<std::pair<std::string, Phrase>> &triggers) {
  Phrase dispatch = {"TagDispatch("};
  for (const auto &[trigger, rest] : triggers)
    dispatch = std::move(dispatch) + Phrase{"("} + literal(trigger) + Phrase{","} + anyOf({rest}) +
               Phrase{"),"};
  return anyOf({std::move(dispatch) + Phrase{"loop_after_dispatch=false)"}});
}

bool Rules::matchesAnything(const Phrase &phrase) const {
  return std::ranges::all_of(phrase.needs, [&](size_t rule) { return rules_[rule].matches; });
}

std::string Rules::write(const Phrase &root) const {
  std::string text = "root ::= " + root.text;
  std::vector<bool> written(rules_.size());
  for (std::vector<size_t> wanted = root.needs; !wanted.empty();) {
    const size_t rule = wanted.back();
    wanted.pop_back();
    if (written[rule])
      continue;
    written[rule] = true;
    text += fmt::format("\nr{}", rule);
    for (const char *separator = " ::= "; const size_t index : rules_[rule].alternatives)
      if (const auto &[owner, phrase, doubts] = alternatives_[index]; doubts == 0) {
        text.append(std::exchange(separator, " | ")).append(phrase.text);
        wanted.insert(wanted.end(), phrase.needs.begin(), phrase.needs.end());
      }
  }
  return text + '\n';
}

} // namespace attnrt::grammar
