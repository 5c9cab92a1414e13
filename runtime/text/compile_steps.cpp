#include "runtime/text/compile_steps.h"

#include "runtime/text/pattern.h"
#include "runtime/text/pattern_syntax.h"
#include "runtime/text/unicode_ranges.h"

namespace attnrt::text {
namespace {

using Behavior = fb::SplitBehavior;

// The patterns that the library's pre-tokenizers have built in.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// Digits follows Unicode 17, which added these numbers.
constexpr std::string_view kDigit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";
constexpr std::string_view kWordOrSymbols = R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)";

std::string punctuationPattern() {
  std::string recent;
  for (const CodePointRange &range : kRecentPunctuation)
    recent += fmt::format(R"(\x{{{:X}}}-\x{{{:X}}})", uint32_t{range.first}, uint32_t{range.last});
  // U+166D and U+111C9 were punctuation then.
  return "(?![" + recent + R"(])[\p{P}$+<=>^`|~\x{166D}\x{111C9}])";
}

template <class Operation>
Status add(StepList &steps, Operation operation) {
  addStep(steps, std::move(operation));
  return {};
}

Status addSplit(StepList &steps, std::string_view pattern, Behavior behavior, bool invert = false) {
  return add(steps,
             fb::SplitT{.pattern = std::string(pattern), .behavior = behavior, .invert = invert});
}

/// Calls `visit` on each component, looking through those of type Sequence.
template <class Visit>
Status forEachComponent(const JsonField &component, std::string_view listKey, const Visit &visit) {
  if (!component.isObject())
    return refuse(component, "expected an object");
  if (!component["type"].is("Sequence"))
    return visit(component);
  const auto members = component[listKey].elements(kMaxSteps);
  for (const JsonField &member : members)
    ATTN_TRY(forEachComponent(member, listKey, visit));
  return {};
}

Status compileChain(const JsonField &chain, std::string_view listKey, StepList &steps,
                    Status (*compile)(const JsonField &, StepList &)) {
  if (!chain)
    return {};
  return forEachComponent(chain, listKey, [&](const JsonField &component) -> Status {
    ATTN_TRY(compile(component, steps));
    if (steps.size() > kMaxSteps)
      return refuse(chain, fmt::format("it has more than the limit of {} steps", kMaxSteps));
    return {};
  });
}

std::string readCharacter(const JsonField &field) {
  std::string text = field.text();
  if (text.empty() || firstCharacter(text).bytes != text.size())
    field.reject("expected one character");
  return text;
}

Result<std::string> readPattern(const JsonField &field) {
  if (field["String"]) {
    const std::string text = readShortText(field["String"]);
    return literalPattern(text);
  }
  std::string source = field["Regex"].text();
  if (const Result<Pattern> pattern = Pattern::compile(source); !pattern)
    return refuse(field["Regex"], pattern.error().message);
  return source;
}

Result<Behavior> readBehavior(const JsonField &field) {
  for (const Behavior behavior : fb::EnumValuesSplitBehavior())
    if (field.is(fb::EnumNameSplitBehavior(behavior)))
      return behavior;
  return unsupported(field, "Isolated, Removed, MergedWithPrevious, MergedWithNext or Contiguous");
}

/// Older files have only `add_prefix_space`.
Result<fb::PrependScheme> readPrependScheme(const JsonField &metaspace) {
  const bool prefixSpace = metaspace["add_prefix_space"].boolean(true);
  const JsonField scheme = metaspace["prepend_scheme"];
  if (scheme.is("never") || !prefixSpace)
    return fb::PrependScheme::Never;
  if (scheme.is("always") || !scheme)
    return fb::PrependScheme::Always;
  if (scheme.is("first"))
    return fb::PrependScheme::First;
  return unsupported(scheme, "always, first or never");
}

Status compileNormalizer(const JsonField &component, StepList &steps) {
  const JsonField type = component["type"];
  for (const fb::UnicodeForm form : fb::EnumValuesUnicodeForm())
    if (type.is(fb::EnumNameUnicodeForm(form)))
      return add(steps, fb::NormalizeT{.form = form});
  if (type.is("Lowercase"))
    return add(steps, fb::LowercaseT{});
  if (type.is("Prepend")) {
    const std::string prefix = readShortText(component["prepend"]);
    return add(steps, fb::PrependT{.prefix = prefix});
  }
  if (type.is("Replace")) {
    ATTN_ASSIGN(const std::string pattern, readPattern(component["pattern"]));
    const std::string content = readShortText(component["content"]);
    return add(steps, fb::ReplaceMatchesT{.pattern = pattern, .content = content});
  }
  if (type.is("Strip")) {
    const bool left = component["strip_left"].boolean(true);
    const bool right = component["strip_right"].boolean(true);
    return add(steps, fb::StripSpaceT{.left = left, .right = right});
  }
  return unsupported(type, "NFC, NFD, NFKC, NFKD, Lowercase, Prepend, Replace, Strip or Sequence");
}

Status compileByteLevel(const JsonField &component, StepList &steps) {
  const bool prefixSpace = component["add_prefix_space"].boolean(true);
  const bool useRegex = component["use_regex"].boolean(true);
  if (prefixSpace)
    ATTN_TRY(add(steps, fb::MarkSpacesT{.replacement = " ", .prepend = fb::PrependScheme::Always}));
  if (useRegex)
    ATTN_TRY(addSplit(steps, kByteLevelWords, Behavior::Isolated));
  return add(steps, fb::SpellBytesT{});
}

Status compileMetaspace(const JsonField &component, StepList &steps) {
  const std::string mark = readCharacter(component["replacement"]);
  ATTN_ASSIGN(const fb::PrependScheme scheme, readPrependScheme(component));
  const bool split = component["split"].boolean(true);
  ATTN_TRY(add(steps, fb::MarkSpacesT{.replacement = mark, .prepend = scheme}));
  return split ? addSplit(steps, literalPattern(mark), Behavior::MergedWithNext) : Status();
}

Status compilePreTokenizer(const JsonField &component, StepList &steps) {
  const JsonField type = component["type"];
  if (type.is("ByteLevel"))
    return compileByteLevel(component, steps);
  if (type.is("Metaspace"))
    return compileMetaspace(component, steps);
  if (type.is("Split")) {
    ATTN_ASSIGN(const std::string pattern, readPattern(component["pattern"]));
    ATTN_ASSIGN(const Behavior behavior, readBehavior(component["behavior"]));
    const bool invert = component["invert"].boolean(false);
    return addSplit(steps, pattern, behavior, invert);
  }
  if (type.is("Digits")) {
    const bool individual = component["individual_digits"].boolean(false);
    return addSplit(steps, kDigit, individual ? Behavior::Isolated : Behavior::Contiguous);
  }
  if (type.is("Punctuation")) {
    const JsonField field = component["behavior"];
    ATTN_ASSIGN(const Behavior behavior, field ? readBehavior(field) : Behavior::Isolated);
    return addSplit(steps, punctuationPattern(), behavior);
  }
  if (type.is("CharDelimiterSplit")) {
    const std::string delimiter = readCharacter(component["delimiter"]);
    return addSplit(steps, literalPattern(delimiter), Behavior::Removed);
  }
  if (type.is("Whitespace"))
    return addSplit(steps, kWordOrSymbols, Behavior::Removed, /*invert=*/true);
  if (type.is("WhitespaceSplit"))
    return addSplit(steps, R"(\s+)", Behavior::Removed);
  return unsupported(type, "ByteLevel, Metaspace, Split, Digits, Punctuation, CharDelimiterSplit, "
                           "Whitespace, WhitespaceSplit or Sequence");
}

Status compileReplaceDecoder(const JsonField &component, StepList &steps) {
  const JsonField pattern = component["pattern"];
  if (pattern["Regex"])
    return unsupported(pattern["Regex"], "a String pattern in a decoder");
  const std::string text = readShortText(pattern["String"]);
  if (text.empty())
    return unsupported(pattern["String"], "some text");
  const std::string content = component["content"].text();
  if (content.size() > text.size())
    return unsupported(component["content"], "no more bytes than the pattern has");
  return add(steps, fb::ReplaceTextT{.text = text, .content = content});
}

Status compileDecoder(const JsonField &component, StepList &steps) {
  const JsonField type = component["type"];
  if (type.is("ByteLevel"))
    return add(steps, fb::ReadByteAlphabetT{});
  if (type.is("ByteFallback"))
    return add(steps, fb::ReadByteTokensT{});
  if (type.is("Fuse"))
    return add(steps, fb::JoinT{});
  if (type.is("Replace"))
    return compileReplaceDecoder(component, steps);
  if (type.is("Metaspace")) {
    const std::string mark = readCharacter(component["replacement"]);
    ATTN_ASSIGN(const fb::PrependScheme scheme, readPrependScheme(component));
    return add(steps, fb::UnmarkSpacesT{.replacement = mark,
                                        .drop_in_first = scheme != fb::PrependScheme::Never});
  }
  if (type.is("Strip")) {
    const std::string character = readCharacter(component["content"]);
    const uint32_t start = component["start"].integer({0, kMaxStringBytes - 1});
    const uint32_t stop = component["stop"].integer({0, kMaxStringBytes - 1});
    return add(steps, fb::StripTextT{.character = character, .start = start, .stop = stop});
  }
  return unsupported(type, "ByteLevel, ByteFallback, Fuse, Metaspace, Replace, Strip or Sequence");
}

Status compileTemplate(const JsonField &component, fb::TokenizerT &tokenizer) {
  const auto pieces = component["single"].elements(kMaxSteps);
  int texts = 0;
  for (const JsonField &piece : pieces) {
    if (piece["Sequence"]) {
      if (!piece["Sequence"]["id"].is("A"))
        return refuse(piece["Sequence"]["id"], R"(expected "A")");
      ++texts;
      continue;
    }
    const std::string name = piece["SpecialToken"]["id"].text();
    const auto ids = component["special_tokens"].entry(name)["ids"].elements(kMaxSteps);
    for (const JsonField &field : ids) {
      const int32_t id = field.integer({0, kMaxIds - 1});
      (texts == 0 ? tokenizer.prefix_ids : tokenizer.suffix_ids).push_back(id);
    }
  }
  if (texts != 1)
    return refuse(component["single"],
                  fmt::format("expected the text once, found {} times", texts));
  return {};
}

/// `pair` is ["<s>", 0].
Status appendId(const JsonField &pair, std::vector<int32_t> &ids) {
  if (pair.elements().size() != 2)
    return refuse(pair, "expected a token and its id");
  const int32_t id = pair.element(1).integer({0, kMaxIds - 1});
  ids.push_back(id);
  return {};
}

Status compilePostProcessor(const JsonField &component, fb::TokenizerT &tokenizer) {
  const JsonField type = component["type"];
  if (type.is("ByteLevel")) // It changes only offsets.
    return {};
  if (!tokenizer.prefix_ids.empty() || !tokenizer.suffix_ids.empty())
    return unsupported(type, "only ByteLevel after a post-processor that adds tokens");
  if (type.is("TemplateProcessing"))
    return compileTemplate(component, tokenizer);
  if (type.is("BertProcessing") || type.is("RobertaProcessing")) {
    ATTN_TRY(appendId(component["cls"], tokenizer.prefix_ids));
    return appendId(component["sep"], tokenizer.suffix_ids);
  }
  return unsupported(
      type, "TemplateProcessing, ByteLevel, BertProcessing, RobertaProcessing or Sequence");
}

} // namespace

Status compileSteps(const JsonField &root, fb::TokenizerT &tokenizer) {
  ATTN_TRY(
      compileChain(root["normalizer"], "normalizers", tokenizer.normalizer, compileNormalizer));
  ATTN_TRY(compileChain(root["pre_tokenizer"], "pretokenizers", tokenizer.pre_tokenizer,
                        compilePreTokenizer));
  ATTN_TRY(compileChain(root["decoder"], "decoders", tokenizer.decoder, compileDecoder));
  if (!root["decoder"])
    ATTN_TRY(add(tokenizer.decoder, fb::JoinT{.with_spaces = true}));
  if (!root["post_processor"])
    return {};
  return forEachComponent(root["post_processor"], "processors", [&](const JsonField &component) {
    return compilePostProcessor(component, tokenizer);
  });
}

} // namespace attnrt::text
