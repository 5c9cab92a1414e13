#pragma once

#include "attnrt/engine.h"
#include "runtime/engine/executor.h"
#include "runtime/engine/prefix_cache.h"
#include "runtime/grammar/constraint.h"
#include "runtime/model/loaded_model.h"
#include "runtime/sampling/sampler.h"
#include "runtime/scheduling/answer_text.h"
#include "runtime/scheduling/pooler.h"
#include "runtime/speculation/proposer.h"
#include "runtime/support/stopwatch.h"

#include <memory>
#include <optional>
#include <utility>

namespace attnrt {

/// What a step still has room for.
struct StepBudget {
  int64_t tokens = 0;
  int64_t logitRows = 0;

  bool exhausted() const { return tokens <= 0 || logitRows <= 0; }
};

/// What an engine allows each of its requests.
struct GenerationRules {
  int64_t context = 0;
  /// The most tokens that the cache holds of one sequence.
  int64_t longestSequence = 0;
  /// Whether generated tokens may be stored as a prompt's are, and the other way round.
  bool decodesAsItPrefills = true;
  /// Random keys and values before the prompt, for benchmarks.
  int64_t fillerTokens = 0;
};

/// One request on its way from prompt to completion: what it feeds the model next, and what it
/// makes of the logits. Its sequence may be closed and opened again without changing the result.
class Generation {
public:
  /// Checks the request. The model must outlive the generation.
  static Result<std::unique_ptr<Generation>> create(Request request, const LoadedModel &model,
                                                    const GenerationRules &rules);

  /// The most tokens that it will put in the cache.
  int64_t mostCachedTokens() const;
  int64_t fillerTokens() const { return fillerTokens_; }
  int64_t promptLength() const { return promptLength_; }
  /// Its prompt and its answer so far.
  PrefixCache::Text text() const { return {tokens_, request_.cacheSalt}; }
  bool ended() const { return ended_; }
  Phase phase() const;
  /// Those of its prompt and its answer so far that are not in its sequence.
  int64_t unreadTokens() const { return std::ssize(tokens_) - storedTokens(); }

  /// How many of its first tokens it may take from the prefix cache instead of running them.
  int64_t reusableTokens() const;
  /// How many a later prompt may take from its sequence.
  int64_t shareableTokens() const;

  /// Gives it a sequence that holds its filler tokens or some of its reusable ones. `seenLength`
  /// tokens had been in earlier sequences. Returns how many this adds to its cached tokens.
  int64_t start(std::unique_ptr<Sequence> sequence, int64_t seenLength);
  const Sequence &sequence() const { return *sequence_; }
  Sequence &sequence() { return *sequence_; }
  int64_t seenLength() const { return seenLength_; }
  /// False if the cache has no room for the last token drawn.
  bool reserveNextToken() { return reserve(0); }
  void closeSequence();

  /// Its part of the next step, which it takes out of a budget that is not exhausted.
  SequenceStep nextStep(StepBudget &budget) const;
  /// What proposers need to know, if that part decodes. Its guesses are what its grammar forces.
  Proposal proposal(RequestId id);
  /// Adds these to that part, unless the cache has no room for them.
  void addGuesses(SequenceStep &step, std::span<const Guess> guesses);
  /// From now on it takes none. Returns whether it did so far.
  bool stopGuessing() { return std::exchange(takesGuesses_, false); }
  /// Takes in that part once it has run, in a step that lasted `seconds`. It draws a token, and
  /// another for each guess that this proves right.
  Status absorb(const SequenceStep &step, double seconds, Sampler &sampler);

  void end(FinishReason reason);
  void endWith(Error error);
  /// Once it has ended: hands over the completion.
  void deliver();

private:
  Generation(Request request, const LoadedModel &model, const GenerationRules &rules);

  /// How many of tokens_ are in its sequence.
  int64_t storedTokens() const;
  /// How many of them are run as a prompt.
  int64_t prefillLength() const;
  int64_t drawnTokens() const { return std::ssize(tokens_) - promptLength_; }
  bool owesPromptLogits() const;
  /// Sorted.
  std::span<const int32_t> bannedIds() const;

  void readPromptLogits(std::span<const float> logits);
  void addLogprobs(std::span<const float> logits, int32_t token, bool ofPrompt);
  bool reserve(int64_t guesses);
  Status draw(const SequenceStep &step, int64_t row, Sampler &sampler);
  void publishText();

  Request request_; // maxTokens is cut to the context, and the prompt is moved out
  const LoadedModel &model_;
  const bool decodesAsItPrefills_;
  const int64_t fillerTokens_;
  const int64_t promptLength_;
  std::vector<int32_t> tokens_;              // the prompt, then those drawn
  std::vector<int32_t> trial_;               // the last of those, then guesses
  const std::vector<int32_t> bannedAtFirst_; // before minTokens
  SamplingState sampling_;
  std::unique_ptr<grammar::Matcher> matcher_; // with a constraint
  Odds certainOdds_{1};
  Odds likelyOdds_{0.5};
  AnswerText text_;
  const Stopwatch sinceSubmitted_;
  std::unique_ptr<Sequence> sequence_;
  Completion completion_;
  std::optional<Pooler> pooler_;
  int64_t promptLogitRows_ = 0; // given so far; of an embedding, pooled or passed over
  int64_t seenLength_ = 0;
  bool takesGuesses_ = true;
  bool started_ = false;
  bool ended_ = false;
};

} // namespace attnrt
