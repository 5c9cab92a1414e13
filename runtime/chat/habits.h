#pragma once

#include "runtime/calls/call_format.h"
#include "runtime/jinja/template.h"

#include <string>

namespace attnrt::chat {

/// What a template does with each kind of message. "Takes" means that it neither fails nor leaves
/// anything out. Where a default stands, nothing is changed for the template.
struct Habits {
  /// It shows each message of a plain exchange. One that does not has its own idea of a
  /// conversation, and is left to it.
  bool showsTurns = false;

  struct Content {
    bool takesText = true;
    bool takesParts = false;
  };
  Content system, user, assistant, tool;
  /// Unusual roles go by the user's.
  const Content &contentOf(std::string_view role) const;
  bool showsNames = true;
  /// It treats the role in a way of its own, and does not merely print its name.
  bool knowsDeveloper = false;

  /// Whether it takes an opening system message, by how the conversation ends.
  struct {
    bool alone = true, user = true, assistant = true, tool = true;
  } takesSystem;
  bool takesTwoSystems = true;
  bool takesLaterSystem = true;
  bool takesTwoUsers = true;
  bool takesTwoAssistants = true;
  bool takesAssistantFirst = true;
  bool takesUserAfterResult = true;
  /// For a turn that is added only to keep the order of roles.
  std::string filler;

  bool showsTools = true;
  /// Without `type` and `function` around the schema; without a description or parameters.
  bool takesFlatTools = true;
  bool takesBareTools = true;

  bool showsCalls = true;
  /// Whether it shows a call whose message has no text, by how that is said.
  struct {
    bool empty = true, null = true, absent = true;
  } takesSilentCall;
  bool takesTextBesideCalls = true;
  bool takesTextBeforeCalls = true;
  /// That text does not count as the answer, so that another may follow the results.
  bool takesTextBeforeAndAfterCalls = true;
  /// It shows the text beside a call after the results, as if that were the answer to them.
  bool putsTextAfterResults = false;
  bool takesParallelCalls = true;
  bool takesObjectArguments = true;
  /// It prints a string of JSON as it is, and has no better way to print an object.
  bool wantsTextArguments = false;
  bool survivesTextArguments = true;
  bool takesAnyId = true;
  /// It shows a call's id in the place of its tool's name, so ids must be `namingId`s.
  bool namesToolsByIds = false;
  /// Without ids, the call's type and the result's name.
  bool takesBareCalls = true;

  /// Where it looks for the reasoning that led to a call: under a key of the message, or in a part.
  enum class ReasoningPlace : uint8_t { Usual, ReasoningKey, ThinkingKey, ThinkingPart };
  ReasoningPlace reasoningPlace = ReasoningPlace::Usual;
  bool showsReasoning = false;
  bool takesReasoningBesideText = true;

  /// How its model is to call, in a conversation with tools. Nothing if that is not understood.
  std::optional<CallFormat> callFormat = CallFormat::taggedObjects();

  bool showsResults = true;
  bool takesResultAlone = true;
  bool takesDataAsResult = true;
};

/// As Kimi writes it, for a conversation's call of that number.
std::string namingId(std::string_view tool, size_t number);

/// Moves a message's `reasoning_content`, which is a string, to that place.
void moveReasoning(Json &message, Habits::ReasoningPlace place);

/// Finds them by rendering some forty small conversations.
Habits probe(const jinja::Template &source, jinja::NamedTokens tokens, bool withTools);

/// What a template writes from a user's text to the next user's, with the answer between them.
std::string findTextBetweenTurns(const jinja::Template &source, jinja::NamedTokens tokens,
                                 const Habits &habits);

} // namespace attnrt::chat
