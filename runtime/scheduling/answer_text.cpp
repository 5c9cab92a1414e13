#include "runtime/scheduling/answer_text.h"

#include "runtime/support/utf8.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

namespace attnrt {

AnswerText::AnswerText(const Tokenizer *tokenizer, const Request &request,
                       std::span<const int32_t> prompt)
    : skipsSpecialTokens_(request.skipSpecialTokens), syntax_(request.syntax), stops_(request.stop),
      seesHidden_(stops_.size()), ready_{.text = request.echo} {
  if (tokenizer == nullptr)
    return;
  if (syntax_) {
    std::random_device random;
    parser_.emplace(*syntax_, fmt::format("call_{:08x}{:08x}", random(), random()));
  }
  decoder_.emplace(*tokenizer, request.startsMessage ? prompt.first(0) : prompt);
  for (size_t i = 0; i < stops_.size() && skipsSpecialTokens_; ++i) {
    const Result<std::vector<int32_t>> ids = tokenizer->encode(stops_[i], false);
    for (const int32_t id : ids ? std::span(*ids) : std::span<const int32_t>()) {
      if (!tokenizer->bytesOf(id, true).empty())
        continue;
      hiddenTokens_[id] = tokenizer->bytesOf(id, false);
      seesHidden_[i] = true;
    }
  }
}

bool AnswerText::push(int32_t token, bool mayStop) {
  if (!decoder_)
    return false;
  const bool isMarker = syntax_ && std::ranges::count(syntax_->specialIds, token) > 0;
  std::string text = decoder_->push(token, skipsSpecialTokens_ && !isMarker);
  const bool wasReasoning = parser_ && parser_->isReasoning();
  if (absorb(parser_ ? parser_->push(text) : AnswerParser::Parts{.text = std::move(text)}, mayStop))
    return true;
  ++tokens_;
  if (wasReasoning || (parser_ && parser_->isReasoning())) {
    reasoningTokens_ = tokens_;
    return false;
  }
  const auto hidden = hiddenTokens_.find(token);
  if (hidden == hiddenTokens_.end() || isMarker || hasCalls_)
    return false;
  hold(hidden->second, true);
  return absorb({}, mayStop);
}

bool AnswerText::finish() {
  if (!decoder_)
    return false;
  std::string rest = decoder_->finish();
  // Half a character of a marker must not look like another marker.
  while (hasCalls_ && rest.ends_with(kReplacementCharacter))
    rest.resize(rest.size() - kReplacementCharacter.size());
  const bool stopped = parser_
                           ? absorb(parser_->push(rest), true) || absorb(parser_->finish(), true)
                           : absorb({.text = std::move(rest)}, true);
  if (!stopped)
    release(held_.size());
  decoder_.reset();
  return stopped;
}

bool AnswerText::absorb(AnswerParser::Parts parts, bool mayStop) {
  ready_.reasoning += parts.reasoning;
  hold(parts.text, false);
  if (mayStop && findStop())
    return true;
  // No text follows a call, so no stop string can begin in what is held.
  if (!mayStop || !parts.calls.empty())
    release(held_.size());
  hasCalls_ |= !parts.calls.empty();
  std::ranges::move(parts.calls, std::back_inserter(ready_.calls));
  return false;
}

void AnswerText::describe(Completion &completion) const {
  completion.stopString = stopFound_;
  completion.reasoningTokens = reasoningTokens_;
  for (size_t index = 0; index < completion.calls.size(); ++index)
    completion.calls[index].complete = index < parser_->completeCalls();
}

void AnswerText::hold(std::string_view text, bool hidden) {
  held_ += text;
  isHidden_.resize(held_.size(), hidden);
}

AnswerText::Match AnswerText::matchAt(size_t start, size_t stop) const {
  std::string_view rest = stops_[stop];
  for (size_t i = start; i < held_.size() && !rest.empty(); ++i) {
    if (isHidden_[i] && !seesHidden_[stop]) {
      if (i == start)
        return Match::None;
    } else if (held_[i] == rest.front()) {
      rest.remove_prefix(1);
    } else {
      return Match::None;
    }
  }
  return rest.empty() ? Match::Whole : Match::Begun;
}

void AnswerText::release(size_t count) {
  for (size_t i = 0; i < count; ++i)
    if (!isHidden_[i])
      ready_.text += held_[i];
  held_.erase(0, count);
  isHidden_.erase(isHidden_.begin(), isHidden_.begin() + count);
}

bool AnswerText::findStop() {
  size_t safe = held_.size();
  for (size_t start = 0; start < held_.size(); ++start) {
    for (size_t stop = 0; stop < stops_.size(); ++stop) {
      const Match match = matchAt(start, stop);
      if (match == Match::Begun)
        safe = std::min(safe, start);
      if (match == Match::Whole) {
        release(start);
        stopFound_ = stops_[stop];
        decoder_.reset();
        return true;
      }
    }
  }
  release(safe);
  return false;
}

} // namespace attnrt
