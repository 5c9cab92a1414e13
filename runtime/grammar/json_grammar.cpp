#include "runtime/grammar/json_grammar.h"

#include "runtime/calls/bare_object.h"
#include "runtime/support/utf8.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace attnrt::grammar {
namespace {

/// Of the places that a listing can be in when its members are reordered.
constexpr size_t kMostPlaces = 32;
constexpr long double kMostMultiples = 1000;
/// Without escapes, a text of limited length lacks the character that its end starts with. That is
/// too much to ask of a longer one, unless its schema is strict.
constexpr int64_t kMostLimitedText = 256;

// clang-format off
#define DATE R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|1\d|2[0-8]))|(19|20)(0[48]|[2468][048]|[13579][26])-02-29|2000-02-29)"
#define TIME R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))"
#define HOST R"([A-Za-z0-9]+(-+[A-Za-z0-9]+)*(\.[A-Za-z0-9]+(-+[A-Za-z0-9]+)*)*)"
#define OCTET R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"
/// Their usual spellings. Other formats are annotations.
constexpr std::pair<std::string_view, std::string_view> kFormats[] = {
    {"date", "^(" DATE ")$"},
    {"time", "^" TIME "$"},
    {"date-time", "^(" DATE ")T" TIME "$"},
    {"duration", R"(^P(\d+W|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))?|T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))$)"},
    {"email", R"(^[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@)" HOST R"(\.[A-Za-z]{2,}$)"},
    {"hostname", "^" HOST "$"},
    {"ipv4", "^" OCTET R"((\.)" OCTET "){3}$"},
    {"uuid", "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"},
    {"uri", R"(^[a-z][a-z0-9+.-]{0,31}:[\w.~!$&'()*+,;=:@/?#%-]+$)"}};
#undef DATE
#undef TIME
#undef HOST
#undef OCTET
// clang-format on

/// Each lane keeps its order, and their members may come between each other's.
std::vector<std::vector<Listing::Entry>> lanesOf(const Listing &listing) {
  const std::vector<Listing::Entry> &entries = listing.entries;
  const auto required =
      static_cast<size_t>(std::ranges::count(entries, true, &Listing::Entry::required));
  // With nothing to leave out there is nothing to lose, and one order has keys that are forced.
  if (required == entries.size())
    return {entries};
  std::vector<std::vector<Listing::Entry>> lanes;
  if (entries.size() < static_cast<size_t>(std::bit_width(kMostPlaces))) {
    for (const Listing::Entry &entry : entries)
      lanes.push_back({entry});
    return lanes;
  }
  if ((required + 1) * (entries.size() - required + 1) > 4 * kMostPlaces)
    return {entries};
  lanes.resize(2);
  for (const Listing::Entry &entry : entries)
    lanes[entry.required ? 0 : 1].push_back(entry);
  return lanes;
}

} // namespace

Phrase writeListing(const Listing &listing, const Phrase &closing, Rules &rules) {
  const std::vector<std::vector<Listing::Entry>> lanes = lanesOf(listing);
  // A place counts how far each lane has got, in a mixed radix. Later places are written first.
  size_t places = 1;
  for (const auto &lane : lanes)
    places *= lane.size() + 1;
  std::vector<Phrase> afterMember(places);
  std::vector<std::vector<Phrase>> nextOfLane(lanes.size(), std::vector<Phrase>(places));
  std::vector<size_t> lastRequired; // of each lane, from 1
  lastRequired.reserve(lanes.size());
  for (const auto &lane : lanes)
    lastRequired.push_back(lane.rend() - std::ranges::find(lane.rbegin(), lane.rend(), true,
                                                           &Listing::Entry::required));

  for (size_t place = places - 1;; --place) {
    std::vector<Phrase> next;
    bool mayEnd = true;
    for (size_t lane = 0, stride = 1; lane < lanes.size(); stride *= lanes[lane++].size() + 1) {
      const size_t done = place / stride % (lanes[lane].size() + 1);
      mayEnd &= done >= lastRequired[lane];
      if (done == lanes[lane].size())
        continue;
      const Listing::Entry &entry = lanes[lane][done];
      std::vector<Phrase> own = {entry.phrase + afterMember[place + stride]};
      if (!entry.required && done + 1 < lanes[lane].size())
        own.push_back(nextOfLane[lane][place + stride]);
      nextOfLane[lane][place] = lanes[lane].size() == 1 ? own[0] : rules.anyOf(std::move(own));
      next.push_back(nextOfLane[lane][place]);
    }
    if (mayEnd && listing.mostOthers > 0)
      next.push_back(listing.other +
                     repeated(listing.separator + listing.other,
                              std::max<int64_t>(listing.leastOthers - 1, 0),
                              listing.mostOthers - (listing.mostOthers == kNoMost ? 0 : 1)) +
                     closing);
    std::vector<Phrase> ways = {(place == 0 ? Phrase() : listing.separator) +
                                rules.anyOf(std::move(next))};
    if (mayEnd && listing.leastOthers == 0)
      ways.push_back(closing);
    afterMember[place] = rules.anyOf(std::move(ways));
    if (place == 0)
      return afterMember[0];
  }
}

Phrase JsonGrammar::value(const Demands &demands) {
  Phrase rule = ruleFor(demands);
  finish();
  return rule;
}

Phrase JsonGrammar::arguments(const Demands &demands) {
  std::vector<Phrase> all;
  for (const Demands &leaf : schema_.leaves(demands))
    if ((leaf.types & kObjectType) != 0)
      all.push_back(schema_.listed(leaf) ? ruleFor({kObjectType, leaf.facts}) : object(leaf, true));
  finish();
  return rules_.anyOf(std::move(all));
}

Phrase JsonGrammar::ruleFor(const Demands &demands) {
  const auto [entry, isNew] = known_.try_emplace(demands);
  if (isNew) {
    entry->second = rules_.declare();
    unwritten_.push_back(entry);
  }
  return entry->second;
}

void JsonGrammar::finish() {
  for (; !unwritten_.empty(); unwritten_.pop_front())
    for (Phrase &alternative : alternatives(unwritten_.front()->first))
      rules_.extend(unwritten_.front()->second, std::move(alternative));
}

std::vector<Phrase> JsonGrammar::alternatives(const Demands &demands) {
  std::vector<Phrase> all;
  if (demands.types == 0)
    return all;
  if (const auto branches = schema_.branches(demands)) {
    for (const Demands &branch : *branches)
      all.push_back(ruleFor(branch));
    return all;
  }
  if (const auto values = schema_.listed(demands)) {
    std::vector<std::string> texts;
    for (const Json *value : *values)
      if (std::optional<std::string> text = spell(*value))
        texts.push_back(*std::move(text));
    return {rules_.anyText(std::move(texts))};
  }
  const JsonTypes types = demands.likelyTypes();
  if ((types & kNullType) != 0)
    all.push_back(literal("null"));
  if ((types & kBooleanType) != 0)
    all.insert(all.end(), {literal("true"), literal("false")});
  if ((types & kNumberType) != 0)
    all.push_back(number(demands));
  if ((types & kStringType) != 0 && demands.least("minLength") <= demands.most("maxLength"))
    all.push_back(string(demands));
  if ((types & kArrayType) != 0)
    all.push_back(array(demands));
  if ((types & kObjectType) != 0)
    all.push_back(object(demands, false));
  return all;
}

std::optional<std::string> JsonGrammar::spellKey(const std::string &key) const {
  const bool isBare = !quote_.empty() && !key.empty() &&
                      key.find_first_of(calls::kNotInBareKeys) == std::string::npos;
  return isBare ? key : spell(key);
}

std::optional<std::string> JsonGrammar::spell(const Json &value) const {
  if (quote_.empty() || !(value.is_string() || value.is_structured()))
    return toText(value);
  if (value.is_string()) {
    const auto &text = value.get_ref<const std::string &>();
    if (text.find(quote_) != std::string::npos)
      return std::nullopt;
    return fmt::format("{0}{1}{0}", quote_, text);
  }
  std::vector<std::string> parts;
  for (auto member = value.begin(); member != value.end(); ++member) {
    const std::optional<std::string> key = value.is_object() ? spellKey(member.key()) : "";
    const std::optional<std::string> spelt = spell(*member);
    if (!key || !spelt)
      return std::nullopt;
    parts.push_back(*key + (value.is_object() ? ":" : "") + *spelt);
  }
  const std::string inside = fmt::to_string(fmt::join(parts, ","));
  return value.is_object() ? '{' + inside + '}' : '[' + inside + ']';
}

Phrase JsonGrammar::string(const Demands &demands) {
  if (!quote_.empty())
    return literal(quote_) + plainText(demands, quote_) + literal(quote_);
  const std::optional<Phrase> inside = text(demands, {.inJson = true});
  return literal("\"") + (inside ? *inside + literal("\"") : restOfString());
}

Phrase JsonGrammar::plainText(Demands demands, std::string_view end) {
  if (!schema_.isStrict() && demands.most("maxLength") > kMostLimitedText)
    std::erase_if(demands.facts, [](const Fact &fact) { return fact.keyword.ends_with("Length"); });
  const std::optional<Phrase> limited =
      text(demands, {.forbidden = static_cast<char32_t>(end.front())});
  return limited ? *limited : rules_.textWithout({std::string(end)});
}

Phrase JsonGrammar::number(const Demands &demands) {
  const NumberRange range = demands.range();
  bool wholeOnly = (demands.types & kFractionType) == 0;
  int64_t step = 1;
  for (const Fact &fact : demands.all("multipleOf")) {
    const auto factor = fact.value->get<double>();
    if (wholeOnly && std::fmod(1, factor) == 0)
      continue;
    const bool isFew = (range.most - range.least) / factor <= kMostMultiples &&
                       std::max(-range.least, range.most) < 1e15L;
    if (factor == 1)
      wholeOnly = true;
    else if (typeOf(*fact.value) == kIntegerType && factor < 1e15 && isFew && step == 1)
      step = static_cast<int64_t>(factor);
    else
      schema_.cannotEnforce(fact, fmt::format("it needs to be whole, and bounds that leave at most "
                                              "{} multiples",
                                              kMostMultiples));
  }
  if (step == 1)
    return numbersIn(range, wholeOnly, rules_);
  std::vector<Phrase> multiples;
  if (range.least <= range.most)
    for (auto multiple = static_cast<int64_t>(std::ceil(range.least / step)) * step;
         multiple <= range.most; multiple += step)
      multiples.push_back(literal(std::to_string(multiple)));
  return rules_.anyOf(std::move(multiples));
}

std::optional<Phrase> JsonGrammar::text(const Demands &demands, RegexUse use) {
  use.searches = true;
  use.shortest = demands.least("minLength");
  use.longest = demands.most("maxLength");
  std::optional<Phrase> found;
  const Json *enforced = nullptr;
  for (const Fact &fact : demands.all("pattern")) {
    if (enforced != nullptr) {
      if (*enforced != *fact.value)
        schema_.cannotEnforce(fact, "a string may have only one");
    } else if (Result<Phrase> phrase = translateRegex(fact.value->get<std::string>(), use)) {
      found = *std::move(phrase);
      enforced = fact.value;
    } else {
      schema_.cannotEnforce(fact, phrase.error().message);
    }
  }
  for (const Fact &fact : demands.all("format"))
    for (const auto &[name, pattern] : kFormats) {
      if (found || fact.value->get_ref<const std::string &>() != name)
        continue;
      if (Result<Phrase> phrase = translateRegex(pattern, use))
        found = *std::move(phrase);
      else
        schema_.cannotEnforce(fact, "leave it out, or minLength and maxLength");
    }
  if (!found && (use.shortest > 0 || use.longest != kNoMost) && use.shortest <= use.longest)
    found = *translateRegex("", use);
  return found ? std::optional(rules_.anyOf({*std::move(found)})) : std::nullopt;
}

/// xgrammar settles most tokens at once for a rule that ends with itself.
Phrase JsonGrammar::restOfString() {
  return rules_.recursive("string", [&](const Phrase &rest) -> std::vector<Phrase> {
    // Halves of a surrogate pair come only together, since some parsers refuse one alone.
    const Phrase escape =
        rules_.anyOf({{R"(["\\/bfnrt])"},
                      {R"("u" ([0-9a-cA-CefEF] [0-9a-fA-F] | [dD] [0-7]) [0-9a-fA-F] [0-9a-fA-F])"},
                      {R"("u" [dD] [89abAB] [0-9a-fA-F]{2} "\\u" [dD] [c-fC-F] [0-9a-fA-F]{2})"}});
    return {literal("\""), Phrase{R"([ !#-\[\]-\ud7ff\ue000-\U0010ffff])"} + rest,
            literal("\\") + escape + rest};
  });
}

Phrase JsonGrammar::array(const Demands &demands) {
  const int64_t least = demands.least("minItems");
  int64_t most = demands.most("maxItems");
  int64_t prefix = 0;
  bool describesRest = false;
  for (const Fact &fact : demands.facts) {
    const bool isItems = fact.keyword == "items" || fact.keyword == "prefixItems";
    if (isItems && fact.value->is_array())
      prefix = std::max(prefix, std::ssize(*fact.value));
    else
      describesRest |= isItems || fact.keyword == "additionalItems";
  }
  if (prefix > 0 && !describesRest) // a tuple
    most = std::min(most, std::max(prefix, least));
  if (least > most)
    return rules_.anyOf({});

  Phrase rest;
  for (int64_t index = std::min(prefix, most); index >= 0; --index) {
    std::vector<Phrase> ways;
    if (index >= least)
      ways.push_back(literal("]"));
    if (index < most) {
      const Phrase item = ruleFor(schema_.item(demands, index));
      if (index == prefix)
        rest = repeated(literal(comma()) + item, std::max<int64_t>(least - index - 1, 0),
                        most == kNoMost ? kNoMost : most - index - 1) +
               literal("]");
      ways.push_back((index > 0 ? literal(comma()) : Phrase()) + item + rest);
    }
    rest = rules_.anyOf(std::move(ways));
  }
  return literal("[") + rest;
}

JsonGrammar::Others JsonGrammar::others(const Demands &object, const std::vector<Member> &members,
                                        bool areArguments) {
  Others others = {.key = {kStringType}};
  const std::vector<Fact> additional = object.all("additionalProperties");
  for (const Fact &fact : additional)
    if (!fact.owner->contains("patternProperties"))
      others.value = schema_.with(std::move(others.value), *fact.value);
  // A schema that names its members means those, though it forbids no others.
  // So does a tool whose schema is empty, or has empty properties.
  const bool takesNothing =
      areArguments && (object.types != kObjectType || !object.all("properties").empty());
  bool isOpen = !additional.empty() || (members.empty() && !takesNothing);
  for (const Fact &fact : object.all("propertyNames")) {
    others.key = schema_.with(std::move(others.key), *fact.value);
    if (!members.empty() && others.key != Demands{kStringType})
      schema_.cannotEnforce(fact, "leave it out beside properties and required");
  }
  const std::vector<Fact> patterned = object.all("patternProperties");
  for (const Fact &fact : patterned) {
    isOpen = true;
    if (!members.empty() || patterned.size() > 1 || fact.value->size() != 1) {
      schema_.cannotEnforce(fact, "it needs one pattern, and no properties or required beside it");
      continue;
    }
    others.value = schema_.with(std::move(others.value), fact.value->front());
    others.key.facts.push_back(
        {"pattern", &patterns_.emplace_back(fact.value->begin().key()), fact.value});
  }
  others.most = isOpen && others.value.types != 0 ? kNoMost : 0;

  const int64_t required = std::ranges::count(members, true, &Member::required);
  for (const Fact &fact : object.all("maxProperties")) {
    const int64_t room = Demands{.facts = {fact}}.most("maxProperties") - std::ssize(members);
    if (room < 0)
      schema_.cannotEnforce(fact, "it needs to be at least the number of properties");
    others.most = std::clamp<int64_t>(room, 0, others.most);
  }
  for (const Fact &fact : object.all("minProperties")) {
    const int64_t least = Demands{.facts = {fact}}.least("minProperties");
    // Two others could have the same key.
    if (least == 1 && members.empty() && others.most > 0)
      others.least = 1;
    else if (least > required)
      schema_.cannotEnforce(fact, "list that many properties as required");
  }
  return others;
}

Phrase JsonGrammar::object(const Demands &demands, bool areArguments) {
  std::vector<Member> members = schema_.members(demands);
  if (!quote_.empty()) // as that notation's models have always seen them
    std::ranges::sort(members, {}, &Member::name);
  const Others rest = others(demands, members, areArguments);
  Listing listing = {
      .separator = literal(comma()), .leastOthers = rest.least, .mostOthers = rest.most};
  for (const auto &[name, value, required] : members) {
    const std::optional<std::string> key = spellKey(name);
    listing.entries.push_back(
        {key ? rules_.anyOf({literal(*key + std::string(colon())) + ruleFor(value)})
             : rules_.anyOf({}),
         required});
  }
  const bool isAnyKey = !quote_.empty() && rest.key == Demands{kStringType};
  if (rest.most > 0)
    listing.other =
        rules_.anyOf({(members.empty() && !isAnyKey ? ruleFor(rest.key) : keyOtherThan(members)) +
                      literal(colon()) + ruleFor(rest.value)});
  return literal("{") + writeListing(listing, literal("}"), rules_);
}

/// It parts from every name before any escape, since an escape could spell one.
Phrase JsonGrammar::keyOtherThan(const std::vector<Member> &members) {
  struct Node {
    std::map<char32_t, size_t> next;
    bool isName = false;
  };
  std::vector<Node> trie(1);
  for (const Member &member : members) {
    size_t node = 0;
    for (std::string_view rest = member.name; !rest.empty();) {
      const Utf8Character character = firstCharacter(rest);
      rest.remove_prefix(character.bytes);
      node = trie[node].next.try_emplace(character.codePoint, trie.size()).first->second;
      trie.resize(std::max(trie.size(), node + 1));
    }
    trie[node].isName = true;
  }
  const bool isBare = !quote_.empty();
  const std::string_view unusable = isBare ? calls::kNotInBareKeys : R"("\)";
  std::string others = R"([^\u0000-\u001f)";
  for (const char character : unusable)
    others += fmt::format("\\u{:04x}", static_cast<int>(character));
  const Phrase tail = isBare ? Phrase{others + "]*"} : restOfString();
  const Phrase edge = literal(isBare ? "" : "\"");

  std::vector<Phrase> rest(trie.size());
  for (size_t node = trie.size(); node-- > 0;) {
    std::vector<Phrase> ways;
    std::string taken = others;
    for (const auto &[character, next] : trie[node].next) {
      taken += fmt::format("\\U{:08x}", uint32_t{character});
      if (character >= ' ' && (character > 0x7F || unusable.find(static_cast<char>(character)) ==
                                                       std::string_view::npos))
        ways.push_back(Phrase{fmt::format("[\\U{:08x}]", uint32_t{character})} + rest[next]);
    }
    ways.push_back(Phrase{taken + "]"} + tail);
    if (!trie[node].isName)
      ways.push_back(edge);
    rest[node] = rules_.anyOf(std::move(ways));
  }
  return edge + rest[0];
}

} // namespace attnrt::grammar
