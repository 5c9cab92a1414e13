#include "runtime/text/normalizer.h"

#include "runtime/text/pattern.h"
#include "runtime/text/unicode.h"

namespace attnrt::text {
namespace {

using Step = std::function<Status(Passage &, const GrowthLimit &)>;

/// The offsets at which trust changes, in order.
std::vector<size_t *> edgesOf(Passage &passage) {
  std::vector<size_t *> edges;
  for (ByteRange &range : passage.trusted)
    edges.insert(edges.end(), {&range.begin, &range.end});
  return edges;
}

/// What is trusted is converted apart from what is not.
template <class Convert>
Status convertPieces(Passage &passage, Convert convert) {
  const std::string_view text = passage.text;
  std::string converted;
  size_t done = 0;
  for (size_t *edge : edgesOf(passage)) {
    converted += convert(text.substr(done, *edge - done));
    done = std::exchange(*edge, converted.size());
  }
  passage.headBytes = convert(passage.head()).size();
  passage.text = converted + convert(text.substr(done));
  return {};
}

Result<Step> loadNormalize(const fb::Normalize &step) {
  using enum fb::UnicodeForm;
  if (step.form() > MAX)
    return damaged("an unknown Unicode form");
  const NormalForm form = {.composed = step.form() == NFC || step.form() == NFKC,
                           .compatible = step.form() == NFKC || step.form() == NFKD};
  return Step([form](Passage &passage, const GrowthLimit &) {
    return convertPieces(passage, [&](std::string_view text) { return normalize(text, form); });
  });
}

Status applyLowercase(Passage &passage, const GrowthLimit &) {
  return convertPieces(passage, lowercase);
}

Result<Step> loadPrepend(const fb::Prepend &step) {
  ATTN_ASSIGN(const std::string_view prefix, checkedString(step.prefix()));
  return Step([prefix, &step](Passage &passage, const GrowthLimit &) {
    if (step.at_start_only() && passage.headBytes == 0)
      return Status();
    if (!passage.text.empty())
      passage.text.insert(0, prefix);
    if (passage.headBytes > 0)
      passage.headBytes += prefix.size();
    for (size_t *edge : edgesOf(passage))
      *edge += *edge > 0 ? prefix.size() : 0;
    return Status();
  });
}

Result<Step> loadReplace(const fb::ReplaceMatches &step) {
  ATTN_ASSIGN(const std::string_view content, checkedString(step.content()));
  Result<Pattern> pattern = Pattern::compile(view(step.pattern()));
  if (!pattern)
    return damaged(pattern.error().message);
  return Step([content, pattern = *pattern](Passage &passage, const GrowthLimit &limit) -> Status {
    Passage replaced;
    const auto take = [&](std::string_view text, bool matched) {
      const size_t head = passage.headBytesOf(text);
      // A replacement takes the place of its match's last character.
      if (head > 0 && (!matched || head >= text.size()))
        replaced.headBytes =
            replaced.text.size() + (matched ? content.size() : std::min(head, text.size()));
      const size_t begin = text.data() - passage.text.data();
      const ByteRange source = {begin, begin + text.size()};
      const ByteRange whole = {0, content.size()};
      if (!matched)
        copyRanges(passage.trusted, source, replaced.text.size(), replaced.trusted);
      else if (covers(passage.trusted, source))
        copyRanges({&whole, 1}, whole, replaced.text.size(), replaced.trusted);
      replaced.text += matched ? content : text;
      return limit.check(replaced.text.size());
    };
    ATTN_TRY(pattern.forEachSegment(passage.text, take));
    passage = std::move(replaced);
    return {};
  });
}

Step loadStrip(const fb::StripSpace &step) {
  return [&step](Passage &passage, const GrowthLimit &) {
    const std::string_view rest = step.left() ? trimLeft(passage.text) : passage.text;
    const std::string_view kept = step.right() ? trimRight(rest) : rest;
    const size_t begin = rest.data() - passage.text.data();
    Passage stripped = {std::string(kept), passage.headBytesOf(rest)};
    copyRanges(passage.trusted, {begin, begin + kept.size()}, 0, stripped.trusted);
    passage = std::move(stripped);
    return Status();
  };
}

Result<Step> loadStep(const fb::Step &step) {
  if (const auto *normalize = step.operation_as_Normalize())
    return loadNormalize(*normalize);
  if (step.operation_as_Lowercase())
    return Step(applyLowercase);
  if (const auto *prepend = step.operation_as_Prepend())
    return loadPrepend(*prepend);
  if (const auto *replace = step.operation_as_ReplaceMatches())
    return loadReplace(*replace);
  if (const auto *strip = step.operation_as_StripSpace())
    return loadStrip(*strip);
  return damaged("an unknown normaliser");
}

} // namespace

Result<Normalizer> Normalizer::load(const Steps *steps) {
  Normalizer normalizer;
  ATTN_ASSIGN(normalizer.steps_, loadSteps(steps, loadStep));
  return normalizer;
}

Status Normalizer::apply(Passage &passage) const {
  const GrowthLimit limit(passage.text.size());
  for (const Step &step : steps_) {
    ATTN_TRY(step(passage, limit));
    ATTN_TRY(limit.check(passage.text.size()));
    // Composition may have left the head's end inside a character.
    while (passage.headBytes < passage.text.size() &&
           (passage.text[passage.headBytes] & 0xC0) == 0x80)
      ++passage.headBytes;
  }
  return {};
}

} // namespace attnrt::text
