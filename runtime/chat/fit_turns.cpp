#include "runtime/chat/fit.h"

#include "runtime/support/errors.h"

#include <algorithm>
#include <map>
#include <set>

namespace attnrt::chat {
namespace {

const std::string &roleOf(const Turn &turn) {
  return turn.message["role"].get_ref<const std::string &>();
}
bool isSystem(const Turn &turn) { return turn.is("system") || turn.is("developer"); }

/// Parts of other types are for the templates that take parts; a tool may give any data.
Status checkParts(const Turn &turn, const Habits &habits) {
  const Json &content = turn.content();
  const bool usual = isSystem(turn) || turn.is("user") || turn.is("assistant");
  if (!usual || !content.is_array() || !habits.showsTurns ||
      habits.contentOf(roleOf(turn)).takesParts)
    return {};
  for (size_t i = 0; i < content.size(); ++i)
    if (!isTextPart(content[i])) {
      const std::string path = fmt::format("messages[{}].content[{}].type", turn.place, i);
      return Error{fmt::format("'{}' is {}; this chat template takes only text", path,
                               describeJson(content[i]["type"])),
                   path, "unsupported_parameter"};
    }
  return {};
}

/// A name serves to tell apart the speakers of one role, so it is written out where there are
/// several.
void writeNames(std::vector<Turn> &turns) {
  std::map<std::string, std::set<std::string>> speakers;
  for (const Turn &turn : turns)
    if (!turn.is("tool") && turn.message.contains("name"))
      speakers[roleOf(turn)].insert(turn.message["name"].get<std::string>());
  for (Turn &turn : turns)
    if (turn.message.contains("name") && speakers[roleOf(turn)].size() > 1)
      if (const std::string text = textOf(turn.content()); !text.empty())
        turn.message["content"] = turn.message["name"].get<std::string>() + ": " + text;
}

/// Moves a turn's text and calls into the one before it, which has no calls.
void merge(Turn &earlier, Turn &later) {
  appendText(earlier, textOf(later.content()));
  if (later.hasCalls())
    earlier.message["tool_calls"] = std::move(later.message["tool_calls"]);
}

/// A system message that cannot stand where it is becomes the user's, and joins the user's next.
void placeSystemMessages(std::vector<Turn> &turns, const Habits &habits) {
  const Turn &last = turns.back();
  const auto &takes = habits.takesSystem;
  const bool opens = std::ranges::all_of(turns, isSystem) ? takes.alone
                     : last.is("assistant")               ? takes.assistant
                     : last.is("tool")                    ? takes.tool
                                                          : takes.user;
  std::vector<Turn> placed;
  bool opening = true;
  bool afterMoved = false;
  for (Turn &turn : turns) {
    opening &= isSystem(turn);
    const bool moved = isSystem(turn) && !(opening ? opens : habits.takesLaterSystem);
    if (moved)
      turn.message["role"] = "user";
    const bool joins = opening && opens ? !placed.empty() && !habits.takesTwoSystems
                                        : afterMoved && turn.is("user");
    if (joins)
      merge(placed.back(), turn);
    else
      placed.push_back(std::move(turn));
    afterMoved = moved;
  }
  turns = std::move(placed);
}

bool mustJoin(const Turn &earlier, const Turn &later, const Habits &habits) {
  if (earlier.is("user") && later.is("user"))
    return !habits.takesTwoUsers;
  if (!earlier.is("assistant") || !later.is("assistant") || earlier.hasCalls())
    return false;
  return later.hasCalls() ? !habits.takesTextBeforeCalls && habits.takesTextBesideCalls
                          : !habits.takesTwoAssistants;
}

void alternate(std::vector<Turn> &turns, const Habits &habits) {
  // Before this one, a call and its results are followed by more.
  const auto lastSpoken = std::ranges::find_if(turns.rbegin(), turns.rend(), [](const Turn &turn) {
    return !turn.is("tool") && !turn.hasCalls();
  });
  std::vector<Turn> ordered;
  bool opening = true;
  for (Turn &turn : turns) {
    const auto addFiller = [&](const char *role) {
      ordered.push_back({{{"role", role}, {"content", habits.filler}}, turn.place});
    };
    if (opening && turn.is("assistant") && !habits.takesAssistantFirst)
      addFiller("user");
    if (!ordered.empty() && ordered.back().is("tool") && turn.is("user") &&
        !habits.takesUserAfterResult)
      addFiller("assistant");
    if (!ordered.empty() && ordered.back().is("assistant") && !ordered.back().hasCalls() &&
        turn.hasCalls() && !habits.takesTextBeforeAndAfterCalls &&
        &turn - turns.data() < turns.rend() - lastSpoken)
      addFiller("user");
    opening &= isSystem(turn);
    if (!ordered.empty() && mustJoin(ordered.back(), turn, habits))
      merge(ordered.back(), turn);
    else
      ordered.push_back(std::move(turn));
  }
  turns = std::move(ordered);
}

void fitContent(Turn &turn, const Habits &habits) {
  const Habits::Content &form = habits.contentOf(roleOf(turn));
  const bool absent = !turn.message.contains("content");
  if (turn.content().is_null() ? !turn.hasCalls() && (!absent || turn.is("assistant"))
                               : hasOnlyTextParts(turn.content()) && !form.takesParts)
    turn.message["content"] = textOf(turn.content());
  if (turn.content().is_string() && !form.takesText) {
    Json &content = turn.message["content"];
    content = Json::array({{{"type", "text"}, {"text", std::move(content)}}});
  }
}

/// Such a template would end the turn after the last results, and leave the model none to answer
/// in.
void putTextIntoReasoning(std::vector<Turn> &turns) {
  for (auto turn = turns.rbegin(); turn != turns.rend() && (turn->is("tool") || turn->hasCalls());
       ++turn)
    if (const std::string text = textOf(turn->content()); turn->hasCalls() && !text.empty()) {
      std::string reasoning = textOf(turn->message["reasoning_content"]);
      reasoning += reasoning.empty() ? "" : "\n\n";
      turn->message["reasoning_content"] = reasoning + text;
      turn->message["content"] = "";
    }
}

/// A model that reasons between its calls does worse if it is not shown that again.
void fitReasoning(Turn &turn, const Habits &habits) {
  const auto reasoning = turn.message.find("reasoning_content");
  if (!turn.hasCalls() || reasoning == turn.message.end() || !reasoning->is_string() ||
      textOf(*reasoning).empty() || habits.reasoningPlace == Habits::ReasoningPlace::Usual)
    return;
  if (const std::string text = textOf(turn.content());
      !text.empty() && !habits.takesReasoningBesideText)
    turn.message["content"] = reasoning->get<std::string>() + "\n\n" + text;
  else
    moveReasoning(turn.message, habits.reasoningPlace);
}

} // namespace

std::string textOf(const Json &content) {
  if (content.is_string())
    return content.get<std::string>();
  if (!hasOnlyTextParts(content))
    return content.is_null() ? "" : jinja::toPromptJson(content);
  std::string text;
  for (const Json &part : content)
    text.append(&part == &content.front() ? "" : "\n")
        .append(part["text"].get_ref<const std::string &>());
  return text;
}

void appendText(Turn &turn, std::string_view text) {
  Json &content = turn.message["content"];
  if (!content.is_string())
    content = textOf(content);
  auto &whole = content.get_ref<std::string &>();
  whole.append(whole.empty() || text.empty() ? "" : "\n\n").append(text);
}

Status fit(Dialogue &dialogue, const Habits &habits) {
  for (Turn &turn : dialogue.turns) {
    if (turn.is("developer") && !habits.knowsDeveloper)
      turn.message["role"] = "system";
    ATTN_TRY(checkParts(turn, habits));
  }
  if (!habits.showsNames)
    writeNames(dialogue.turns);
  fitCalls(dialogue, habits);
  placeSystemMessages(dialogue.turns, habits);
  alternate(dialogue.turns, habits);
  if (habits.putsTextAfterResults && habits.showsReasoning && dialogue.turns.back().is("tool"))
    putTextIntoReasoning(dialogue.turns);
  for (Turn &turn : dialogue.turns) {
    fitContent(turn, habits);
    fitReasoning(turn, habits);
  }
  return {};
}

} // namespace attnrt::chat
