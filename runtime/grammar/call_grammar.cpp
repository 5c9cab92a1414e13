#include "runtime/grammar/call_grammar.h"

#include "runtime/calls/channels.h"
#include "runtime/grammar/json_grammar.h"
#include "runtime/support/errors.h"

namespace attnrt::grammar {
namespace {

constexpr int64_t kMostDigitsOfCall = 6;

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
        texts.push_back(json_.plainText(leaf, tags_.endOfValue()));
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
               : JsonGrammar(schema, rules, syntax.format.quote).arguments(schema.top());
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

Phrase optional(const Phrase &phrase, Rules &rules) { return rules.anyOf({literal(""), phrase}); }

Phrase channel(std::string_view name) {
  return literal(std::string(channels::kChannel).append(name));
}

Phrase messageText(Rules &rules) {
  return rules.textWithout({std::begin(channels::kMarkers), std::end(channels::kMarkers)});
}

/// A whole message that another follows.
Phrase earlierMessage(std::string_view name, Rules &rules) {
  return channel(name) + literal(channels::kMessage) + messageText(rules) +
         literal(fmt::format("{}{}assistant", channels::kEnd, channels::kStart));
}

/// The end of a header, which may say that JSON follows.
Phrase beforeJson(Rules &rules) {
  const std::string constrained = fmt::format("{}json", channels::kConstrain);
  return rules.anyText({"", " json", constrained, " " + constrained}) + literal(channels::kMessage);
}

Phrase finalMessage(Rules &rules) {
  return channel("final") + literal(channels::kMessage) + messageText(rules);
}

Phrase callOnChannel(AnswerSyntax &syntax, const std::vector<Tool> &tools, Rules &rules) {
  std::vector<Phrase> calls;
  for (const Tool &tool : tools) {
    const Phrase recipient = literal(std::string(channels::kRecipient) + tool.name);
    calls.push_back(
        rules.anyOf({recipient + channel("commentary"), channel("commentary") + recipient}) +
        beforeJson(rules) + argumentsOf(tool, syntax, rules));
  }
  Phrase call = rules.anyOf(std::move(calls));
  if (syntax.callsComeAlone)
    return call;
  return optional(earlierMessage("commentary", rules), rules) +
         rules.anyOf({std::move(call), finalMessage(rules)});
}

} // namespace

std::string beforeTextGrammar(const AnswerSyntax &syntax) {
  Rules rules;
  return syntax.inChannels ? rules.write(channel("final") + beforeJson(rules)) : "";
}

std::string reasoningGrammar(const AnswerSyntax &syntax) {
  Rules rules;
  if (syntax.inChannels)
    return rules.write(optional(earlierMessage("analysis", rules), rules));
  if (syntax.startsAfterReasoning)
    return rules.write(lineEnds());
  if (!syntax.reasoning)
    return "";
  const auto &[opening, closing] = *syntax.reasoning;
  const Phrase rest = rules.textWithout({closing}) + literal(closing) + lineEnds();
  return rules.write(
      syntax.startsInReasoning ? rest : optional(lineEnds() + literal(opening) + rest, rules));
}

std::vector<AnswerSyntax::Trigger> triggersFor(const AnswerStyle &style,
                                               const std::vector<Tool> &tools) {
  const CallFormat &format = *style.calls;
  std::vector<AnswerSyntax::Trigger> triggers;
  std::string opening = format.opening;
  if (!format.marker().empty() && !style.inChannels) {
    triggers.push_back({std::string(format.marker())});
    if (!format.mayStartBare)
      return triggers;
    opening.erase(0, opening.find('{'));
  }
  for (const Tool &tool : tools) {
    if (style.inChannels) {
      triggers.push_back({opening + tool.name, tool.name});
      continue;
    }
    // Bare JSON is a call only once it has named a tool. Llama often writes a type first.
    const std::string start = opening + tool.name + format.afterName;
    triggers.push_back({start, tool.name});
    if (start.starts_with(R"({"name")"))
      triggers.push_back({R"({"type": "function", )" + start.substr(1), tool.name});
  }
  return triggers;
}

std::string noCallGrammar(const AnswerSyntax &syntax,
                          const std::vector<AnswerSyntax::Trigger> &triggers) {
  Rules rules;
  if (syntax.inChannels)
    return rules.write(finalMessage(rules));
  std::vector<std::string> texts;
  texts.reserve(triggers.size());
  for (const AnswerSyntax::Trigger &trigger : triggers)
    texts.push_back(trigger.text);
  return rules.write(rules.textWithout(texts));
}

std::string callGrammar(AnswerSyntax &syntax, const std::vector<Tool> &tools, bool allowsSeveral) {
  const CallFormat &format = syntax.format;
  Rules rules;
  if (syntax.inChannels)
    return rules.write(callOnChannel(syntax, tools, rules));
  std::map<std::string, Phrase> arguments;
  const Phrase number = literal(":") + repeated({"[0-9]"}, 1, kMostDigitsOfCall);
  std::vector<Phrase> calls;
  for (const Tool &tool : tools) {
    arguments[tool.name] = argumentsOf(tool, syntax, rules);
    calls.push_back((format.isNumbered ? literal(tool.name) + number + literal(format.afterName)
                                       : literal(tool.name + format.afterName)) +
                    arguments[tool.name]);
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
