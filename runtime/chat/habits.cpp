#include "runtime/chat/habits.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace attnrt::chat {
namespace {

/// A template that runs away does so on each probe.
constexpr jinja::Limits kLimits = {.steps = 200'000};
constexpr std::string_view kMark = "qzmark";
constexpr size_t kMarkBytes = kMark.size() + 4;

/// Writes and renders trial conversations. Each text in them is a mark that no template has.
class Prober {
public:
  Prober(const jinja::Template &source, jinja::NamedTokens tokens, Habits habits = {})
      : source_(source), tokens_(tokens), habits_(std::move(habits)) {}

  Habits run(bool withTools) {
    if (withTools)
      tools_ = Json::array({tool()});
    if (!probeContent())
      return {};
    probeCalls();
    probeResults();
    probeReasoning();
    probeOrder();
    if (withTools)
      probeTools();
    probeCallFormat(withTools);
    return habits_;
  }

  std::string findTextBetweenTurns() {
    const std::string text = render({say("user"), say("assistant"), say("user")});
    const size_t first = text.find(kMark);
    return first == std::string::npos ? "" : text.substr(first, text.rfind(kMark) - first);
  }

private:
  using Messages = std::vector<Json>;

  std::string mark() { return fmt::format("{}{:04}", kMark, marks_++); }
  Json part() { return {{"type", "text"}, {"text", mark()}}; }

  static Json with(Json object, const char *key, Json value) {
    object[key] = std::move(value);
    return object;
  }
  static Json without(Json object, const char *key) {
    object.erase(key);
    return object;
  }

  Json say(std::string_view role) {
    return {{"role", role},
            {"content", habits_.contentOf(role).takesText ? Json(mark()) : Json::array({part()})}};
  }

  Json tool() {
    const Json key = {{"type", "string"}, {"description", "What to find"}};
    const Json parameters = {
        {"type", "object"}, {"properties", {{"key", key}}}, {"required", Json::array({"key"})}};
    return {
        {"type", "function"},
        {"function", {{"name", "lookup"}, {"description", mark()}, {"parameters", parameters}}}};
  }

  /// In the form that the habits so far allow.
  Json call(std::string_view id = "call00001") {
    Json arguments = {{"key", mark()}};
    if (!habits_.takesObjectArguments)
      arguments = jinja::toPromptJson(arguments);
    return {{"id", id},
            {"type", "function"},
            {"function", {{"name", "lookup"}, {"arguments", arguments}}}};
  }
  Json calling(Messages calls) const {
    const Json message = {{"role", "assistant"}, {"content", ""}, {"tool_calls", std::move(calls)}};
    const auto &takes = habits_.takesSilentCall;
    return takes.empty  ? message
           : takes.null ? with(message, "content", nullptr)
                        : without(message, "content");
  }
  Json result(std::string_view id = "call00001") {
    return with(with(say("tool"), "tool_call_id", id), "name", "lookup");
  }
  /// What the assistant says before a result, and what follows a call.
  Json request() { return habits_.showsCalls ? calling({call()}) : say("assistant"); }
  Json reply(std::string_view id = "call00001") {
    return habits_.showsResults ? result(id) : say("user");
  }

  /// Empty if the template fails.
  std::string render(const Messages &messages) const {
    const bool answered = messages.back()["role"] == "assistant";
    Result<jinja::Rendering> rendering =
        source_.render({messages, tools_, Json(), tokens_, !answered}, kLimits);
    return rendering ? std::move(rendering->text) : "";
  }

  static bool hasMarksOf(std::string_view text, const Json &value) {
    const std::string given = toText(value);
    for (size_t at = given.find(kMark); at != std::string::npos; at = given.find(kMark, at + 1))
      if (text.find(given.substr(at, kMarkBytes)) == std::string::npos)
        return false;
    return true;
  }

  static size_t placeOf(std::string_view text, const Json &message) {
    const std::string content = toText(message["content"]);
    return text.find(content.substr(content.find(kMark), kMarkBytes));
  }

  bool takes(const Messages &messages) const { return hasMarksOf(render(messages), messages); }

  /// `before` leads up to `message`, and `after` goes on from it.
  Habits::Content probeContent(Messages before, const Json &message, const Messages &after = {}) {
    const auto tried = [&](const Json &content) {
      Messages messages = before;
      messages.push_back(with(message, "content", content));
      messages.insert(messages.end(), after.begin(), after.end());
      // A template that prints the list itself also prints this.
      const std::string text = render(messages);
      return hasMarksOf(text, content) && text.find("qzlisted") == std::string::npos;
    };
    const bool takesParts = tried(Json::array({with(part(), "qzlisted", true), part()}));
    return {.takesText = tried(mark()) || !takesParts, .takesParts = takesParts};
  }

  bool probeContent() {
    habits_.user = probeContent({}, say("user"));
    habits_.assistant = probeContent({say("user")}, say("assistant"), {say("user")});
    habits_.system = probeContent({}, say("system"), {say("user")});
    habits_.tool.takesText = habits_.user.takesText;
    habits_.showsNames = takes({with(say("user"), "name", mark())});

    habits_.knowsDeveloper = takes({say("developer"), say("user")}) &&
                             !takes({with(say("developer"), "role", "qzunknown"), say("user")});
    return habits_.showsTurns = takes({say("user"), say("assistant"), say("user")});
  }

  bool showsCall(const Json &message) {
    return hasMarksOf(render({say("user"), message, reply()}), message);
  }

  /// Looks for any way to make the template show a call.
  bool findCallForm() {
    for (const bool results : {true, false})
      for (const bool object : {true, false}) {
        habits_.showsResults = results;
        habits_.takesObjectArguments = object;
        const Json message = calling({call()});
        auto &takes = habits_.takesSilentCall;
        takes = {.empty = showsCall(with(message, "content", "")),
                 .null = showsCall(with(message, "content", nullptr)),
                 .absent = showsCall(without(message, "content"))};
        if (takes.empty || takes.null || takes.absent)
          return true;
      }
    return false;
  }

  void probeArguments() {
    const Json question = say("user");
    const Json answer = reply();
    const auto rendered = [&](const Json &arguments) {
      Json changed = call();
      changed["function"]["arguments"] = arguments;
      return render({question, calling({changed}), answer});
    };
    const Json object = {{"key", mark()}};
    const std::string text = jinja::toPromptJson(object);
    const std::string asText = rendered(text);
    const std::string asObject = rendered(object);
    const bool printsAsPython = asObject.find("{'key'") != std::string::npos;
    habits_.wantsTextArguments =
        asText.find(text) != std::string::npos &&
        (!habits_.takesObjectArguments || printsAsPython || asText == asObject);
    const Json word = mark();
    habits_.survivesTextArguments = hasMarksOf(rendered(word), word);
  }

  void probeNames() {
    Json named = call(mark());
    named["function"]["name"] = mark();
    const std::string text = render({say("user"), calling({named})});
    habits_.namesToolsByIds =
        hasMarksOf(text, named["id"]) && !hasMarksOf(text, named["function"]["name"]);
  }

  void probeCalls() {
    habits_.showsCalls = findCallForm();
    habits_.showsResults = hasMarksOfLast({say("user"), request(), result()});
    if (!habits_.showsCalls)
      return;
    probeArguments();
    probeNames();
    const Json spoken = with(calling({call()}), "content", say("assistant")["content"]);
    habits_.takesTextBesideCalls = takes({say("user"), spoken, reply()});
    habits_.takesTextBeforeCalls = takes({say("user"), say("assistant"), request(), reply()});
    habits_.takesTextBeforeAndAfterCalls =
        !habits_.takesTextBeforeCalls ||
        takes({say("user"), say("assistant"), request(), reply(), say("assistant"), say("user")});
    const Json answer = reply();
    const std::string text = render({say("user"), spoken, answer});
    habits_.putsTextAfterResults = habits_.takesTextBesideCalls && habits_.showsResults &&
                                   placeOf(text, spoken) > placeOf(text, answer);
    Messages parallel = {say("user"), calling({call(), call("call00002")}), reply()};
    if (habits_.showsResults)
      parallel.push_back(result("call00002"));
    habits_.takesParallelCalls = takes(parallel);
  }

  bool hasMarksOfLast(const Messages &messages) const {
    return hasMarksOf(render(messages), messages.back());
  }

  void probeResults() {
    if (habits_.showsResults) {
      habits_.tool = probeContent({say("user"), request()}, result());
      habits_.takesResultAlone =
          takes({say("user"), say("assistant"), result()}) && takes({say("user"), result()});
      habits_.takesDataAsResult =
          takes({say("user"), request(), with(result(), "content", {{"key", mark()}})});
      habits_.takesUserAfterResult = takes({say("user"), request(), result(), say("user")});
    }
    const auto requesting = [&](Json one) {
      return habits_.showsCalls ? calling({std::move(one)}) : say("assistant");
    };
    constexpr std::string_view kLongId = "call_0123456789abcdef";
    habits_.takesAnyId = takes({say("user"), requesting(call(kLongId)), reply(kLongId)});
    habits_.takesBareCalls = takes({say("user"), requesting(without(without(call(), "id"), "type")),
                                    without(without(reply(), "tool_call_id"), "name")});
  }

  void probeReasoning() {
    using enum Habits::ReasoningPlace;
    const auto shows = [&](Json message, Habits::ReasoningPlace place) {
      message["reasoning_content"] = mark();
      moveReasoning(message, place);
      return showsCall(message);
    };
    for (const Habits::ReasoningPlace place : {Usual, ReasoningKey, ThinkingKey, ThinkingPart})
      if (habits_.showsCalls && (place != ThinkingPart || habits_.assistant.takesParts) &&
          shows(request(), place)) {
        habits_.reasoningPlace = place;
        habits_.showsReasoning = true;
        habits_.takesReasoningBesideText =
            !habits_.takesTextBesideCalls ||
            shows(with(request(), "content", say("assistant")["content"]), place);
        return;
      }
  }

  void probeOrder() {
    const auto system = [&] { return say("system"); };
    const auto user = [&] { return say("user"); };
    const auto assistant = [&] { return say("assistant"); };
    habits_.takesSystem = {.alone = takes({system()}),
                           .user = takes({system(), user(), assistant(), user()}),
                           .assistant = takes({system(), user(), assistant()}),
                           .tool = takes({system(), user(), request(), reply()})};
    habits_.takesTwoSystems = takes({system(), system(), user()});
    habits_.takesLaterSystem =
        takes({system(), user(), assistant(), system(), user()}) && takes({user(), system()});
    habits_.takesTwoUsers = takes({user(), user()});
    habits_.takesTwoAssistants = takes({user(), assistant(), assistant(), user()});
    habits_.takesAssistantFirst = takes({assistant(), user()});
    if (!takes({with(user(), "content", ""), with(assistant(), "content", ""), user()}))
      habits_.filler = "...";
  }

  void probeTools() {
    const auto shows = [&](const Json &one) {
      tools_ = Json::array({one});
      return hasMarksOf(render({say("user")}), one);
    };
    habits_.showsTools = shows(tool());
    if (habits_.showsTools) // Some templates put them before the last user's message.
      habits_.takesSystem.alone &= hasMarksOf(render({say("system")}), tools_);
    habits_.takesFlatTools = shows(tool()["function"]);
    habits_.takesBareTools = shows(with(tool(), "function", {{"name", mark()}}));
  }

  void probeCallFormat(bool withTools) {
    // A template that knows of tools and not of calls asks for them in words, nearly always so.
    if (!habits_.showsCalls) {
      habits_.callFormat =
          withTools && habits_.showsTools ? CallFormat::taggedObjects() : CallFormat::taggedArray();
      return;
    }
    Json arguments = CallProbe::kArguments;
    if (habits_.takesObjectArguments && !habits_.wantsTextArguments)
      arguments = *parseJson(CallProbe::kArguments, "");
    Json one = call(CallProbe::kId);
    one["function"] = {{"name", CallProbe::kName}, {"arguments", arguments}};
    Json answer = say("assistant");
    (answer["content"].is_array() ? answer["content"][0]["text"] : answer["content"]) =
        CallProbe::kText;
    tools_ = withTools ? Json::array({tool()}) : Json();
    const Json question = say("user");
    Messages calls(habits_.takesParallelCalls ? 2 : 1, one);
    for (size_t number = 0; habits_.namesToolsByIds && number < calls.size(); ++number)
      calls[number]["id"] = namingId(CallProbe::kName, number);
    habits_.callFormat = readCallFormat(
        {render({question, answer}), render({question, calling(calls)}), calls.size()});
  }

  const jinja::Template &source_;
  jinja::NamedTokens tokens_;
  Habits habits_;
  Json tools_;
  int marks_ = 0;
};

} // namespace

const Habits::Content &Habits::contentOf(std::string_view role) const {
  if (role == "system" || role == "developer")
    return system;
  return role == "assistant" ? assistant : role == "tool" ? tool : user;
}

std::string namingId(std::string_view tool, size_t number) {
  return fmt::format("functions.{}:{}", tool, number);
}

void moveReasoning(Json &message, Habits::ReasoningPlace place) {
  using enum Habits::ReasoningPlace;
  if (place == Usual)
    return;
  Json reasoning = std::move(message["reasoning_content"]);
  message.erase("reasoning_content");
  if (place != ThinkingPart) {
    message.emplace(place == ReasoningKey ? "reasoning" : "thinking", std::move(reasoning));
    return;
  }
  Json parts = Json::array({{{"type", "thinking"}, {"thinking", std::move(reasoning)}}});
  Json &content = message["content"];
  if (content.is_array())
    parts.insert(parts.end(), content.begin(), content.end());
  else if (content.is_string() && !content.get_ref<const std::string &>().empty())
    parts.push_back({{"type", "text"}, {"text", std::move(content)}});
  content = std::move(parts);
}

Habits probe(const jinja::Template &source, jinja::NamedTokens tokens, bool withTools) {
  return Prober(source, tokens).run(withTools);
}

std::string findTextBetweenTurns(const jinja::Template &source, jinja::NamedTokens tokens,
                                 const Habits &habits) {
  return Prober(source, tokens, habits).findTextBetweenTurns();
}

} // namespace attnrt::chat
