#include "runtime/chat/prompter.h"

#include "runtime/chat/fit.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <charconv>

namespace attnrt::chat {
namespace {

/// A conversation's outline: the same messages, with a numbered mark in place of each text.
class Outline {
public:
  explicit Outline(const std::vector<Turn> &turns) {
    for (const Turn &turn : turns) {
      Json &message = messages_.emplace_back(Json::object());
      auto &members = message.get_ref<Json::object_t &>();
      members.reserve(turn.message.size());
      for (const auto &[key, value] : turn.message.get_ref<const Json::object_t &>())
        members.emplace_back(key, key == "content" ? markContent(turn) : value);
    }
  }

  const Json &messages() const { return messages_; }

  /// The first turn that a rendering of the outline lacks some of.
  const Turn *findDropped(std::string_view text) const {
    std::vector<bool> seen(owners_.size());
    for (size_t at = 0; (at = text.find(kMark, at)) != std::string_view::npos;) {
      size_t number = seen.size();
      at += kMark.size();
      std::from_chars(text.data() + at, text.data() + text.size(), number);
      if (number < seen.size())
        seen[number] = true;
    }
    const auto unseen = std::find(seen.begin(), seen.end(), false);
    return unseen == seen.end() ? nullptr : owners_[unseen - seen.begin()];
  }

private:
  static constexpr std::string_view kMark = "qzmark";

  Json markContent(const Turn &turn) {
    const Json &content = turn.content();
    // Templates leave out earlier reasoning on purpose, and some take the text beside a call for
    // it.
    if (turn.is("assistant") && (turn.hasCalls() || !content.is_string()))
      return content;
    if (!content.is_array())
      return markPiece(content, turn);
    Json parts = Json::array();
    for (const Json &part : content)
      parts.push_back(markPiece(part, turn));
    return parts;
  }

  /// All the strings of a piece get one mark, since a template may show any of them.
  Json markPiece(const Json &piece, const Turn &turn) {
    bool used = false;
    Json marked = replaceTexts(piece, fmt::format("{}{}z", kMark, owners_.size()), used);
    if (used)
      owners_.push_back(&turn);
    return marked;
  }

  static Json replaceTexts(const Json &value, const std::string &mark, bool &used) {
    if (value.is_string() && !value.get_ref<const std::string &>().empty()) {
      used = true;
      return mark;
    }
    if (!value.is_structured())
      return value;
    Json marked(value.type());
    for (auto member = value.begin(); member != value.end(); ++member)
      if (value.is_array())
        marked.push_back(replaceTexts(*member, mark, used));
      else
        marked.get_ref<Json::object_t &>().emplace_back(
            member.key(), member.key() == "type" ? *member : replaceTexts(*member, mark, used));
    return marked;
  }

  Json messages_ = Json::array();
  std::vector<const Turn *> owners_;
};

} // namespace

const Habits &Prompter::habits(bool withTools) const {
  Probed &probed = probed_[withTools ? 1 : 0];
  std::call_once(probed.once, [&] { probed.habits = probe(source_, tokens_, withTools); });
  return probed.habits;
}

/// Probes cannot try every role in every place.
Status Prompter::checkNothingIsDropped(const Dialogue &dialogue,
                                       const Conversation &conversation) const {
  const Outline outline(dialogue.turns);
  const Result<jinja::Rendering> rendering =
      source_.render({outline.messages(), dialogue.tools, dialogue.variables, tokens_,
                      conversation.addGenerationPrompt && !conversation.continueFinalMessage},
                     limits_);
  // Rendering the real texts will tell of any failure.
  const Turn *dropped = rendering ? outline.findDropped(rendering->text) : nullptr;
  if (dropped == nullptr)
    return {};
  const std::string role = describeJson(dropped->message["role"]);
  const bool usual = dropped->is("system") || dropped->is("user") || dropped->is("assistant") ||
                     dropped->is("tool");
  const std::string path =
      fmt::format("messages[{}].{}", dropped->place, usual ? "content" : "role");
  if (usual)
    return Error{fmt::format("'{}' would be left out by the chat template; give it as a string, or "
                             "at another place in the conversation",
                             path),
                 path, "unsupported_parameter"};
  return Error{fmt::format("'{}' is {}, which the chat template would leave out; expected system, "
                           "developer, user, assistant or tool",
                           path, role),
               path, "invalid_value"};
}

Result<jinja::Rendering> Prompter::render(Dialogue dialogue,
                                          const Conversation &conversation) const {
  const Habits &found = habits(!dialogue.tools.empty());
  ATTN_TRY(fit(dialogue, found));
  if (found.showsTurns)
    ATTN_TRY(checkNothingIsDropped(dialogue, conversation));
  Json messages = Json::array();
  for (Turn &turn : dialogue.turns)
    messages.push_back(std::move(turn.message));
  return source_.render({messages, dialogue.tools, dialogue.variables, tokens_,
                         conversation.addGenerationPrompt, conversation.continueFinalMessage},
                        limits_);
}

std::vector<int32_t> Prompter::findGuardedIds(const Tokenizer &tokenizer) const {
  std::vector<int32_t> ids = tokenizer.specialIds();
  const std::string between = findTextBetweenTurns(source_, tokens_, habits(false));
  if (const Result<std::vector<int32_t>> written =
          tokenizer.encode(between, /*addSpecialTokens=*/false))
    std::ranges::copy_if(*written, std::back_inserter(ids), [&](int32_t id) {
      // Some templates give each answer an empty reasoning, whose tags answers have as well.
      const std::string text = tokenizer.bytesOf(id, /*skipSpecialTokens=*/false);
      return tokenizer.isAdded(id) && text.find("think") == std::string::npos &&
             text.find_first_not_of(" \t\r\n") != std::string::npos;
    });
  std::ranges::sort(ids);
  return ids;
}

} // namespace attnrt::chat
