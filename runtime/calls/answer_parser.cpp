#include "runtime/calls/answer_parser.h"

#include "runtime/calls/channels.h"
#include "runtime/calls/scanning.h"
#include "runtime/support/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace attnrt {

using namespace calls;

namespace {

/// Room for a tool's name, and to spare.
constexpr size_t kMaxHeaderBytes = 512;

/// Whether a text that begins so is a header, or may yet turn out to be one.
bool mayBeHeader(std::string_view text) {
  return std::ranges::any_of(
      std::array<std::string_view, 3>{channels::kStart, channels::kChannel, " to="},
      [&](std::string_view start) { return text.starts_with(start) || start.starts_with(text); });
}

} // namespace

std::string calls::insideOfString(std::string_view text) {
  const std::string quoted = toText(Json(text));
  return quoted.substr(1, quoted.size() - 2);
}

AnswerParser::AnswerParser(const AnswerSyntax &syntax, std::string idPrefix)
    : syntax_(syntax), idPrefix_(std::move(idPrefix)),
      state_(syntax.inChannels             ? State::Header
             : syntax.startsInReasoning    ? State::Reasoning
             : syntax.startsAfterReasoning ? State::AfterReasoning
             : syntax.reasoning            ? State::Start
                                           : State::Text) {}

AnswerParser::Parts AnswerParser::push(std::string_view text) {
  pending_ = buffer_ += text;
  while (step()) {
  }
  buffer_.erase(0, buffer_.size() - pending_.size());
  return std::exchange(parts_, {});
}

AnswerParser::Parts AnswerParser::finish() {
  // Where a call is required, what is held can only be the start of a marker.
  if (state_ == State::Reasoning)
    addToParagraph(parts_.reasoning, hasReasoned_,
                   std::string_view(buffer_).substr(0, lengthWithoutLastSpaces(buffer_)));
  else if (!syntax_.callIsRequired &&
           (state_ == State::Start || state_ == State::Text || state_ == State::Message))
    addToParagraph(parts_.text, hasSpoken_, buffer_);
  state_ = State::Done;
  return std::exchange(parts_, {});
}

std::string_view AnswerParser::take(size_t count) { return calls::take(pending_, count); }

void AnswerParser::addToParagraph(std::string &part, bool &hasAny, std::string_view text) {
  if (text.empty())
    return;
  if (std::exchange(isBlank_, false) && std::exchange(hasAny, true))
    part += "\n\n";
  part += text;
}

bool AnswerParser::enter(State state) {
  state_ = state;
  return true;
}

bool AnswerParser::step() {
  if (pending_.size() < due_.size() && due_.starts_with(pending_))
    return false;
  if (pending_.starts_with(due_))
    take(due_.size());
  due_ = {};
  if (pending_.empty())
    return false;

  switch (state_) {
  case State::Start:
    return readStart();
  case State::Reasoning:
    return readReasoning();
  case State::AfterReasoning:
    take(leading(pending_, "\n"));
    return !pending_.empty() && enter(State::Text);
  case State::Text:
    return readText();
  case State::PlainText:
    parts_.text += take(kNowhere);
    break;
  case State::Header:
    return readHeader();
  case State::Message:
    return readMessage();
  case State::Name:
    return readName();
  case State::JsonArguments:
  case State::JsonValue:
    return readJson();
  case State::BareArguments:
    return readBareArguments();
  case State::BeforeKey:
    return readBeforeKey();
  case State::Key:
    return readKey();
  case State::TextValue:
    return readTextValue();
  case State::EitherValue:
    return readEitherValue();
  case State::AfterCall:
    return readAfterCall();
  case State::Done:
    take(kNowhere);
    break;
  }
  return false;
}

bool AnswerParser::readStart() {
  const std::string &opening = syntax_.reasoning->opening;
  const size_t spaces = leading(pending_, kSpaces);
  if (!pending_.substr(spaces).starts_with(opening))
    return !opening.starts_with(pending_.substr(spaces)) && enter(State::Text);
  take(spaces + opening.size());
  return enter(State::Reasoning);
}

bool AnswerParser::readReasoning() {
  const std::string_view closing =
      syntax_.inChannels ? channels::kEnd : std::string_view(syntax_.reasoning->closing);
  if (isBlank_)
    take(leading(pending_, kSpaces));
  const auto [before, found] = lookFor(pending_, closing);
  const std::string_view certain = take(lengthWithoutLastSpaces(pending_.substr(0, before)));
  addToParagraph(parts_.reasoning, hasReasoned_, certain);
  if (!found)
    return false;
  take(before - certain.size() + closing.size());
  return enter(syntax_.inChannels ? State::Header : State::AfterReasoning);
}

bool AnswerParser::readHeader() {
  isBlank_ = true;
  const size_t end = pending_.substr(0, kMaxHeaderBytes).find(channels::kMessage);
  if (!mayBeHeader(pending_) || (end == kNowhere && pending_.size() >= kMaxHeaderBytes))
    return enter(State::Message);
  if (end == kNowhere)
    return false;
  const std::string_view header = take(end + channels::kMessage.size());
  // A tool's name may have spaces, so it is the longest that fits.
  const AnswerSyntax::Trigger *tool = nullptr;
  for (const AnswerSyntax::Trigger &trigger : syntax_.triggers)
    if ((header.find(trigger.text + ' ') != kNowhere ||
         header.find(trigger.text + '<') != kNowhere) &&
        (tool == nullptr || trigger.name.size() > tool->name.size()))
      tool = &trigger;
  if (tool != nullptr)
    return startCall(tool->name);
  return enter(header.find(channels::kReasoningChannel) != kNowhere ? State::Reasoning
                                                                    : State::Message);
}

bool AnswerParser::readMessage() {
  const auto [before, found] = lookFor(pending_, channels::kEnd);
  const std::string_view text = take(before);
  if (!syntax_.callIsRequired)
    addToParagraph(parts_.text, hasSpoken_, text);
  if (!found)
    return false;
  take(channels::kEnd.size());
  return enter(State::Header);
}

bool AnswerParser::readText() {
  const AnswerSyntax::Trigger *found = nullptr;
  size_t end = pending_.size(); // of what is not a trigger, nor may become one
  for (const AnswerSyntax::Trigger &trigger : syntax_.triggers)
    if (const Sighting sighting = lookFor(pending_, trigger.text); sighting.before < end) {
      end = sighting.before;
      found = sighting.found ? &trigger : nullptr;
    }
  const size_t certain = lengthWithoutLastSpaces(pending_.substr(0, end));
  if (syntax_.triggers.empty() || (syntax_.callsComeAlone && certain > 0))
    return enter(syntax_.callIsRequired ? State::Done : State::PlainText);
  parts_.text += take(certain);
  if (found == nullptr)
    return false;
  take(end - certain + found->text.size());
  if (!found->name.empty())
    return startCall(found->name);
  due_ = std::string_view(syntax_.format.opening).substr(found->text.size());
  return enter(State::Name);
}

bool AnswerParser::readName() {
  const std::string &after = syntax_.format.afterName;
  const size_t end = after.empty() ? pending_.find_first_of("{<") : pending_.find(after);
  if (end == kNowhere)
    return false;
  const std::string_view name = take(end);
  take(after.size());
  return startCall(std::string(syntax_.format.isNumbered ? name.substr(0, name.rfind(':')) : name));
}

bool AnswerParser::startCall(std::string name) {
  name_ = name;
  parts_.calls.push_back({calls_, idPrefix_ + std::to_string(calls_), std::move(name)});
  ++calls_;
  hasArgument_ = false;
  depth_ = 0;
  if (!syntax_.format.quote.empty()) {
    bareObject_.emplace(syntax_.format.quote);
    return enter(State::BareArguments);
  }
  if (!syntax_.format.tags)
    return enter(State::JsonArguments);
  addArguments("{");
  return enter(State::BeforeKey);
}

void AnswerParser::addArguments(std::string_view text) {
  if (text.empty())
    return;
  if (parts_.calls.empty())
    parts_.calls.push_back({calls_ - 1});
  parts_.calls.back().arguments += text;
}

bool AnswerParser::endCall() {
  ++completeCalls_;
  return enter(State::AfterCall);
}

bool AnswerParser::readJson() {
  const bool isValue = state_ == State::JsonValue;
  for (size_t at = 0; at < pending_.size(); ++at) {
    const char byte = pending_[at];
    if (inString_) {
      inString_ = inEscape_ || byte != '"';
      inEscape_ = !inEscape_ && byte == '\\';
    } else if (isValue && byte == syntax_.format.tags->afterValue.front()) {
      addArguments(take(at));
      return endValue();
    } else if (byte == '"') {
      inString_ = true;
    } else if (byte == '{') {
      ++depth_;
    } else if (byte == '}' && --depth_ <= 0 && !isValue) {
      addArguments(take(at + 1));
      return endCall();
    }
  }
  addArguments(take(kNowhere));
  return false;
}

bool AnswerParser::readBareArguments() {
  addArguments(bareObject_->read(pending_));
  return bareObject_->isDone() && endCall();
}

bool AnswerParser::readBeforeKey() {
  const std::string &beforeKey = syntax_.format.tags->beforeKey;
  if (pending_.starts_with(beforeKey)) {
    take(beforeKey.size());
    return enter(State::Key);
  }
  if (beforeKey.starts_with(pending_))
    return false;
  addArguments("}");
  return endCall();
}

JsonTypes AnswerParser::typesOfArgument(const std::string &key) const {
  for (const std::string &known : {key, std::string()})
    if (const auto found = syntax_.argumentTypes.find({name_, known});
        found != syntax_.argumentTypes.end())
      return found->second;
  return kAnyType;
}

bool AnswerParser::readKey() {
  const CallFormat::Tags &tags = *syntax_.format.tags;
  const size_t text = pending_.find(tags.beforeText);
  const size_t json = pending_.find(tags.beforeJson);
  if (text == kNowhere && json == kNowhere)
    return false;
  const std::string key(take(std::min(text, json)));
  take((text <= json ? tags.beforeText : tags.beforeJson).size());
  addArguments((std::exchange(hasArgument_, true) ? ", " : "") + toText(key) + ": ");

  valueTypes_ = text < json   ? kStringType
                : json < text ? kAnyType & ~kStringType
                              : typesOfArgument(key);
  if (valueTypes_ == kStringType) {
    addArguments("\"");
    return enter(State::TextValue);
  }
  return enter((valueTypes_ & kStringType) != 0 ? State::EitherValue : State::JsonValue);
}

bool AnswerParser::readTextValue() {
  const auto [before, found] = lookFor(pending_, syntax_.format.tags->endOfValue());
  addArguments(insideOfString(take(before)));
  if (!found)
    return false;
  addArguments("\"");
  return endValue();
}

bool AnswerParser::readEitherValue() {
  const size_t end = pending_.find(syntax_.format.tags->endOfValue());
  if (end == kNowhere)
    return false;
  const std::string_view text = take(end);
  const Result<Json> value = parseJson(text, "", {.keepLongIntegers = true});
  const bool isJson = value && (typeOf(*value) & valueTypes_ & ~kStringType) != 0;
  addArguments(toText(isJson ? *value : Json(text)));
  return endValue();
}

bool AnswerParser::endValue() {
  due_ = syntax_.format.tags->afterValue;
  return enter(State::BeforeKey);
}

bool AnswerParser::readAfterCall() {
  const std::string &between = syntax_.format.between;
  if (between.empty() || !pending_.starts_with(between))
    return !between.starts_with(pending_) && enter(State::Done);
  take(between.size());
  return enter(State::Name);
}

} // namespace attnrt
