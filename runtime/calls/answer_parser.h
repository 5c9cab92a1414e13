#pragma once

#include "attnrt/request.h"
#include "runtime/calls/bare_object.h"
#include "runtime/calls/call_format.h"
#include "runtime/support/json_types.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace attnrt {

/// How one request's answer is taken apart.
struct AnswerSyntax {
  /// The answer may start with reasoning.
  std::optional<ReasoningTags> reasoning;
  /// The prompt has opened it.
  bool startsInReasoning = false;
  /// The prompt has just closed it, and the model may still write the line ends that follow.
  bool startsAfterReasoning = false;
  /// Instead of all that, the answer is messages on channels. See channels.h.
  bool inChannels = false;

  /// A text that starts the calls.
  struct Trigger {
    std::string text;
    /// If the text has the first call's name in it, and all that comes before the arguments. With
    /// channels, the text is what a header has of it.
    std::string name;
  };
  /// Empty if no call is looked for.
  std::vector<Trigger> triggers;
  /// An answer is either calls or text.
  bool callsComeAlone = false;
  /// And it is calls.
  bool callIsRequired = false;
  CallFormat format;
  /// By tool and key, for tags that do not say whether a value is text. The empty key stands for
  /// all others.
  std::map<std::pair<std::string, std::string>, JsonTypes> argumentTypes;

  /// The special tokens that its texts spell. The parser is shown them.
  std::vector<int32_t> specialIds;
};

/// Takes a model's text apart as it comes. The parts are the same wherever the text is cut.
///
/// It counts on the request's grammar for the calls' form. From a text that strays, it gives valid
/// UTF-8 but no promise of JSON.
class AnswerParser {
public:
  /// In this order.
  struct Parts {
    std::string reasoning;
    std::string text;
    std::vector<CallDelta> calls;
  };

  /// The syntax must outlive the parser. A call's id is `idPrefix` and its index.
  AnswerParser(const AnswerSyntax &syntax, std::string idPrefix);

  /// Both give what has become certain. `text` is valid UTF-8.
  Parts push(std::string_view text);
  Parts finish();

  bool isReasoning() const { return state_ == State::Reasoning; }
  /// How many calls have all their arguments.
  size_t completeCalls() const { return completeCalls_; }

private:
  enum class State : uint8_t {
    Start,
    Reasoning,
    AfterReasoning,
    Text,
    PlainText,
    Header,
    Message,
    Name,
    JsonArguments,
    BareArguments,
    BeforeKey,
    Key,
    TextValue,
    JsonValue,
    EitherValue,
    AfterCall,
    Done
  };

  /// Each returns whether it got to another state.
  bool step();
  bool readStart();
  bool readReasoning();
  bool readText();
  bool readHeader();
  bool readMessage();
  bool readName();
  bool readJson();
  bool readBareArguments();
  bool readBeforeKey();
  bool readKey();
  bool readTextValue();
  bool readEitherValue();
  bool readAfterCall();

  /// Takes bytes from the front of what is pending.
  std::string_view take(size_t count);
  JsonTypes typesOfArgument(const std::string &key) const;
  bool enter(State state);
  /// Adds to the reasoning or the text, which may come in several paragraphs.
  void addToParagraph(std::string &part, bool &hasAny, std::string_view text);
  bool startCall(std::string name);
  bool endCall();
  bool endValue();
  void addArguments(std::string_view text);

  const AnswerSyntax &syntax_;
  const std::string idPrefix_;
  State state_;
  std::string buffer_;
  std::string_view pending_; // its end, during a push
  /// Fixed text that is due, and is dropped when it has come.
  std::string_view due_;
  Parts parts_;

  bool hasReasoned_ = false;
  bool hasSpoken_ = false;
  /// Nothing has been given of this reasoning or message so far.
  bool isBlank_ = true;
  size_t calls_ = 0;
  size_t completeCalls_ = 0;
  std::string name_;
  bool hasArgument_ = false;
  JsonTypes valueTypes_ = 0;
  std::optional<calls::BareObjectReader> bareObject_;
  // In JSON.
  int64_t depth_ = 0;
  bool inString_ = false;
  bool inEscape_ = false;
};

} // namespace attnrt
