#include "runtime/calls/answer_parser.h"

#include "runtime/support/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

namespace attnrt {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr size_t kNowhere = std::string_view::npos;

size_t leading(std::string_view text, std::string_view characters) {
  return std::min(text.find_first_not_of(characters), text.size());
}

size_t lengthWithoutLastSpaces(std::string_view text) { return text.find_last_not_of(kSpaces) + 1; }

std::string insideOfString(std::string_view text) {
  const std::string quoted = toText(Json(text));
  return quoted.substr(1, quoted.size() - 2);
}

} // namespace

AnswerParser::AnswerParser(const AnswerSyntax &syntax, std::string idPrefix)
    : syntax_(syntax), idPrefix_(std::move(idPrefix)),
      state_(syntax.startsInReasoning ? State::Reasoning
             : syntax.reasoning       ? State::Start
                                      : State::Text) {}

AnswerParser::Parts AnswerParser::push(std::string_view text) {
  pending_ = buffer_ += text;
  while (step()) {
  }
  buffer_.erase(0, buffer_.size() - pending_.size());
  return std::exchange(parts_, {});
}

AnswerParser::Parts AnswerParser::finish() {
  if (state_ == State::Reasoning)
    parts_.reasoning = buffer_.substr(0, lengthWithoutLastSpaces(buffer_));
  else if (state_ == State::Start || state_ == State::Text)
    parts_.text = buffer_;
  state_ = State::Done;
  return std::exchange(parts_, {});
}

std::string_view AnswerParser::take(size_t count) {
  const std::string_view taken = pending_.substr(0, count);
  pending_.remove_prefix(taken.size());
  return taken;
}

size_t AnswerParser::lengthBefore(std::string_view marker) const {
  size_t length = pending_.size() - std::min(pending_.size(), marker.size());
  while (!marker.starts_with(pending_.substr(length)))
    ++length;
  return length;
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
  case State::Name:
    return readName();
  case State::JsonArguments:
  case State::JsonValue:
    return readJson();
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
  const std::string &closing = syntax_.reasoning->closing;
  if (!hasReasoned_)
    take(leading(pending_, kSpaces));
  const size_t end = pending_.find(closing);
  const std::string_view certain = take(
      lengthWithoutLastSpaces(pending_.substr(0, end == kNowhere ? lengthBefore(closing) : end)));
  parts_.reasoning += certain;
  hasReasoned_ |= !certain.empty();
  if (end == kNowhere)
    return false;
  take(end - certain.size() + closing.size());
  return enter(State::AfterReasoning);
}

bool AnswerParser::readText() {
  const AnswerSyntax::Trigger *found = nullptr;
  size_t end = pending_.size(); // of what is not a trigger, nor may become one
  for (const AnswerSyntax::Trigger &trigger : syntax_.triggers) {
    const size_t at = pending_.find(trigger.text);
    if (const size_t start = at == kNowhere ? lengthBefore(trigger.text) : at; start < end) {
      end = start;
      found = at == kNowhere ? nullptr : &trigger;
    }
  }
  const size_t certain = lengthWithoutLastSpaces(pending_.substr(0, end));
  if (syntax_.triggers.empty() || (syntax_.callsComeAlone && certain > 0))
    return enter(State::PlainText);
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
  const size_t end = pending_.find(syntax_.format.afterName);
  if (end == kNowhere)
    return false;
  std::string name(take(end));
  take(syntax_.format.afterName.size());
  return startCall(std::move(name));
}

bool AnswerParser::startCall(std::string name) {
  name_ = name;
  parts_.calls.push_back({calls_, idPrefix_ + std::to_string(calls_), std::move(name)});
  ++calls_;
  hasArgument_ = false;
  depth_ = 0;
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
  const std::string_view marker = syntax_.format.tags->endOfValue();
  const size_t end = pending_.find(marker);
  addArguments(insideOfString(take(end == kNowhere ? lengthBefore(marker) : end)));
  if (end == kNowhere)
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
