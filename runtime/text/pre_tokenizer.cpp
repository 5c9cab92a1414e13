#include "runtime/text/pre_tokenizer.h"

#include "runtime/text/byte_alphabet.h"
#include "runtime/text/pattern.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace attnrt::text {
namespace {

using Step = std::function<Status(Word, const WordSink &)>;

/// Whether two neighbouring segments stay in one piece.
bool joins(fb::SplitBehavior behavior, bool leftIsDelimiter, bool rightIsDelimiter) {
  switch (behavior) {
  case fb::SplitBehavior::MergedWithPrevious:
    return !leftIsDelimiter && rightIsDelimiter;
  case fb::SplitBehavior::MergedWithNext:
    return leftIsDelimiter && !rightIsDelimiter;
  case fb::SplitBehavior::Contiguous:
    return leftIsDelimiter == rightIsDelimiter;
  default:
    return false;
  }
}

Status split(const fb::Split &step, const Pattern &pattern, Word word, const WordSink &sink) {
  const fb::SplitBehavior behavior = step.behavior();
  std::string_view open;
  std::optional<bool> afterDelimiter;
  const auto close = [&]() -> Status {
    if (open.empty())
      return {};
    const size_t offset = open.data() - word.text.data();
    return sink({std::exchange(open, {}), word.headBytes - std::min(word.headBytes, offset)});
  };
  const auto take = [&](std::string_view text, bool matched) -> Status {
    const bool delimiter = matched != step.invert();
    if (afterDelimiter && joins(behavior, *afterDelimiter, delimiter)) {
      open = {open.data(), open.size() + text.size()};
    } else {
      ATTN_TRY(close());
      if (!delimiter || behavior != fb::SplitBehavior::Removed)
        open = text;
    }
    afterDelimiter = delimiter;
    return {};
  };
  ATTN_TRY(pattern.forEachSegment(word.text, std::cref(take)));
  return close();
}

/// Passes on what `write` makes of a word's text.
template <class Write>
Status rewrite(Word word, const WordSink &sink, Write write) {
  const size_t headBytes =
      word.headBytes > 0 ? write(word.text.substr(0, word.headBytes)).size() : 0;
  return sink({write(word.text), headBytes});
}

Status spellBytes(Word word, const WordSink &sink) {
  return rewrite(word, sink, spellInByteAlphabet);
}

Result<Step> loadSplit(const fb::Split &step) {
  if (step.behavior() > fb::SplitBehavior::MAX)
    return damaged("an unknown split behaviour");
  Result<Pattern> pattern = Pattern::compile(view(step.pattern()));
  if (!pattern)
    return damaged(pattern.error().message);
  return Step([&step, pattern = *pattern](Word word, const WordSink &sink) {
    return split(step, pattern, word, sink);
  });
}

Result<Step> loadMarkSpaces(const fb::MarkSpaces &step) {
  ATTN_ASSIGN(const std::string_view mark, checkedString(step.replacement(), 1));
  const fb::PrependScheme scheme = step.prepend();
  if (scheme > fb::PrependScheme::MAX || firstCharacter(mark).bytes != mark.size())
    return damaged("an unknown way to mark spaces");
  return Step([mark, scheme](Word word, const WordSink &sink) {
    const bool wanted = scheme == fb::PrependScheme::Always ||
                        (scheme == fb::PrependScheme::First && word.headBytes > 0);
    return rewrite(word, sink, [&](std::string_view piece) {
      std::string text;
      text.reserve(piece.size() + mark.size() * (1 + std::ranges::count(piece, ' ')));
      if (wanted && !piece.starts_with(' ') && !piece.starts_with(mark))
        text += mark;
      for (const char &byte : piece)
        text += byte == ' ' ? mark : std::string_view(&byte, 1);
      return text;
    });
  });
}

Result<Step> loadStep(const fb::Step &step) {
  if (const auto *split = step.operation_as_Split())
    return loadSplit(*split);
  if (const auto *markSpaces = step.operation_as_MarkSpaces())
    return loadMarkSpaces(*markSpaces);
  if (step.operation_as_SpellBytes())
    return Step(spellBytes);
  return damaged("an unknown pre-tokenizer");
}

} // namespace

Result<PreTokenizer> PreTokenizer::load(const Steps *steps) {
  PreTokenizer preTokenizer;
  ATTN_ASSIGN(preTokenizer.steps_, loadSteps(steps, loadStep));
  return preTokenizer;
}

Status PreTokenizer::apply(Word passage, const WordSink &sink) const {
  const GrowthLimit limit(passage.text.size());
  WordSink chain = sink;
  for (size_t i = steps_.size(); i-- > 0;) {
    WordSink checked = [&limit, next = std::move(chain),
                        bytes = size_t{0}](Word word) mutable -> Status {
      ATTN_TRY(limit.check(bytes += word.text.size()));
      return next(word);
    };
    chain = [&step = steps_[i], next = std::move(checked)](Word word) { return step(word, next); };
  }
  return chain(passage);
}

} // namespace attnrt::text
