#include "runtime/grammar/call_grammar.h"

#include "runtime/grammar/json_grammar.h"
#include "runtime/support/errors.h"

namespace attnrt::grammar {
namespace {

/// Between tags, a text of limited length lacks the character that its closing tag starts with.
/// That is too much to ask of a longer one, unless its tool is strict.
constexpr int64_t kMostLimitedText = 256;

Phrase lineEnds() { return repeated(literal("\n"), 0, 2); }

/// Writes one tool's arguments as tags.
class TaggedArguments {
public:
  TaggedArguments(Schema &schema, Rules &rules, const CallFormat::Tags &tags)
      : schema_(schema), rules_(rules), json_(schema, rules), tags_(tags) {}

  Phrase write(const std::string &tool, AnswerSyntax &syntax) {
    std::vector<Phrase> all;
    for (const Demands &object : schema_.leaves(schema_.top())) {
      if ((object.types & kObjectType) == 0)
        continue;
      const std::vector<Member> members = schema_.members(object);
      Listing listing;
      for (const auto &[key, value, required] : members)
        listing.entries.push_back(
            {argument(literal(key), value, syntax.argumentTypes[{tool, key}]), required});
      for (const Fact &fact : object.facts)
        if (fact.keyword == "enum" || fact.keyword == "const" || fact.keyword == "propertyNames" ||
            fact.keyword == "patternProperties")
          schema_.cannotEnforce(fact, "this model writes its arguments as tags");
      if (const auto others = json_.others(object, members, true); members.empty()) {
        JsonTypes types = 0;
        listing.other = argument({"[A-Za-z0-9_.\\-]+"}, others.value, types);
        listing.leastOthers = others.least;
        listing.mostOthers = others.most;
        syntax.argumentTypes[{tool, ""}] |= types;
      }
      all.push_back(writeListing(listing, literal(""), rules_));
    }
    return rules_.anyOf(std::move(all));
  }

private:
  Phrase argument(const Phrase &key, const Demands &value, JsonTypes &types) {
    std::vector<Phrase> texts;
    std::vector<Phrase> others;
    for (const Demands &leaf : schema_.leaves(value)) {
      JsonTypes own = leaf.likelyTypes();
      if (const auto values = schema_.listed(leaf)) {
        own = 0;
        for (const Json *one : *values) {
          own |= typeOf(*one);
          if (one->is_string() &&
              one->get<std::string>().find(tags_.endOfValue()) == std::string::npos)
            texts.push_back(literal(one->get<std::string>()));
        }
      } else if ((own & kStringType) != 0 && leaf.least("minLength") <= leaf.most("maxLength")) {
        texts.push_back(text(leaf));
      }
      types |= own;
      others.push_back(json_.value({static_cast<JsonTypes>(own & ~kStringType), leaf.facts}));
    }
    return rules_.anyOf(
        {literal(tags_.beforeKey) + key +
         rules_.anyOf({literal(tags_.beforeText) + rules_.anyOf(std::move(texts)),
                       literal(tags_.beforeJson) + rules_.anyOf(std::move(others))}) +
         literal(tags_.afterValue)});
  }

  Phrase text(Demands demands) {
    if (!schema_.isStrict() && demands.most("maxLength") > kMostLimitedText)
      std::erase_if(demands.facts,
                    [](const Fact &fact) { return fact.keyword.ends_with("Length"); });
    const std::optional<Phrase> limited =
        json_.text(demands, {.forbidden = static_cast<char32_t>(tags_.afterValue.front())});
    return limited ? *limited : rules_.textWithout({std::string(tags_.endOfValue())});
  }

  Schema &schema_;
  Rules &rules_;
  JsonGrammar json_;
  const CallFormat::Tags &tags_;
};

Phrase argumentsOf(const Tool &tool, AnswerSyntax &syntax, Rules &rules) {
  const auto write = [&](const Json &parameters) {
    Schema schema(parameters, tool.isStrict);
    return syntax.format.tags
               ? TaggedArguments(schema, rules, *syntax.format.tags).write(tool.name, syntax)
               : JsonGrammar(schema, rules).arguments(schema.top());
  };
  try {
    Phrase arguments = write(*tool.parameters);
    if (rules.matchesAnything(arguments))
      return arguments;
    if (tool.isStrict)
      throw Refusal{fail("no object satisfies it")};
    return write({{"additionalProperties", true}});
  } catch (Refusal &refusal) {
    refusal.error.parameter = tool.path;
    throw;
  }
}

} // namespace

std::string reasoningGrammar(const AnswerSyntax &syntax) {
  Rules rules;
  const auto &[opening, closing] = *syntax.reasoning;
  const Phrase rest = rules.textWithout({closing}) + literal(closing) + lineEnds();
  return rules.write(syntax.startsInReasoning
                         ? rest
                         : rules.anyOf({literal(""), lineEnds() + literal(opening) + rest}));
}

std::vector<AnswerSyntax::Trigger> triggersFor(const CallFormat &format,
                                               const std::vector<Tool> &tools) {
  if (!format.marker().empty())
    return {{std::string(format.marker())}};
  // Bare JSON is a call only once it has named a tool. Llama often writes a type first.
  std::vector<AnswerSyntax::Trigger> triggers;
  for (const Tool &tool : tools) {
    const std::string start = format.opening + tool.name + format.afterName;
    triggers.push_back({start, tool.name});
    if (start.starts_with(R"({"name")"))
      triggers.push_back({R"({"type": "function", )" + start.substr(1), tool.name});
  }
  return triggers;
}

std::string noCallGrammar(const std::vector<AnswerSyntax::Trigger> &triggers) {
  std::vector<std::string> texts;
  texts.reserve(triggers.size());
  for (const AnswerSyntax::Trigger &trigger : triggers)
    texts.push_back(trigger.text);
  Rules rules;
  return rules.write(rules.textWithout(texts));
}

std::string callGrammar(AnswerSyntax &syntax, const std::vector<Tool> &tools, bool allowsSeveral) {
  const CallFormat &format = syntax.format;
  Rules rules;
  std::map<std::string, Phrase> arguments;
  std::vector<Phrase> calls;
  for (const Tool &tool : tools) {
    arguments[tool.name] = argumentsOf(tool, syntax, rules);
    calls.push_back(literal(tool.name + format.afterName) + arguments[tool.name]);
  }
  const Phrase call = rules.anyOf(std::move(calls));
  const Phrase end = rules.anyOf({repeated(literal(format.between) + call, 0,
                                           allowsSeveral && !format.between.empty() ? kNoMost : 0) +
                                  literal(format.closing)});
  if (syntax.callsComeAlone)
    return rules.write(literal(format.opening) + call + end);

  std::vector<std::pair<std::string, Phrase>> dispatch;
  dispatch.reserve(syntax.triggers.size());
  for (const auto &[text, name] : syntax.triggers)
    dispatch.emplace_back(text, (name.empty() ? literal(format.opening.substr(text.size())) + call
                                              : arguments[name]) +
                                    end);
  return rules.write(rules.textUntil(dispatch));
}

} // namespace attnrt::grammar
