#include "runtime/request/check.h"

#include "runtime/request/option_table.h"
#include "runtime/support/context_limit.h"
#include "runtime/support/errors.h"
#include "runtime/support/utf8.h"

#include <cmath>

namespace attnrt {
namespace {

Error blame(const char *parameter, Error error) {
  return {std::move(error.message), parameter, "invalid_value"};
}

Status checkId(const char *parameter, int32_t id, const ModelInfo &model) {
  if (id < 0 || id >= model.vocabSize)
    return blame(parameter, fail("'{}' has the token {}; expected an id from 0 to {}", parameter,
                                 id, model.vocabSize - 1));
  return {};
}

Status checkCount(const char *parameter, int64_t count, int64_t most) {
  if (count < 0 || count > most)
    return blame(parameter, fail("'{}' is {}; expected 0 {}", parameter, count,
                                 most == INT64_MAX ? "or more" : fmt::format("to {}", most)));
  return {};
}

Status checkSampling(const Sampling &sampling, const ModelInfo &model) {
  for (const auto [token, bias] : sampling.logitBiases) {
    ATTN_TRY(checkId("logit_bias", token, model));
    if (!std::isfinite(bias))
      return blame("logit_bias",
                   fail("the bias of token {} is {}; expected a number", token, bias));
  }
  return checkRanges(sampling);
}

Status checkStopStrings(const std::vector<std::string> &stops, const ModelInfo &model) {
  if (!stops.empty() && !model.hasTokenizer)
    return fail("{} has no tokenizer, so there is no text to find stop strings in; leave them out",
                model.path);
  if (stops.size() > kMaxStopStrings)
    return fail("there are {} stop strings; the limit is {}", stops.size(), kMaxStopStrings);
  for (const std::string &stop : stops)
    if (stop.empty() || stop.size() > kMaxStopStringBytes || !isValidUtf8(stop))
      return fail("the stop string {} is not usable; expected 1 to {} bytes of UTF-8", quote(stop),
                  kMaxStopStringBytes);
  return {};
}

} // namespace

Status checkPrompt(std::span<const int32_t> prompt, const ModelInfo &model, int64_t context) {
  if (prompt.empty())
    return blame("prompt", fail("the prompt is empty; expected at least one token"));
  if (std::ssize(prompt) > context)
    return contextExceeded(context, fmt::format("the prompt has {} tokens", prompt.size()));
  for (size_t i = 0; i < prompt.size(); ++i)
    if (prompt[i] < 0 || prompt[i] >= model.vocabSize)
      return blame("prompt", fail("token {} of the prompt is {}; expected an id from 0 to {}, the "
                                  "vocabulary of {}",
                                  i + 1, prompt[i], model.vocabSize - 1, model.path));
  return {};
}

Status checkSettings(const Request &request, const ModelInfo &model) {
  ATTN_TRY(checkCount("max_tokens", request.maxTokens, INT64_MAX));
  ATTN_TRY(checkCount("min_tokens", request.minTokens, INT64_MAX));
  ATTN_TRY(checkCount("logprobs", request.logprobs.value_or(0), model.vocabSize));
  ATTN_TRY(checkCount("prompt_logprobs", request.promptLogprobs.value_or(0), model.vocabSize));
  for (const int32_t id : request.stopIds)
    ATTN_TRY(checkId("stop_token_ids", id, model));
  if (const Status usable = checkStopStrings(request.stop, model); !usable)
    return blame("stop", usable.error());
  return request.sampling ? checkSampling(*request.sampling, model) : Status();
}

} // namespace attnrt
