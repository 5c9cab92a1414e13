#pragma once

#include "attnrt/result.h"
#include "attnrt/sampling.h"

#include <cstdint>
#include <functional>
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

enum class FinishReason : uint8_t {
  Stop,   // a stop id or a stop string
  Length, // maxTokens, or the end of the context
  Cancelled,
  Failed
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

  /// If false, onToken gets no logits. A GPU can then pick a greedy token and send only that.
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
  /// Called last and once, however the request ends. Its pages are free by then.
  std::function<void(Completion completion)> onFinish;
};

} // namespace attnrt
