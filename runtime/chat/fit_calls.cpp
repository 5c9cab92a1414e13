#include "runtime/chat/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>

namespace attnrt::chat {
namespace {

/// Mistral's templates take ids of no other length.
constexpr size_t kIdBytes = 9;

std::string textAt(const Json &object, const char *key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

void fitTools(Dialogue &dialogue, const Habits &habits) {
  if (dialogue.tools.empty())
    return;
  if (!habits.showsTools) {
    // Told less, SmolLM2-1.7B answers a greeting, and a tool's result, with a call.
    const std::string text = fmt::format(
        "You have access to the following tools:\n<tools>{}</tools>\n\nTo use a tool, reply with "
        "{}\nMost messages need no tool. If the user greets you, or asks for something that no "
        "tool "
        "is made for, or a tool has already responded, reply in plain words. Once you have a "
        "tool's "
        "response, answer in plain words.",
        jinja::toPromptJson(dialogue.tools),
        habits.callFormat.value_or(CallFormat::taggedObjects()).example());
    if (!dialogue.turns.front().is("system"))
      dialogue.turns.insert(dialogue.turns.begin(), Turn{{{"role", "system"}}});
    return appendText(dialogue.turns.front(), text);
  }
  for (Json &tool : dialogue.tools) {
    if (!habits.takesFlatTools && !tool.contains("function") && tool.contains("name")) {
      tool.erase("type");
      tool = {{"type", "function"}, {"function", std::move(tool)}};
    }
    if (!habits.takesBareTools) {
      Json &function = tool.contains("function") ? tool["function"] : tool;
      function.emplace("description", "");
      if (!function["parameters"].is_object())
        function["parameters"] = {{"type", "object"}};
      function["parameters"].emplace("properties", Json::object());
    }
  }
}

void fitArguments(Json &arguments, const Habits &habits) {
  if (arguments.is_object() && habits.takesObjectArguments)
    return;
  if (!arguments.is_string())
    arguments = jinja::toPromptJson(arguments);
  if (habits.wantsTextArguments || !habits.takesObjectArguments)
    return;
  const auto &text = arguments.get_ref<const std::string &>();
  if (Result<Json> parsed = parseJson(text, "", {.keepLongIntegers = true});
      parsed && parsed->is_object())
    arguments = *std::move(parsed);
  else if (text.empty())
    arguments = Json::object();
  else if (!habits.survivesTextArguments)
    arguments = {{"arguments", std::move(arguments)}};
}

/// Gives each call an id and a type, and each result its call's id and name. A result without an id
/// answers the earliest open call.
void completeCalls(std::vector<Turn> &turns, const Habits &habits, bool renumber) {
  struct Call {
    std::string id;
    std::string name;
  };
  std::map<std::string, Call> byGivenId;
  std::deque<Call> open;
  size_t count = 0;
  const auto complete = [&](const std::string &given, const std::string &name) {
    return Call{!renumber && !given.empty() ? given
                : habits.namesToolsByIds    ? namingId(name, count++)
                                            : fmt::format("c{:0{}}", ++count, kIdBytes - 1),
                name};
  };
  for (Turn &turn : turns) {
    if (turn.hasCalls()) {
      open.clear();
      for (Json &call : turn.message["tool_calls"]) {
        const std::string given = textAt(call, "id");
        open.push_back(complete(given, textAt(call["function"], "name")));
        if (!given.empty())
          byGivenId[given] = open.back();
        call["id"] = open.back().id;
        call.emplace("type", "function");
      }
    } else if (turn.is("tool")) {
      const std::string given = textAt(turn.message, "tool_call_id");
      const auto known = byGivenId.find(given);
      const Call call = known != byGivenId.end() ? known->second
                        : !open.empty()          ? open.front()
                                                 : complete(given, "tool");
      if (!open.empty())
        open.pop_front();
      turn.message["tool_call_id"] = call.id;
      turn.message.emplace("name", call.name);
    }
  }
}

void fitIds(std::vector<Turn> &turns, const Habits &habits) {
  bool odd = false;
  bool nameless = false;
  bool parallel = false;
  for (const Turn &turn : turns) {
    odd |= turn.is("tool") && textAt(turn.message, "tool_call_id").size() != kIdBytes;
    if (turn.hasCalls()) {
      parallel |= turn.message["tool_calls"].size() > 1;
      for (const Json &call : turn.message["tool_calls"]) {
        const std::string id = textAt(call, "id");
        const std::string naming = namingId(textAt(call["function"], "name"), 0);
        odd |= id.size() != kIdBytes;
        nameless |= id.substr(0, id.rfind(':')) != naming.substr(0, naming.rfind(':'));
      }
    }
  }
  const bool renumber = habits.namesToolsByIds ? nameless : odd && !habits.takesAnyId;
  if (renumber || !habits.takesBareCalls || (parallel && !habits.takesParallelCalls))
    completeCalls(turns, habits, renumber);
}

/// Makes each call a turn of its own, with its result after it.
void separateCalls(std::vector<Turn> &turns) {
  std::vector<Turn> separated;
  for (size_t next = 0; next < turns.size();) {
    Turn &turn = turns[next++];
    if (!turn.hasCalls() || turn.message["tool_calls"].size() == 1) {
      separated.push_back(std::move(turn));
      continue;
    }
    std::multimap<std::string, Turn *> results;
    for (; next < turns.size() && turns[next].is("tool"); ++next)
      results.emplace(textAt(turns[next].message, "tool_call_id"), &turns[next]);
    Json calls = std::move(turn.message["tool_calls"]);
    for (Json &call : calls) {
      const auto [first, last] = results.equal_range(textAt(call, "id"));
      separated.push_back(
          {std::exchange(turn.message, {{"role", "assistant"}, {"content", ""}}), turn.place});
      separated.back().message["tool_calls"] = Json::array({std::move(call)});
      for (auto result = first; result != last; result = results.erase(result))
        separated.push_back(std::move(*result->second));
    }
    for (const auto &[id, result] : results)
      separated.push_back(std::move(*result));
  }
  turns = std::move(separated);
}

void writeCallsAsText(Turn &turn, const Habits &habits) {
  const CallFormat format = habits.showsCalls ? CallFormat::taggedObjects() : *habits.callFormat;
  std::string text;
  for (Json &call : turn.message["tool_calls"]) {
    Json &function = call["function"];
    fitArguments(function["arguments"], Habits());
    text += (text.empty() ? format.opening : format.between) + textAt(function, "name") +
            format.afterName + jinja::toPromptJson(function["arguments"]);
  }
  turn.message.erase("tool_calls");
  appendText(turn, text + format.closing);
}

void fitSilentCall(Json &message, const Habits &habits) {
  const auto &takes = habits.takesSilentCall;
  const auto content = message.find("content");
  if (content == message.end() ? takes.absent : content->is_null() ? takes.null : takes.empty)
    return;
  if (takes.empty || takes.null)
    message["content"] = takes.empty ? Json("") : Json();
  else
    message.erase("content");
}

/// Appends the turn, or two if its text must stand apart from its calls.
void fitCalling(Turn turn, const Habits &habits, std::vector<Turn> &out) {
  bool speaks = !textOf(turn.content()).empty();
  if (speaks && habits.showsCalls && !habits.takesTextBesideCalls && habits.takesTextBeforeCalls) {
    out.push_back({{{"role", "assistant"}, {"content", std::exchange(turn.message["content"], "")}},
                   turn.place});
    speaks = false;
  }
  if (!turn.is("assistant") || !habits.showsCalls || (speaks && !habits.takesTextBesideCalls)) {
    writeCallsAsText(turn, habits);
  } else {
    for (Json &call : turn.message["tool_calls"])
      fitArguments(call["function"]["arguments"], habits);
    if (!speaks)
      fitSilentCall(turn.message, habits);
  }
  out.push_back(std::move(turn));
}

void fitResult(Turn &turn, const Habits &habits, bool afterCall) {
  const Json &content = turn.content();
  if (!habits.showsResults || (!afterCall && !habits.takesResultAlone))
    turn.message = {{"role", "user"},
                    {"content", fmt::format("<tool_response>{}</tool_response>", textOf(content))}};
  else if (!content.is_string() && !hasOnlyTextParts(content) && !habits.takesDataAsResult)
    turn.message["content"] = textOf(content);
}

} // namespace

void fitCalls(Dialogue &dialogue, const Habits &habits) {
  fitTools(dialogue, habits);
  fitIds(dialogue.turns, habits);
  if (!habits.takesParallelCalls)
    separateCalls(dialogue.turns);
  std::vector<Turn> fitted;
  bool afterCall = false;
  for (Turn &turn : dialogue.turns) {
    if (turn.hasCalls()) {
      fitCalling(std::move(turn), habits, fitted);
      afterCall = fitted.back().hasCalls() || !habits.showsCalls;
      continue;
    }
    if (turn.is("tool"))
      fitResult(turn, habits, afterCall);
    else
      afterCall = false;
    fitted.push_back(std::move(turn));
  }
  dialogue.turns = std::move(fitted);
}

} // namespace attnrt::chat
