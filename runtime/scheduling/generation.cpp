#include "runtime/scheduling/generation.h"

#include "runtime/request/check.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/stopwatch.h"

#include <algorithm>
#include <set>
#include <utility>

namespace attnrt {
namespace {

std::span<const int32_t> alwaysBanned(const Request &request, const LoadedModel &model) {
  return request.ignoreEos ? model.unusedAndStopIds : model.unusedIds;
}

/// Sorted. Empty if the request has no least length.
std::vector<int32_t> bannedAtFirst(const Request &request, const LoadedModel &model) {
  if (request.minTokens == 0)
    return {};
  std::set ids(model.unusedAndStopIds.begin(), model.unusedAndStopIds.end());
  ids.insert(request.stopIds.begin(), request.stopIds.end());
  return {ids.begin(), ids.lower_bound(model.drawableLimit)};
}

} // namespace

Result<std::unique_ptr<Generation>> Generation::create(Request request, const LoadedModel &model,
                                                       const GenerationRules &rules) {
  ATTN_TRY(checkEmbedding(request, model.info));
  ATTN_TRY(checkPrompt(request.prompt, model.info, rules.context - rules.fillerTokens));
  ATTN_TRY(checkSettings(request, model.info));
  const size_t banned =
      std::max(alwaysBanned(request, model).size(), bannedAtFirst(request, model).size());
  if (request.maxTokens > 0 && std::cmp_greater_equal(banned, model.drawableLimit))
    return fail("{} has no token that may be drawn: each is a stop id or unknown to its tokenizer",
                model.info.path);
  const int64_t length = rules.fillerTokens + std::ssize(request.prompt);
  if (request.maxTokens == kNoTokenLimit)
    request.maxTokens = greater(rules.longestSequence - length, 0) + 1;
  request.maxTokens = lesser(request.maxTokens, rules.context - length);
  std::unique_ptr<Generation> generation(new Generation(std::move(request), model, rules));
  if (const Request &given = generation->request_; given.constraint) {
    ATTN_ASSIGN(generation->matcher_,
                grammar::Matcher::create(given.constraint, model.info, given.stopIds));
  }
  return generation;
}

Generation::Generation(Request request, const LoadedModel &model, const GenerationRules &rules)
    : request_(std::move(request)), model_(model), decodesAsItPrefills_(rules.decodesAsItPrefills),
      fillerTokens_(rules.fillerTokens), promptLength_(std::ssize(request_.prompt)),
      tokens_(std::move(request_.prompt)), bannedAtFirst_(bannedAtFirst(request_, model)),
      sampling_(request_.sampling.value_or(model.info.sampling), tokens_, bannedIds()),
      text_(model.tokenizer ? &*model.tokenizer : nullptr, request_, tokens_),
      completion_{.promptTokens = promptLength_} {
  if (request_.embedding)
    promptLogitRows_ =
        pooler_.emplace(*model.info.embedding, *request_.embedding, promptLength_).firstPosition();
}

std::span<const int32_t> Generation::bannedIds() const {
  return drawnTokens() < request_.minTokens ? bannedAtFirst_ : alwaysBanned(request_, model_);
}

int64_t Generation::mostCachedTokens() const {
  // The last token drawn is never fed back.
  return fillerTokens_ + promptLength_ + greater(request_.maxTokens - 1, 0);
}

int64_t Generation::storedTokens() const {
  return sequence_ ? sequence_->length() - fillerTokens_ : 0;
}

int64_t Generation::prefillLength() const {
  // After a pause the answer so far is run again, if possible in whole chunks.
  return decodesAsItPrefills_ ? greater(promptLength_, std::ssize(tokens_) - 1) : promptLength_;
}

Phase Generation::phase() const {
  return storedTokens() < prefillLength() ? Phase::Prefill : Phase::Decode;
}

bool Generation::owesPromptLogits() const {
  return (request_.onPromptLogits || request_.promptLogprobs || pooler_) &&
         promptLogitRows_ < promptLength_;
}

int64_t Generation::reusableTokens() const {
  if (fillerTokens_ > 0)
    return 0;
  // The last token is run for its logits.
  return owesPromptLogits() ? promptLogitRows_ : lesser(prefillLength(), std::ssize(tokens_) - 1);
}

int64_t Generation::shareableTokens() const {
  if (fillerTokens_ > 0 || completion_.reason == FinishReason::Failed)
    return 0;
  const int64_t stored = storedTokens();
  // Where a chunk happens to end is no end of a text, and a guess must not find it.
  if (phase() == Phase::Prefill)
    return roundDown(stored, kPageEntries);
  return decodesAsItPrefills_ ? stored : promptLength_;
}

int64_t Generation::start(std::unique_ptr<Sequence> sequence, int64_t seenLength) {
  sequence_ = std::move(sequence);
  if (std::exchange(started_, true))
    return 0;
  seenLength_ = seenLength;
  return completion_.cachedTokens = storedTokens();
}

bool Generation::reserve(int64_t guesses) {
  const int64_t length = fillerTokens_ + std::ssize(tokens_) + guesses;
  return length <= sequence_->limits().length ||
         sequence_->reserve(lesser(roundUp(length, kPageEntries), mostCachedTokens()));
}

void Generation::closeSequence() {
  if (sequence_)
    completion_.peakKvBytes = greater(completion_.peakKvBytes, sequence_->peakBytes());
  sequence_.reset();
}

SequenceStep Generation::nextStep(StepBudget &budget) const {
  SequenceStep step = {.sequence = sequence_.get(), .phase = phase()};
  const int64_t first = storedTokens();
  int64_t count = step.phase == Phase::Decode ? 1 : lesser(prefillLength() - first, budget.tokens);
  if (owesPromptLogits()) {
    // Rows that were given before a pause come first, and are not wanted again.
    const int64_t given = promptLogitRows_ - first;
    count = lesser(count, given + budget.logitRows);
    step.outputs = greater(count - given, 0);
    step.wantsStates = pooler_.has_value();
  } else {
    step.outputs = count == unreadTokens() && request_.maxTokens > 0 ? 1 : 0;
  }
  const bool showsLogits =
      owesPromptLogits() || request_.logprobs || (request_.onToken && request_.wantsLogits);
  if (const std::optional<RandomDraw> draw = sampling_.plainDraw();
      draw && !showsLogits && !matcher_)
    step.pick = {.limit = model_.drawableLimit, .banned = bannedIds(), .draw = *draw};
  step.tokens = std::span(tokens_).subspan(first, count);
  budget.tokens -= count;
  budget.logitRows -= step.outputs;
  return step;
}

Proposal Generation::proposal(RequestId id) {
  const int64_t remaining = request_.maxTokens - drawnTokens();
  // All of a step's rows are under the same bans.
  const int64_t untilBansEnd = request_.minTokens - drawnTokens();
  const int64_t draws = untilBansEnd > 0 ? lesser(remaining, untilBansEnd) : remaining;
  Proposal proposal = {.request = id,
                       .text = text(),
                       .sampling = &sampling_,
                       .remaining = remaining,
                       .most = takesGuesses_ && unreadTokens() == 1
                                   ? lesser(draws - 1, sequence_->mostTentative())
                                   : 0};
  const auto [forced, certain] = matcher_ ? matcher_->forced() : grammar::Matcher::Forced();
  for (size_t i = 0; i < forced.size() && std::cmp_less(i, proposal.most); ++i)
    proposal.guesses.push_back({forced[i], i < certain ? &certainOdds_ : &likelyOdds_});
  return proposal;
}

void Generation::addGuesses(SequenceStep &step, std::span<const Guess> guesses) {
  if (guesses.empty() || !reserve(std::ssize(guesses)))
    return;
  trial_ = {tokens_.back()};
  for (const Guess &guess : guesses)
    trial_.push_back(guess.token);
  sequence_->makeTentative(sequence_->length() + 1);
  step.tokens = trial_;
  step.outputs = std::ssize(trial_);
}

Status Generation::absorb(const SequenceStep &step, double seconds, Sampler &sampler) {
  ATTN_TRY(step.status);
  const int64_t vocabulary = model_.info.vocabSize;
  Timings &timings = completion_.timings;
  const int64_t guesses = step.phase == Phase::Decode ? std::ssize(step.tokens) - 1 : 0;
  if (step.phase == Phase::Decode && step.outputs > 0) {
    ++timings.decodeTokens;
    timings.draftedTokens += guesses;
    timings.decodeSeconds += seconds;
  } else {
    timings.prefillTokens += std::ssize(step.tokens);
    timings.prefillSeconds += seconds;
  }
  if (pooler_) {
    pooler_->add(step.states);
    promptLogitRows_ += step.outputs;
    if (!owesPromptLogits())
      completion_.embedding = pooler_->embedding();
  } else if (owesPromptLogits()) {
    for (int64_t row = 0; row < step.outputs; ++row)
      readPromptLogits(step.logits.subspan(row * vocabulary, vocabulary));
  }
  if (unreadTokens() > 0)
    return {};
  if (request_.maxTokens == 0) {
    end(FinishReason::Length);
    return {};
  }
  ATTN_TRY(draw(step, step.outputs - 1 - guesses, sampler));
  for (int64_t row = 1; row <= guesses && !ended_ && tokens_.back() == step.tokens[row]; ++row) {
    ++timings.decodeTokens;
    ++timings.acceptedTokens;
    ATTN_TRY(draw(step, row, sampler));
  }
  sequence_->cutBack(fillerTokens_ + std::ssize(tokens_) - 1);
  return {};
}

void Generation::readPromptLogits(std::span<const float> logits) {
  if (request_.onPromptLogits)
    request_.onPromptLogits(logits);
  if (++promptLogitRows_ < promptLength_ && request_.promptLogprobs)
    addLogprobs(logits, tokens_[promptLogitRows_], true);
}

void Generation::addLogprobs(std::span<const float> logits, int32_t token, bool ofPrompt) {
  std::vector<Logprobs> &places = ofPrompt ? completion_.promptLogprobs : completion_.logprobs;
  places.push_back(
      logprobsOf(logits, token, *(ofPrompt ? request_.promptLogprobs : request_.logprobs)));
  if (request_.onLogprobs)
    request_.onLogprobs(places.back(), ofPrompt);
}

Status Generation::draw(const SequenceStep &step, int64_t row, Sampler &sampler) {
  const int64_t width = step.picked.empty() ? model_.info.vocabSize : 0;
  const std::span<const float> logits = step.logits.subspan(row * width, width);
  const Stopwatch stopwatch;
  int32_t token = 0;
  if (!step.picked.empty()) {
    token = step.picked[row];
  } else if (matcher_) {
    ATTN_ASSIGN(token, matcher_->draw(sampler, logits.first(model_.drawableLimit), sampling_));
  } else {
    token = sampler.draw(logits.first(model_.drawableLimit), sampling_).token;
  }
  completion_.timings.sampleSeconds += stopwatch.seconds();
  if (drawnTokens() == 0)
    completion_.timings.firstTokenSeconds = sinceSubmitted_.seconds();
  const bool mayStop = drawnTokens() >= request_.minTokens;
  tokens_.push_back(token);
  sampling_.append(token);
  sampling_.ban(bannedIds());
  if (request_.logprobs)
    addLogprobs(logits, token, false);
  if (request_.onToken)
    request_.onToken(token, request_.wantsLogits ? logits : logits.first(0));

  const bool isStopId = std::ranges::count(model_.info.stopIds, token) > 0 ||
                        std::ranges::count(request_.stopIds, token) > 0;
  if (isStopId || text_.push(token, mayStop) || (matcher_ && matcher_->isExhausted())) {
    end(FinishReason::Stop);
    return {};
  }
  publishText();
  if (drawnTokens() == request_.maxTokens)
    end(FinishReason::Length);
  return {};
}

void Generation::publishText() {
  const auto [reasoning, text, calls] = text_.take();
  completion_.reasoning += reasoning;
  if (request_.onReasoning && !reasoning.empty())
    request_.onReasoning(reasoning);
  completion_.text += text;
  if (request_.onText && !text.empty())
    request_.onText(text);
  for (const CallDelta &delta : calls) {
    if (delta.index == completion_.calls.size())
      completion_.calls.push_back({delta.id, delta.name});
    completion_.calls.back().arguments += delta.arguments;
    if (request_.onCall)
      request_.onCall(delta);
  }
}

void Generation::end(FinishReason reason) {
  // What the decoder still held may complete a stop string.
  const bool stopped = text_.finish();
  publishText();
  text_.describe(completion_);
  completion_.reason = stopped && reason == FinishReason::Length ? FinishReason::Stop : reason;
  if (completion_.reason == FinishReason::Stop && !completion_.calls.empty() &&
      completion_.calls.back().complete)
    completion_.reason = FinishReason::ToolCalls;
  ended_ = true;
}

void Generation::endWith(Error error) {
  completion_.error = std::move(error);
  completion_.reason = FinishReason::Failed;
  ended_ = true;
}

void Generation::deliver() {
  tokens_.erase(tokens_.begin(), tokens_.begin() + promptLength_);
  completion_.tokens = std::move(tokens_);
  completion_.timings.totalSeconds = sinceSubmitted_.seconds();
  if (request_.onFinish)
    request_.onFinish(std::move(completion_));
}

} // namespace attnrt
