#include "runtime/scheduling/answer_text.h"

#include <algorithm>

namespace attnrt {

AnswerText::AnswerText(const Tokenizer *tokenizer, const Request &request,
                       std::span<const int32_t> prompt)
    : skipsSpecialTokens_(request.skipSpecialTokens), stops_(request.stop),
      seesHidden_(stops_.size()), ready_(request.echo) {
  if (tokenizer == nullptr)
    return;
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
  hold(decoder_->push(token, skipsSpecialTokens_), false);
  if (const auto hidden = hiddenTokens_.find(token); hidden != hiddenTokens_.end())
    hold(hidden->second, true);
  if (!mayStop)
    release(held_.size());
  return findStop();
}

bool AnswerText::finish() {
  if (!decoder_)
    return false;
  hold(decoder_->finish(), false);
  const bool stopped = findStop();
  if (!stopped)
    release(held_.size());
  decoder_.reset();
  return stopped;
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
      ready_ += held_[i];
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
        decoder_.reset();
        return true;
      }
    }
  }
  release(safe);
  return false;
}

} // namespace attnrt
