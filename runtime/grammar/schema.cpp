#include "runtime/grammar/schema.h"

#include "runtime/grammar/time_limit.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <set>

namespace attnrt::grammar {
namespace {

/// How far into objects to look for what tells the branches of a oneOf apart.
constexpr int kMostDiscriminatorDepth = 2;
constexpr size_t kMaxFacts = 256;

bool isSchema(const Json &value) { return value.is_object() || value.is_boolean(); }
bool isList(const Json &value) { return value.is_array(); }
bool isMap(const Json &value) { return value.is_object(); }
bool isText(const Json &value) { return value.is_string(); }
bool isNumber(const Json &value) { return value.is_number() || value.is_binary(); }
bool isAnything(const Json &) { return true; }
bool isCount(const Json &value) {
  return typeOf(value) == kIntegerType && (value.is_binary() || value.get<double>() >= 0);
}
bool isTexts(const Json &value) { return value.is_array() && std::ranges::all_of(value, isText); }

struct Keyword {
  std::string_view name;
  /// The types that it speaks of; none if it is for all.
  JsonTypes types = 0;
  /// Null if it is never enforced.
  bool (*isWellFormed)(const Json &) = nullptr;
};

/// Any other is an annotation, as the specification has it.
constexpr Keyword kKeywords[] = {
    {"type", 0, isAnything},
    {"$ref", 0, isText},
    {"allOf", 0, isList},
    {"anyOf", 0, isList},
    {"oneOf", 0, isList},
    {"enum", 0, isList},
    {"const", 0, isAnything},
    {"minimum", kNumberType, isNumber},
    {"maximum", kNumberType, isNumber},
    {"exclusiveMinimum", kNumberType, [](const Json &v) { return isNumber(v) || v.is_boolean(); }},
    {"exclusiveMaximum", kNumberType, [](const Json &v) { return isNumber(v) || v.is_boolean(); }},
    {"multipleOf", kNumberType, [](const Json &v) { return v.is_number() && v > 0; }},
    {"minLength", kStringType, isCount},
    {"maxLength", kStringType, isCount},
    {"pattern", kStringType, isText},
    {"format", kStringType, isText},
    {"items", kArrayType, [](const Json &v) { return isSchema(v) || isList(v); }},
    {"prefixItems", kArrayType, isList},
    {"additionalItems", kArrayType, isSchema},
    {"minItems", kArrayType, isCount},
    {"maxItems", kArrayType, isCount},
    {"properties", kObjectType, isMap},
    {"required", kObjectType, isTexts},
    {"additionalProperties", kObjectType, isSchema},
    {"patternProperties", kObjectType, isMap},
    {"propertyNames", kObjectType, isSchema},
    {"minProperties", kObjectType, isCount},
    {"maxProperties", kObjectType, isCount},
    {"not"},
    {"if"},
    {"uniqueItems"},
    {"contains"},
    {"dependencies"},
    {"dependentRequired"},
    {"dependentSchemas"},
    {"unevaluatedItems"},
    {"unevaluatedProperties"},
    {"$dynamicRef"},
    {"$recursiveRef"}};

const Keyword *findKeyword(std::string_view name) {
  const auto *found = std::ranges::find(kKeywords, name, &Keyword::name);
  return found == std::end(kKeywords) ? nullptr : found;
}

/// 0 if one of the names is unknown.
JsonTypes typesNamed(const Json &names) {
  constexpr std::pair<std::string_view, JsonTypes> kNames[] = {
      {"null", kNullType},     {"boolean", kBooleanType}, {"integer", kIntegerType},
      {"number", kNumberType}, {"string", kStringType},   {"array", kArrayType},
      {"object", kObjectType}};
  JsonTypes types = 0;
  for (const Json &name : names) { // a string is a list of itself
    const auto *found = std::ranges::find_if(kNames, [&](const auto &known) {
      return name.is_string() && name.get_ref<const std::string &>() == known.first;
    });
    if (found == std::end(kNames))
      return 0;
    types |= found->second;
  }
  return types;
}

long double numberOf(const Json &value) {
  if (value.is_binary()) // an integer past 64 bits
    return std::strtold(toText(value).c_str(), nullptr);
  return value.get<long double>();
}

int64_t countOf(const Json &value) {
  const long double count = numberOf(value);
  return count <= 0 ? 0 : count >= 0x1p62L ? kNoMost : static_cast<int64_t>(count);
}

/// The same for values that JSON Schema takes for equal.
std::string canonical(const Json &value) {
  if (isNumber(value))
    return fmt::format("{}", numberOf(value) + 0.0L);
  if (!value.is_structured())
    return toText(value);
  std::set<std::string> parts;
  for (const auto &[key, part] : value.items())
    parts.insert(toText(key) + canonical(part));
  std::string text = value.is_array() ? "[" : "{";
  for (const std::string &part : parts)
    text += part + ",";
  return text + "]";
}

/// As a JSON pointer.
std::optional<std::string> placeOf(const Json *wanted, const Json &within) {
  if (wanted == &within)
    return "";
  if (within.is_structured())
    for (const auto &[key, part] : within.items())
      if (const std::optional<std::string> place = placeOf(wanted, part))
        return "/" + key + *place;
  return std::nullopt;
}

std::string withoutPercents(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = text[i];
    if (byte == '%' && i + 2 < text.size())
      i = std::from_chars(&text[i + 1], &text[i + 1] + 2, byte, 16).ptr - text.data() - 1;
    plain += static_cast<char>(byte);
  }
  return plain;
}

} // namespace

std::vector<Fact> Demands::all(std::string_view keyword) const {
  std::vector<Fact> found;
  std::ranges::copy_if(facts, std::back_inserter(found),
                       [&](const Fact &fact) { return fact.keyword == keyword; });
  return found;
}

int64_t Demands::least(std::string_view keyword) const {
  int64_t count = 0;
  for (const Fact &fact : all(keyword))
    count = std::max(count, countOf(*fact.value));
  return count;
}

int64_t Demands::most(std::string_view keyword) const {
  int64_t count = kNoMost;
  for (const Fact &fact : all(keyword))
    count = std::min(count, countOf(*fact.value));
  return count;
}

NumberRange Demands::range() const {
  const auto bound = [&](const char *inclusive, const char *exclusive, double inwards) {
    // Validators compare integers exactly, and other numbers as the nearest double.
    const auto past = [&](long double value) -> long double {
      if ((types & kFractionType) != 0)
        return std::nextafter(static_cast<double>(value), inwards * HUGE_VAL);
      return inwards > 0 ? std::floor(value) + 1 : std::ceil(value) - 1;
    };
    long double tightest = -HUGE_VALL;
    for (const Fact &fact : all(inclusive)) {
      const auto flag = fact.owner->find(exclusive); // draft 4's
      const bool isOpen = flag != fact.owner->end() && *flag == true;
      const long double value = numberOf(*fact.value);
      tightest = std::max(tightest, inwards * (isOpen ? past(value) : value));
    }
    for (const Fact &fact : all(exclusive))
      if (!fact.value->is_boolean())
        tightest = std::max(tightest, inwards * past(numberOf(*fact.value)));
    return inwards * tightest;
  };
  return {bound("minimum", "exclusiveMinimum", 1), bound("maximum", "exclusiveMaximum", -1)};
}

JsonTypes Demands::likelyTypes() const {
  JsonTypes spokenOf = 0;
  for (const Fact &fact : facts)
    spokenOf |= findKeyword(fact.keyword)->types;
  return types == kAnyType && spokenOf != 0 ? spokenOf : types;
}

void Schema::cannotEnforce(const Fact &fact, std::string_view why) const {
  if (isStrict_)
    throw Refusal{
        {.message = fmt::format("the keyword '{}' at {} cannot be enforced; {}", fact.keyword,
                                quote("#" + placeOf(fact.owner, root_).value_or("")),
                                why.empty() ? "leave it out" : why),
         .code = "unsupported_parameter"}};
}

const Json *Schema::resolve(const std::string &reference) {
  const auto [entry, isNew] = resolved_.try_emplace(reference);
  if (isNew && reference.starts_with('#')) {
    try {
      entry->second = &root_.at(Json::json_pointer(withoutPercents(reference.substr(1))));
    } catch (const Json::exception &) {
      return nullptr;
    }
  }
  return entry->second;
}

void Schema::add(const Fact &fact, Demands &demands, std::vector<const Json *> &pending) {
  const Json &value = *fact.value;
  if (fact.keyword == "type") {
    if (const JsonTypes types = typesNamed(value); types != 0)
      demands.types &= types;
    else
      cannotEnforce(fact, "expected null, boolean, integer, number, string, array or object");
  } else if (fact.keyword == "$ref") {
    if (const Json *target = resolve(value.get_ref<const std::string &>()))
      pending.push_back(target);
    else
      cannotEnforce(fact, R"(expected a place in this schema, such as "#/$defs/name")");
  } else if (fact.keyword == "allOf") {
    for (const Json &part : value)
      pending.push_back(&part);
  } else if (demands.facts.size() == kMaxFacts) {
    cannotEnforce(fact, fmt::format("one value may have only {} keywords", kMaxFacts));
  } else if (std::ranges::find(demands.facts, fact) == demands.facts.end()) {
    demands.facts.push_back(fact);
  }
}

Demands Schema::with(Demands demands, const Json &schema) {
  std::set<const Json *> seen;
  std::vector<const Json *> pending = {&schema};
  for (size_t next = 0; next < pending.size(); ++next) {
    checkTime();
    const Json &owner = *pending[next];
    if (owner == false)
      demands.types = 0;
    if (!isSchema(owner) && isStrict_)
      throw Refusal{fail("{} is {}; expected a schema, which is an object or a boolean",
                         quote("#" + placeOf(&owner, root_).value_or("")), describeJson(owner))};
    if (!owner.is_object() || !seen.insert(&owner).second)
      continue;
    for (const auto &[name, value] : owner.get_ref<const Json::object_t &>()) {
      checkTime();
      const Keyword *keyword = findKeyword(name);
      if (keyword == nullptr || (name == "uniqueItems" && value == false))
        continue;
      const Fact fact = {keyword->name, &value, &owner};
      if (name == "not" && (value == true || value == Json::object()))
        demands.types = 0;
      else if (keyword->isWellFormed == nullptr)
        cannotEnforce(fact);
      else if (!keyword->isWellFormed(value))
        cannotEnforce(fact, fmt::format("{} is no value for it", describeJson(value)));
      else
        add(fact, demands, pending);
    }
  }
  return demands;
}

std::optional<std::vector<Demands>> Schema::branches(const Demands &demands) {
  const auto choice = std::ranges::find_if(demands.facts, [](const Fact &fact) {
    return fact.keyword == "anyOf" || fact.keyword == "oneOf";
  });
  if (choice == demands.facts.end())
    return std::nullopt;
  Demands common = demands;
  std::erase(common.facts, *choice);
  // OpenAPI requires a discriminator's property, though pydantic gives it a default.
  if (const auto tag = choice->owner->find("discriminator"); tag != choice->owner->end() &&
                                                             tag->contains("propertyName") &&
                                                             tag->at("propertyName").is_string()) {
    const Json &names =
        tags_.try_emplace(&*tag, Json::array({tag->at("propertyName")})).first->second;
    common.facts.push_back({"required", &names, choice->owner});
  }
  std::vector<Demands> all;
  for (const Json &branch : *choice->value) {
    Demands next = with(common, branch);
    if (isStrict_ && choice->keyword == "oneOf")
      for (const Demands &earlier : all)
        if (!excludeEachOther(earlier, next, 0))
          cannotEnforce(*choice, "use anyOf, or give its branches different types or constants");
    all.push_back(std::move(next));
  }
  return all;
}

std::vector<Demands> Schema::leaves(const Demands &demands) {
  constexpr size_t kMaxBranches = 1024;
  std::vector<Demands> all = {demands};
  std::vector<Demands> found;
  for (size_t next = 0; next < all.size(); ++next) {
    if (all.size() > kMaxBranches)
      throw Refusal{fail("an argument has over {} alternatives; simplify it", kMaxBranches)};
    const std::optional<std::vector<Demands>> parts = branches(all[next]);
    if (!parts) {
      found.push_back(all[next]);
      continue;
    }
    for (const Demands &part : *parts)
      if (all.size() <= kMaxBranches && std::ranges::find(all, part) == all.end())
        all.push_back(part);
  }
  return found;
}

bool Schema::excludeEachOther(const Demands &a, const Demands &b, int depth) {
  checkTime();
  Demands both = a;
  both.types &= b.types;
  for (const Fact &fact : b.facts)
    both.facts.push_back(fact);
  // Only enum and const are judged here: nothing else about this is ever written.
  Demands constants = {both.types};
  std::ranges::copy_if(both.facts, std::back_inserter(constants.facts), [](const Fact &fact) {
    return fact.keyword == "enum" || fact.keyword == "const";
  });
  if (const auto values = listed(constants); both.types == 0 || (values && values->empty()))
    return true;
  if (both.types != kObjectType || depth == kMostDiscriminatorDepth)
    return false;
  return std::ranges::any_of(members(both), [&](const Member &member) {
    return member.required && excludeEachOther(member.value, {}, depth + 1);
  });
}

std::optional<std::vector<const Json *>> Schema::listed(const Demands &demands) const {
  std::optional<std::vector<const Json *>> values;
  for (const Fact &fact : demands.facts) {
    std::vector<const Json *> own;
    if (fact.keyword == "const")
      own = {fact.value};
    else if (fact.keyword == "enum")
      std::ranges::transform(*fact.value, std::back_inserter(own), [](auto &one) { return &one; });
    else
      continue;
    if (!values) {
      values = std::move(own);
      continue;
    }
    std::set<std::string> allowed;
    for (const Json *value : own) {
      checkTime();
      allowed.insert(canonical(*value));
    }
    std::erase_if(*values, [&](const Json *value) { return !allowed.contains(canonical(*value)); });
  }
  if (!values)
    return values;

  const NumberRange range = demands.range();
  const int64_t shortest = demands.least("minLength");
  const int64_t longest = demands.most("maxLength");
  JsonTypes kept = 0;
  std::erase_if(*values, [&](const Json *value) {
    checkTime();
    bool fits = (typeOf(*value) & demands.types) != 0;
    if (isNumber(*value)) {
      fits &= numberOf(*value) >= range.least && numberOf(*value) <= range.most;
    } else if (value->is_string()) {
      const int64_t length = std::ranges::count_if(value->get_ref<const std::string &>(),
                                                   [](char byte) { return (byte & 0xC0) != 0x80; });
      fits &= length >= shortest && length <= longest;
    }
    kept |= fits ? typeOf(*value) : 0;
    return !fits;
  });
  for (const Fact &fact : demands.facts)
    if ((findKeyword(fact.keyword)->types & kept & (kArrayType | kObjectType)) != 0 ||
        (fact.keyword == "pattern" && (kept & kStringType) != 0) ||
        (fact.keyword == "multipleOf" && (kept & kNumberType) != 0))
      cannotEnforce(fact, "leave it out beside enum and const");
  return values;
}

std::vector<Member> Schema::members(const Demands &object) {
  std::vector<Member> all;
  std::map<std::string_view, size_t> places;
  std::set<std::pair<const Json *, size_t>> named; // by which schema
  const auto placeFor = [&](const std::string &name) {
    checkTime();
    const auto [entry, isNew] = places.try_emplace(name, all.size());
    if (isNew)
      all.push_back({name});
    return entry->second;
  };
  for (const Fact &fact : object.all("properties"))
    for (const auto &[name, schema] : fact.value->get_ref<const Json::object_t &>()) {
      const size_t place = placeFor(name);
      all[place].value = with(std::move(all[place].value), schema);
      named.emplace(fact.owner, place);
    }
  for (const Fact &fact : object.all("required"))
    for (const Json &name : *fact.value) {
      const size_t place = placeFor(name.get_ref<const std::string &>());
      all[place].required = true;
    }
  for (const Fact &fact : object.all("additionalProperties"))
    if (!fact.owner->contains("patternProperties"))
      for (size_t place = 0; place < all.size(); ++place)
        if (!named.contains({fact.owner, place}))
          all[place].value = with(std::move(all[place].value), *fact.value);
  return all;
}

Demands Schema::item(const Demands &array, size_t index) {
  Demands demands;
  for (const Fact &fact : array.facts) {
    const bool isItems = fact.keyword == "items";
    if ((isItems || fact.keyword == "prefixItems") && fact.value->is_array()) {
      if (index < fact.value->size())
        demands = with(std::move(demands), (*fact.value)[index]);
    } else if (isItems || fact.keyword == "additionalItems") {
      const auto prefix = fact.owner->find(isItems ? "prefixItems" : "items");
      const bool hasPrefix = prefix != fact.owner->end() && prefix->is_array();
      if (hasPrefix ? index >= prefix->size() : isItems)
        demands = with(std::move(demands), *fact.value);
    }
  }
  return demands;
}

} // namespace attnrt::grammar
