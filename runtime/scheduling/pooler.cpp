#include "runtime/scheduling/pooler.h"

#include "runtime/request/model_kind.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnrt {
namespace {

/// As in PyTorch, a vector that is nearly 0 is not blown up to length 1.
constexpr double kLeastLength = 1e-12;

int64_t firstPooled(const EmbeddingInfo &model, const EmbeddingSettings &settings, int64_t length) {
  if (std::ranges::count(model.pooling, PoolingMode::LastToken) == std::ssize(model.pooling))
    return length - 1;
  return model.poolsPrompt ? 0 : settings.instructionTokens;
}

/// `soFar` is of the positions before, of which there is at least one.
double pool(PoolingMode mode, double soFar, double term) {
  switch (mode) {
  case PoolingMode::FirstToken:
    return soFar;
  case PoolingMode::LastToken:
    return term;
  case PoolingMode::Max:
    return std::max(soFar, term);
  default:
    return soFar + term;
  }
}

/// For the positions from `first` up to `end`.
double divisorOf(PoolingMode mode, int64_t first, int64_t end) {
  const auto count = static_cast<double>(end - first);
  switch (mode) {
  case PoolingMode::Mean:
    return count;
  case PoolingMode::MeanSqrtLength:
    return std::sqrt(count);
  case PoolingMode::WeightedMean:
    return count * static_cast<double>(first + 1 + end) / 2;
  default:
    return 1;
  }
}

} // namespace

Status checkEmbedding(const Request &request, const ModelInfo &model) {
  if (!request.embedding && !model.embedding)
    return {};
  if (!request.embedding || !model.embedding)
    return wrongKindOfModel(model);
  const EmbeddingSettings &settings = *request.embedding;
  if (request.maxTokens != 0 || request.onPromptLogits || request.promptLogprobs)
    return fail("a request for an embedding can ask for no tokens and no logits");
  if (settings.dimensions < 0 || settings.dimensions > model.embedding->fullDimensions)
    return fail("'dimensions' is {}; expected 1 to {}", settings.dimensions,
                model.embedding->fullDimensions);
  if (settings.instructionTokens < 0)
    return fail("the instruction has {} tokens; expected 0 or more", settings.instructionTokens);
  if (!request.prompt.empty() && !model.embedding->poolsPrompt &&
      settings.instructionTokens >= std::ssize(request.prompt))
    return Error{"the input has no token beside its prompt, which this model does not pool",
                 "input", "invalid_value"};
  return {};
}

Pooler::Pooler(const EmbeddingInfo &model, const EmbeddingSettings &settings, int64_t promptLength)
    : model_(model), settings_(settings),
      stateSize_(model.fullDimensions / std::ssize(model.pooling)),
      first_(firstPooled(model, settings, promptLength)), next_(first_) {}

void Pooler::add(std::span<const float> states) {
  for (; !states.empty(); states = states.subspan(stateSize_), ++next_) {
    pooled_.resize(model_.fullDimensions);
    for (auto value = pooled_.begin(); const PoolingMode mode : model_.pooling) {
      const double weight = mode == PoolingMode::WeightedMean ? static_cast<double>(next_ + 1) : 1;
      for (const float state : states.first(stateSize_)) {
        *value = next_ == first_ ? weight * state : pool(mode, *value, weight * state);
        ++value;
      }
    }
  }
}

std::vector<float> Pooler::embedding() const {
  std::vector<double> kept(settings_.dimensions > 0 ? settings_.dimensions : model_.dimensions);
  for (size_t i = 0; i < kept.size(); ++i)
    kept[i] = pooled_[i] / divisorOf(model_.pooling[i / stateSize_], first_, next_);
  const double length = std::sqrt(std::inner_product(kept.begin(), kept.end(), kept.begin(), 0.0));
  const double divisor =
      settings_.normalise.value_or(model_.normalised) ? std::max(length, kLeastLength) : 1;
  std::vector<float> embedding(kept.size());
  std::ranges::transform(kept, embedding.begin(),
                         [&](double value) { return static_cast<float>(value / divisor); });
  return embedding;
}

} // namespace attnrt
