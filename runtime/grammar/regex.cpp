#include "runtime/grammar/regex.h"

#include "runtime/grammar/time_limit.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace attnrt::grammar {
namespace {

constexpr size_t kMaxPatternBytes = 16384;
constexpr int kMaxDepth = 32;
constexpr char32_t kLastCharacter = 0x10FFFF;

struct Range {
  char32_t first;
  char32_t last;
};
using Characters = std::vector<Range>;

/// Sorted and disjoint, whatever it is given.
Characters complement(Characters set) {
  std::ranges::sort(set, {}, &Range::first);
  Characters rest;
  char32_t next = 0;
  for (const Range &range : set) {
    if (range.first > next)
      rest.push_back({next, range.first - 1});
    next = std::max<char32_t>(next, range.last + 1);
  }
  if (next <= kLastCharacter)
    rest.push_back({next, kLastCharacter});
  return rest;
}

Characters without(const Characters &set, Characters removed) {
  std::ranges::copy(complement(set), std::back_inserter(removed));
  return complement(std::move(removed));
}

bool contains(const Characters &set, char32_t character) {
  return std::ranges::any_of(
      set, [&](const Range &range) { return range.first <= character && character <= range.last; });
}

std::string writeClass(const Characters &set) {
  if (set.size() == 1 && set[0].first == set[0].last && set[0].first != 0) {
    std::string character;
    appendUtf8(character, set[0].first);
    return literal(character).text;
  }
  std::string text = "[";
  for (const Range &range : set)
    text += fmt::format("\\U{:08x}-\\U{:08x}", uint32_t{range.first}, uint32_t{range.last});
  return text + "]";
}

std::string writeClassInJson(const Characters &set) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t\b\f";
  constexpr std::string_view kLetters = "\"\\nrtbf";
  Characters letters;
  for (size_t i = 0; i < kEscaped.size(); ++i)
    if (contains(set, kEscaped[i]))
      letters.push_back({static_cast<char32_t>(kLetters[i]), static_cast<char32_t>(kLetters[i])});
  const Characters plain = without(set, {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
  if (letters.empty())
    return plain.empty() ? literal(fmt::format("\\u{:04x}", uint32_t{set[0].first})).text
                         : writeClass(plain);
  const std::string escape = literal("\\").text + " " + writeClass(letters);
  return plain.empty() ? escape : fmt::format("({} | {})", writeClass(plain), escape);
}

/// Lengths stop growing at kNoMost.
int64_t sum(int64_t a, int64_t b) { return a > kNoMost - b ? kNoMost : a + b; }
int64_t product(int64_t a, int64_t b) { return b > 0 && a > kNoMost / b ? kNoMost : a * b; }

/// A part of a pattern, and how often it is repeated.
struct Item {
  std::string text;
  int64_t shortest = 0; // of one repetition
  int64_t longest = 0;
  bool hasStart = false; // ^
  bool hasEnd = false;   // $
  int64_t least = 1;
  int64_t most = 1;
};
using Sequence = std::vector<Item>;

class Translator {
public:
  Translator(std::string_view pattern, const RegexUse &use) : rest_(pattern), use_(use) {}

  Phrase run() {
    std::vector<Sequence> branches = readBranches(0);
    if (!rest_.empty())
      refuse("a ')' has no '('");
    for (Sequence &branch : branches) {
      if (use_.searches)
        pad(branch);
      fitLength(branch);
    }
    return {join(branches).text};
  }

private:
  [[noreturn]] static void refuse(std::string_view why) { throw Refusal{{std::string(why)}}; }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text))
      return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t takeCharacter() {
    if (rest_.empty())
      refuse("it ends inside an escape or a class");
    const Utf8Character character = firstCharacter(rest_);
    rest_.remove_prefix(character.bytes);
    return character.codePoint;
  }

  /// Of at most `digits` digits.
  std::optional<int64_t> takeNumber(int base, size_t digits) {
    const std::string_view text = rest_.substr(0, digits);
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    if (error == std::errc::result_out_of_range)
      refuse("a count is too large");
    rest_.remove_prefix(end - text.data());
    return error == std::errc() ? std::optional(number) : std::nullopt;
  }

  char32_t takeCode(size_t digits) {
    const size_t before = rest_.size();
    const bool braced = take("{");
    const std::optional<int64_t> code = takeNumber(16, braced ? 6 : digits);
    if (!code || *code > kLastCharacter || !(braced ? take("}") : before - rest_.size() == digits))
      refuse("an escape lacks its hexadecimal digits");
    return static_cast<char32_t>(*code);
  }

  /// After a backslash.
  Characters readEscape() {
    const char32_t letter = takeCharacter();
    const auto named = [&](const Characters &set) { return letter < 'a' ? complement(set) : set; };
    const auto one = [](char32_t character) { return Characters{{character, character}}; };
    if (letter == 'd' || letter == 'D')
      return named({{'0', '9'}});
    if (letter == 'w' || letter == 'W')
      return named({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    // Dialects differ over other spaces, so those count as neither.
    if (letter == 's')
      return {{'\t', '\r'}, {' ', ' '}};
    if (letter == 'S')
      return complement(kAllSpaces);
    if (letter == 'x' || letter == 'u')
      return one(takeCode(letter == 'x' ? 2 : 4));
    if (const size_t at = std::u32string_view(U"tnvfr").find(letter); at != std::string::npos)
      return one('\t' + at);
    if (contains({{'0', '9'}, {'A', 'Z'}, {'a', 'z'}}, letter))
      refuse(fmt::format("\\{} is not supported", static_cast<char>(letter)));
    return one(letter);
  }

  /// After a bracket.
  Characters readClass() {
    const bool negated = take("^");
    const auto member = [&]() -> Characters {
      if (negated && take("\\s"))
        return kAllSpaces;
      if (take("\\"))
        return readEscape();
      const char32_t character = takeCharacter();
      return {{character, character}};
    };
    const auto isOne = [](const Characters &set) {
      return set.size() == 1 && set[0].first == set[0].last;
    };
    Characters set;
    while (!take("]")) {
      Characters next = member();
      if (isOne(next) && !rest_.starts_with("-]") && take("-")) {
        const Characters last = member();
        if (!isOne(last) || last[0].last < next[0].first)
          refuse("a range of characters is out of order");
        next[0].last = last[0].last;
      }
      set.insert(set.end(), next.begin(), next.end());
    }
    return negated ? complement(set) : set;
  }

  Item itemOf(const Characters &set) const {
    Characters unusable = {{0xD800, 0xDFFF}};
    if (use_.forbidden)
      unusable.push_back({*use_.forbidden, *use_.forbidden});
    const Characters usable = without(set, std::move(unusable));
    if (usable.empty())
      refuse("it needs a character that cannot be written here");
    return {use_.inJson ? writeClassInJson(usable) : writeClass(usable), 1, 1};
  }

  /// After a parenthesis.
  Item readGroup(int depth) {
    for (const std::string_view look : {"?=", "?!", "?<=", "?<!"})
      if (take(look))
        refuse(fmt::format("the lookaround ({} is not supported", look));
    if (take("?<") || take("?P<"))
      while (takeCharacter() != '>') {
      }
    else if (!take("?:") && take("?"))
      refuse("flags such as (?i) are not supported");
    const Item group = join(readBranches(depth + 1));
    if (!take(")"))
      refuse("a '(' has no ')'");
    return group;
  }

  Item readAtom(int depth) {
    if (take("^") || take("\\A"))
      return {.hasStart = true};
    if (take("$") || take("\\Z") || take("\\z"))
      return {.hasEnd = true};
    if (take("("))
      return readGroup(depth);
    if (take("["))
      return itemOf(readClass());
    if (take("."))
      return itemOf(complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}));
    if (take("\\"))
      return itemOf(readEscape());
    if (Item none; readCount(none))
      refuse("a quantifier has nothing to repeat");
    const char32_t character = takeCharacter();
    return itemOf({{character, character}});
  }

  bool readCount(Item &item) {
    const std::string_view start = rest_;
    if (take("*") || take("+") || take("?")) {
      item.least = start[0] == '+' ? 1 : 0;
      item.most = start[0] == '?' ? 1 : kNoMost;
    } else if (take("{")) {
      const std::optional<int64_t> least = takeNumber(10, SIZE_MAX);
      const std::optional<int64_t> most = take(",") ? takeNumber(10, SIZE_MAX) : least;
      if ((!least && !most) || !take("}")) { // a brace that starts no count is a character
        rest_ = start;
        return false;
      }
      item.least = least.value_or(0);
      item.most = most.value_or(kNoMost);
    } else {
      return false;
    }
    if (item.least > item.most)
      refuse("a count's least is above its most");
    take("?"); // a lazy quantifier matches the same texts
    return true;
  }

  std::vector<Sequence> readBranches(int depth) {
    if (depth > kMaxDepth)
      refuse(fmt::format("its groups are nested over {} deep", kMaxDepth));
    std::vector<Sequence> branches(1);
    while (!rest_.empty() && !rest_.starts_with(')')) {
      checkTime();
      if (take("|"))
        branches.emplace_back();
      else
        readCount(branches.back().emplace_back(readAtom(depth)));
    }
    return branches;
  }

  static Item join(const Sequence &items) {
    Item all;
    for (const Item &item : items) {
      if ((item.hasStart && all.longest > 0) || (all.hasEnd && item.longest > 0) ||
          ((item.hasStart || item.hasEnd) && item.most > 1))
        refuse("^ and $ are supported only at its ends");
      if (!item.text.empty())
        all.text.append(repeated({item.text}, item.least, item.most).text).append(" ");
      all.shortest = sum(all.shortest, product(item.shortest, item.least));
      all.longest = sum(all.longest, product(item.longest, item.most));
      all.hasStart |= item.hasStart;
      all.hasEnd |= item.hasEnd;
    }
    return all;
  }

  static Item join(const std::vector<Sequence> &branches) {
    Item any = {.shortest = kNoMost};
    for (const Sequence &branch : branches) {
      const Item one = join(branch);
      any.text.append(any.text.empty() ? "(" : "| ").append(one.text.empty() ? "\"\"" : one.text);
      any.shortest = std::min(any.shortest, one.shortest);
      any.longest = std::max(any.longest, one.longest);
      any.hasStart |= one.hasStart;
      any.hasEnd |= one.hasEnd;
    }
    any.text += ")";
    return any;
  }

  /// Lets anything stand at an end that has no anchor. A limited length is spent after the match.
  void pad(Sequence &branch) const {
    const Item all = join(branch);
    Item anything = itemOf(complement({}));
    anything.least = 0;
    anything.most = kNoMost;
    if (!all.hasStart && !branch.empty() && use_.longest == kNoMost)
      branch.insert(branch.begin(), anything);
    if (!all.hasEnd)
      branch.push_back(anything);
  }

  /// Meets the limits by narrowing the count of one repeated character, if that is enough.
  void fitLength(Sequence &branch) const {
    if (const Item all = join(branch); all.shortest >= use_.shortest && all.longest <= use_.longest)
      return;
    for (auto item = branch.rbegin(); item != branch.rend(); ++item) {
      if (item->shortest != 1 || item->longest != 1 || item->least == item->most)
        continue;
      const int64_t least = std::exchange(item->least, 0);
      const int64_t most = std::exchange(item->most, 0);
      const Item others = join(branch);
      item->least = std::max(least, use_.shortest - others.shortest);
      item->most = use_.longest == kNoMost ? most : std::min(most, use_.longest - others.longest);
      if (item->least <= item->most)
        return;
      item->least = least;
      item->most = most;
      checkTime();
    }
    refuse("it cannot be combined with these values of minLength and maxLength");
  }

  inline static const Characters kAllSpaces = {{'\t', '\r'},     {0x1C, ' '},      {0x85, 0x85},
                                               {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
                                               {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                                               {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};

  std::string_view rest_;
  const RegexUse &use_;
};

} // namespace

Result<Phrase> translateRegex(std::string_view pattern, const RegexUse &use) {
  if (pattern.size() > kMaxPatternBytes)
    return fail("it has {} bytes; the limit is {}", pattern.size(), kMaxPatternBytes);
  try {
    return Translator(pattern, use).run();
  } catch (const Refusal &refusal) {
    return refusal.error;
  }
}

} // namespace attnrt::grammar
