#pragma once

#include "attnrt/result.h"
#include "attnrt/sampling.h"

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attnrt {

inline constexpr size_t kMaxStopStrings = 64;
inline constexpr size_t kMaxStopStringBytes = 1024;
/// As Request::maxTokens: until the sequence fills the context, or the whole cache.
inline constexpr int64_t kNoTokenLimit = INT64_MAX;

class Constraint;
struct AnswerSyntax;

enum class FinishReason : uint8_t {
  Stop,   // a stop id, a stop string, or the end of a grammar
  Length, // maxTokens, or the end of the context
  Cancelled,
  Failed,
  ToolCalls // as Stop, after at least one call
};

struct ToolCall {
  std::string id;
  std::string name;
  /// The text of a JSON object; only its start, unless the call is complete.
  std::string arguments;
  bool complete = false;
};

/// The next part of a call. Calls come one after the other.
struct CallDelta {
  /// In Completion::calls.
  size_t index = 0;
  /// Both only in a call's first delta.
  std::string id;
  std::string name;
  std::string arguments;
};

/// How to make an embedding of a prompt. See docs/embeddings.md.
struct EmbeddingSettings {
  /// The first so many are kept; 0 for the model's.
  int64_t dimensions = 0;
  /// How many of the first tokens are an instruction, which some models leave out.
  int64_t instructionTokens = 0;
  /// The model's if absent.
  std::optional<bool> normalise;
};

/// A step's whole time counts for each request that it served.
struct Timings {
  /// Without those found in the cache.
  int64_t prefillTokens = 0;
  double prefillSeconds = 0;
  /// One fewer than the tokens generated. The time includes that of guessing them.
  int64_t decodeTokens = 0;
  double decodeSeconds = 0;
  /// Guesses that the model ran, and those of them that were right.
  int64_t draftedTokens = 0;
  int64_t acceptedTokens = 0;
  double sampleSeconds = 0;
  /// From when the request was submitted. The first is 0 if no token was drawn.
  double firstTokenSeconds = 0;
  double totalSeconds = 0;
};

struct Completion {
  FinishReason reason = FinishReason::Length;
  /// Why it failed, if it did.
  Error error;
  /// Every token drawn, with the stop id or the tokens that spell the stop string.
  std::vector<int32_t> tokens;
  /// Valid UTF-8, without the stop id or the stop string, and by default without special tokens.
  std::string text;
  /// If they were asked for: one for each token, and for each of the prompt's but its first.
  std::vector<Logprobs> logprobs;
  std::vector<Logprobs> promptLogprobs;
  int64_t promptTokens = 0;
  Timings timings;
  /// The most bytes of cache pages that this request held.
  int64_t peakKvBytes = 0;
  /// How many of the prompt's first tokens were found in the cache, and not run again.
  int64_t cachedTokens = 0;

  /// What the request's syntax keeps out of the text.
  std::string reasoning;
  std::vector<ToolCall> calls;
  /// How many of the tokens went to the reasoning and its tags.
  int64_t reasoningTokens = 0;
  /// The one that ended the text, if one did.
  std::string stopString;

  std::vector<float> embedding;
};

/// Callbacks are optional, and run inside Engine::step. They may submit and cancel, but not step
/// the same engine or throw. What they are given by reference or view lasts only for the call.
struct Request {
  std::vector<int32_t> prompt;
  /// 0 only reads the prompt.
  int64_t maxTokens = 256;
  /// The model's defaults if absent.
  std::optional<Sampling> sampling;
  /// Generation ends once the text holds one of these. They may spell out special tokens.
  std::vector<std::string> stop;
  /// It also ends at these, as at the model's own stop ids.
  std::vector<int32_t> stopIds;
  /// Never draws one of the model's stop ids.
  bool ignoreEos = false;
  /// Until this many tokens are drawn, no stop id is, and stop strings do not count.
  int64_t minTokens = 0;

  bool skipSpecialTokens = true;
  /// The text is a message of its own and does not continue the prompt's, so the space that some
  /// tokenizers put before a first word is dropped.
  bool startsMessage = false;
  /// Put before the text.
  std::string echo;
  /// Asks for log-probabilities, with those of this many of the likeliest tokens in each place.
  std::optional<int64_t> logprobs;
  std::optional<int64_t> promptLogprobs;
  /// Only requests with the same salt reuse each other's prefixes.
  std::string cacheSalt;

  /// A TaskReader makes these, for the same model: the grammar that the answer must match, and how
  /// reasoning and calls are told from its text.
  std::shared_ptr<const Constraint> constraint;
  std::shared_ptr<const AnswerSyntax> syntax;

  /// Asks an embedding model for Completion::embedding. No token is drawn.
  std::optional<EmbeddingSettings> embedding;

  /// If false, onToken gets no logits. A GPU can then pick the token and send only that.
  bool wantsLogits = true;

  /// [vocabSize], once for each of the prompt's tokens, in order. Setting it costs computing them,
  /// so no prefix is reused.
  std::function<void(std::span<const float> logits)> onPromptLogits;
  /// Each token drawn, with the raw [vocabSize] logits that it was drawn from.
  std::function<void(int32_t token, std::span<const float> logits)> onToken;
  /// Each entry of Completion::promptLogprobs, then of Completion::logprobs, before its token's
  /// text.
  std::function<void(const Logprobs &place, bool ofPrompt)> onLogprobs;
  /// Completion::text in pieces of valid UTF-8, each as soon as no stop string can claim it.
  std::function<void(std::string_view text)> onText;
  /// Likewise Completion::reasoning, which comes before the text, and its calls, which come after.
  std::function<void(std::string_view reasoning)> onReasoning;
  std::function<void(const CallDelta &delta)> onCall;
  /// Called last and once, however the request ends. Its pages are free by then.
  std::function<void(Completion completion)> onFinish;
};

} // namespace attnrt
