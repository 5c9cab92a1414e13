#include "runtime/grammar/constraint.h"

#include "runtime/grammar/time_limit.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <mutex>
#include <optional>

namespace attnrt {

struct grammar::Compiler::Vocabulary {
  const Model model;
  std::once_flag once;
  std::optional<xgrammar::TokenizerInfo> tokens;
  std::optional<xgrammar::GrammarCompiler> compiler;
  /// Sorted: the special tokens, and the stop ids and others without text.
  std::vector<int32_t> hiddenIds;
};

class Constraint {
public:
  std::shared_ptr<const grammar::Compiler::Vocabulary> vocabulary;
  xgrammar::GrammarMatcher start;
  /// Sorted.
  std::vector<int32_t> hiddenIds;
};

namespace grammar {
namespace {

/// xgrammar keeps a third of this, for the masks of rules that grammars have in common.
constexpr int64_t kCacheBytes = int64_t{192} << 20;
/// An answer's grammar may take this much of the engine's time at once, and gains some with each
/// token. An ordinary one takes microseconds.
constexpr double kMostSeconds = 1;
constexpr double kSecondsAToken = 0.02;

class XgrammarMatcher final : public Matcher, TokenFilter {
public:
  XgrammarMatcher(std::shared_ptr<const Constraint> constraint, std::vector<int32_t> stopIds)
      : constraint_(std::move(constraint)), vocabulary_(*constraint_->vocabulary),
        matcher_(constraint_->start.Fork()), stopIds_(std::move(stopIds)) {}

  Result<int32_t> draw(Sampler &sampler, std::span<const float> logits,
                       const SamplingState &state) override {
    const TimeLimit limit(seconds_);
    try {
      if (!std::exchange(started_, true))
        findForced();
      const std::optional<int32_t> token = next_ < certain_ && admits(forced_[next_])
                                               ? forced_[next_]
                                               : sampler.drawAdmitted(logits, state, *this);
      if (!token)
        return Error{.message = "no token that may be drawn continues the grammar",
                     .code = "invalid_value"};
      if (!isStop(*token))
        moveOver(*token);
      seconds_ = std::min(limit.secondsLeft() + kSecondsAToken, kMostSeconds);
      return *token;
    } catch (const OutOfTime &) {
      return Error{.message = fmt::format("following the grammar took over {} s, and {} ms for "
                                          "each token; make it less ambiguous",
                                          kMostSeconds, kSecondsAToken * 1e3),
                   .code = "invalid_value"};
    }
  }

  bool isExhausted() const override { return isExhausted_; }

  Forced forced() const override {
    return {std::span(forced_).subspan(next_), certain_ > next_ ? certain_ - next_ : 0};
  }

private:
  bool isStop(int32_t token) const { return std::ranges::count(stopIds_, token) > 0; }

  bool admits(int32_t token) override {
    if (isStop(token) && matcher_.IsCompleted())
      return true;
    if (std::ranges::binary_search(constraint_->hiddenIds, token) || !matcher_.AcceptToken(token))
      return false;
    matcher_.Rollback();
    return true;
  }

  std::span<const uint32_t> mask() override {
    int64_t words = xgrammar::GetBitmaskSize(vocabulary_.tokens->GetVocabSize());
    mask_.resize(words);
    DLTensor tensor = {.data = mask_.data(),
                       .device = {kDLCPU, 0},
                       .ndim = 1,
                       .dtype = xgrammar::GetBitmaskDLType(),
                       .shape = &words};
    matcher_.FillNextTokenBitmask(&tensor);
    for (const int32_t id : constraint_->hiddenIds)
      mask_[id / 32] &= ~(1U << id % 32);
    for (const int32_t id : stopIds_)
      mask_[id / 32] |= static_cast<uint32_t>(matcher_.IsCompleted()) << id % 32;
    return mask_;
  }

  void moveOver(int32_t token) {
    if (!matcher_.AcceptToken(token))
      throw std::logic_error("xgrammar refused a token that it had allowed");
    if (next_ < certain_ && token == forced_[next_])
      ++next_;
    else
      findForced();
    isExhausted_ = matcher_.IsCompleted() && !canGoOn();
  }

  bool canGoOn() {
    for (int byte = 0; byte < 256; ++byte)
      if (matcher_.AcceptString(std::string(1, static_cast<char>(byte)))) {
        matcher_.Rollback();
        return true;
      }
    return false;
  }

  /// A model that is left to spell a text that it did not choose often does so letter by letter.
  /// The tokenizer's own spelling is shorter, is known ahead, and is what the model was trained on.
  void findForced() {
    std::string text = matcher_.FindJumpForwardString();
    text.resize(validUtf8Prefix(text));
    forced_ = spell(text);
    next_ = certain_ = 0;
    for (std::string_view rest = text; certain_ < forced_.size() && !beginsAToken(rest); ++certain_)
      rest.remove_prefix(bytesOf(forced_[certain_]).size());
  }

  const std::string &bytesOf(int32_t token) const {
    return vocabulary_.tokens->GetDecodedVocab()[token];
  }

  bool beginsAToken(std::string_view text) const {
    const auto &sorted = vocabulary_.tokens->GetSortedDecodedVocab();
    const auto found = std::ranges::lower_bound(
        sorted, text, {}, [](const auto &entry) { return std::string_view(entry.second); });
    return found != sorted.end() && found->second.starts_with(text);
  }

  /// As in the middle of a text, where no tokenizer adds a space. Empty if it has no such spelling.
  std::vector<int32_t> spell(const std::string &text) const {
    for (const char *before : {"", "\n"}) {
      const auto ids = text.empty() ? Error() : vocabulary_.model.encode(before + text, false);
      if (!ids)
        break;
      std::string_view rest = text;
      auto first = ids->end();
      while (!rest.empty() && first != ids->begin() &&
             first[-1] < vocabulary_.tokens->GetVocabSize() && rest.ends_with(bytesOf(first[-1])))
        rest.remove_suffix(bytesOf(*--first).size());
      if (rest.empty())
        return {first, ids->end()};
    }
    return {};
  }

  const std::shared_ptr<const Constraint> constraint_;
  const Compiler::Vocabulary &vocabulary_;
  xgrammar::GrammarMatcher matcher_;
  const std::vector<int32_t> stopIds_;
  std::vector<uint32_t> mask_;
  std::vector<int32_t> forced_;
  size_t certain_ = 0;
  size_t next_ = 0; // in forced_
  double seconds_ = kMostSeconds;
  bool started_ = false;
  bool isExhausted_ = false;
};

} // namespace

Compiler::Compiler(Model model) : vocabulary_(new Vocabulary{std::move(model)}) {}

void Compiler::prepare() const {
  Vocabulary &vocabulary = *vocabulary_;
  std::call_once(vocabulary.once, [&] {
    const Model &model = vocabulary.model;
    std::vector<std::string> bytes(model.info().vocabSize);
    vocabulary.hiddenIds.clear();
    for (int32_t id = 0; id < std::ssize(bytes); ++id) {
      const bool isStop = std::ranges::count(model.info().stopIds, id) > 0;
      if (!isStop)
        bytes[id] = model.tokenBytes(id, /*skipSpecialTokens=*/true);
      if (bytes[id].empty()) {
        vocabulary.hiddenIds.push_back(id);
        bytes[id] = isStop ? "" : model.tokenBytes(id);
      }
    }
    vocabulary.tokens.emplace(bytes, xgrammar::VocabType::RAW, std::nullopt,
                              std::vector<int32_t>());
    // Masks are made when they are first needed, and most never are.
    vocabulary.compiler.emplace(*vocabulary.tokens, /*max_threads=*/1, /*cache_enabled=*/true,
                                kCacheBytes, /*enable_dynamic_compilation=*/true);
  });
}

Result<std::shared_ptr<const Constraint>> Compiler::compile(const Sources &sources) const {
  using xgrammar::Grammar;
  prepare();
  std::vector<int32_t> hidden = vocabulary_->hiddenIds;
  std::erase_if(hidden, [&](int32_t id) { return std::ranges::count(sources.specialIds, id) > 0; });
  try {
    std::vector<Grammar> choices;
    choices.reserve(sources.choices.size());
    for (const std::vector<std::string> &choice : sources.choices) {
      std::vector<Grammar> parts;
      for (const std::string &source : choice)
        if (!source.empty() || &source == &choice.back())
          parts.push_back(Grammar::FromEBNF(source));
      choices.push_back(parts.size() == 1 ? parts[0] : Grammar::Concat(parts));
    }
    Grammar whole = choices.size() == 1 ? choices[0] : Grammar::Union(choices);
    if (!sources.prefix.empty())
      whole = Grammar::Concat({Grammar::FromEBNF(sources.prefix), whole});
    const xgrammar::GrammarMatcher start(vocabulary_->compiler->CompileGrammar(whole), std::nullopt,
                                         /*terminate_without_stop_token=*/true);
    return std::make_shared<const Constraint>(Constraint{vocabulary_, start, std::move(hidden)});
  } catch (const std::runtime_error &error) {
    return Error{error.what()};
  }
}

Result<std::unique_ptr<Matcher>> Matcher::create(std::shared_ptr<const Constraint> constraint,
                                                 const ModelInfo &model,
                                                 std::span<const int32_t> stopIds) {
  const ModelInfo &intended = constraint->vocabulary->model.info();
  if (intended.vocabSize != model.vocabSize)
    return fail("the request's grammar was compiled for {}, not for {}", intended.path, model.path);
  std::vector<int32_t> stops = model.stopIds;
  stops.insert(stops.end(), stopIds.begin(), stopIds.end());
  std::erase_if(stops, [&](int32_t id) { return id >= model.vocabSize; });
  return std::unique_ptr<Matcher>(
      std::make_unique<XgrammarMatcher>(std::move(constraint), std::move(stops)));
}

} // namespace grammar
} // namespace attnrt
