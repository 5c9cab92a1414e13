#include "attnrt/model.h"

#include "attnrt/version.h"
#include "runtime/backend/latent_form.h"
#include "runtime/backend/operands.h"
#include "runtime/model/loaded_model.h"
#include "runtime/request/option_table.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

namespace attnrt {
namespace {

std::vector<WeightSummary> summariseWeights(const std::vector<PlanWeight> &weights) {
  std::map<WeightType, WeightSummary> byType;
  for (const PlanWeight &weight : weights) {
    WeightSummary &summary = byType[weight.type];
    ++summary.tensors;
    summary.parameters +=
        std::accumulate(weight.shape.begin(), weight.shape.end(), int64_t{1}, std::multiplies());
    summary.bytes += std::ssize(weight.data);
  }
  std::vector<WeightSummary> summaries;
  for (auto &[type, summary] : byType) {
    summary.type = encodingOf(type).name;
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

/// `listed` is how many positions an indexer gives each query.
std::string describeAttention(const kernel::Attention &attention, Phase phase, int64_t listed) {
  const MobaBudget &budget =
      phase == Phase::Decode ? attention.moba.decode : attention.moba.prefill;
  switch (kernelFor(attention, phase)) {
  case AttentionKernel::Sketch:
    return fmt::format("sketch ({} keys by {} bits)", budgetOf(attention.sketch, phase).least,
                       attention.layer.sketchBits);
  case AttentionKernel::Swa:
    return fmt::format("swa ({} {})", attention.chunked ? "chunk" : "window", attention.window);
  case AttentionKernel::Dsa:
    return fmt::format("dsa ({} keys)", listed);
  case AttentionKernel::Moba:
    if (budget.topK > 0)
      return fmt::format("moba ({} blocks of {})", budget.topK, attention.layer.summaryBlock);
    break;
  case AttentionKernel::Dense:
    break;
  }
  return "dense";
}

int64_t listedPositions(const Program &program, const Kernel &launched) {
  const auto *latent = std::get_if<kernel::LatentAttention>(&launched);
  if (latent == nullptr || latent->positions == nullptr)
    return 0;
  return program.views[latent->positions - program.tensors.data()].shape[1].factor;
}

void describeState(const Program &program, const Kernel &launched, LayerInfo &layer) {
  layer.cacheType = encodingOf(CacheType::F32).name;
  layer.stateBytes += layerOf(launched)->stateSize * int64_t{sizeof(float)};
  layer.prefillAttention = layer.decodeAttention = "recurrent";
  if (const auto *rule = std::get_if<kernel::DeltaRule>(&launched)) {
    const auto &values = program.views[rule->values - program.tensors.data()].shape;
    layer.kvHeads = values[1].factor;
    layer.keyDim = program.views[rule->keys - program.tensors.data()].shape[2].factor;
    layer.valueDim = values[2].factor;
  }
}

/// What tied attention sees besides its window.
std::string describePools(const Program &program, const Kernel &launched) {
  const auto *tied = std::get_if<kernel::TiedAttention>(&launched);
  if (tied == nullptr || tied->pooled.heads == 0)
    return "";
  if (tied->positions == nullptr)
    return fmt::format(" and pools of {}", tied->pooled.stride);
  return fmt::format(" and {} pools of {}",
                     program.views[tied->positions - program.tensors.data()].shape[1].factor,
                     tied->pooled.stride);
}

/// One for each cache layer that has values, but for those of pools. One that has only keys is the
/// indexer of its layer.
std::vector<LayerInfo> describeLayers(const Program &program) {
  std::map<int, LayerInfo> byCache;
  std::map<int, int> cacheOfLayer;
  std::map<int, int> stateOfLayer;
  std::map<int, const CacheLayer *> indexerOfLayer;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const Kernel &launched = program.kernels[i];
    const CacheLayer *cache = layerOf(launched);
    if (cache != nullptr && cache->isRecurrent()) {
      // A layer's convolution and its recurrence make one entry.
      const auto first = stateOfLayer.try_emplace(program.launches[i].layer, cache->index).first;
      describeState(program, launched, byCache[first->second]);
    } else if (std::holds_alternative<kernel::Pool>(launched)) {
      byCache.erase(cache->index);
    } else if (cache != nullptr && cache->tied && cache->stride > 1) {
      continue;
    } else if (traitsOf(launched).writesState && cache->valueDim == 0 && !cache->tied) {
      indexerOfLayer[program.launches[i].layer] = cache;
    } else if (traitsOf(launched).writesState) {
      cacheOfLayer.try_emplace(program.launches[i].layer, cache->index);
      byCache[cache->index] = {.cacheType = encodingOf(cache->type).name,
                               .kvHeads = cache->heads,
                               .keyDim = cache->keyDim,
                               .valueDim = cache->valueDim,
                               .latent = cache->latent,
                               .prefillAttention = "unfused",
                               .decodeAttention = "unfused"};
    } else if (const kernel::Attention *attention = attentionOf(launched)) {
      const int64_t listed = listedPositions(program, launched);
      LayerInfo &layer = byCache[cache->index];
      layer.prefillAttention =
          describeAttention(*attention, Phase::Prefill, listed) + describePools(program, launched);
      layer.decodeAttention =
          describeAttention(*attention, Phase::Decode, listed) + describePools(program, launched);
    }
  }
  for (const auto &[layer, indexer] : indexerOfLayer)
    if (const auto cache = cacheOfLayer.find(layer); cache != cacheOfLayer.end()) {
      byCache[cache->second].indexerCacheType = encodingOf(indexer->type).name;
      byCache[cache->second].indexerKeyDim = indexer->keyDim;
    }
  std::vector<LayerInfo> layers;
  layers.reserve(byCache.size());
  for (auto &[cache, layer] : byCache)
    layers.push_back(std::move(layer));
  return layers;
}

ModelInfo describe(const Plan &plan) {
  const PlanInfo &info = plan.info();
  std::vector<LayerInfo> predictionLayers;
  for (size_t entry = 1; entry <= plan.predictors(); ++entry)
    std::ranges::move(describeLayers(plan.program(entry)), std::back_inserter(predictionLayers));
  return {.path = info.path,
          .modelType = std::string(info.modelType),
          .producer = std::string(info.producer),
          .formatVersion = info.formatVersion,
          .fileBytes = info.fileBytes,
          .optLevel = info.optLevel,
          .randomWeights = info.randomWeights,
          .vocabSize = info.vocabSize,
          .contextLength = info.contextLength,
          .ragged = info.ragged,
          .launches = std::ssize(plan.program().launches),
          .weights = summariseWeights(info.weights),
          .layers = describeLayers(plan.program()),
          .hasTokenizer = !info.text.tokenizer.empty(),
          .hasChatTemplate = !info.text.chatTemplate.empty(),
          .stopIds = info.text.stopIds,
          .predictionLayers = std::move(predictionLayers),
          .embedding = info.embedding,
          .ranks = info.ranks};
}

Result<Sampling> readSampling(const PlanInfo &plan) {
  if (plan.text.requestDefaults.empty())
    return Sampling();
  const std::string name = plan.path + ", in its sampling defaults";
  ATTN_ASSIGN(const Json defaults, parseJson(plan.text.requestDefaults, name));
  const JsonField object(defaults, name);
  Sampling sampling = readCheckpointOptions(object);
  ATTN_TRY(object.status());
  return sampling;
}

void findDrawableIds(LoadedModel &model) {
  model.drawableLimit = model.info.vocabSize;
  if (model.tokenizer) {
    model.drawableLimit = std::min<int64_t>(model.drawableLimit, model.tokenizer->idLimit());
    for (int32_t id = 0; id < model.drawableLimit; ++id)
      if (!model.tokenizer->hasId(id))
        model.unusedIds.push_back(id);
  }
  std::vector<int32_t> &ids = model.unusedAndStopIds;
  ids = model.unusedIds;
  std::copy_if(model.info.stopIds.begin(), model.info.stopIds.end(), std::back_inserter(ids),
               [&](int32_t id) { return id < model.drawableLimit; });
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

} // namespace

std::string_view version() { return ATTNRT_VERSION; }

int64_t ModelInfo::parameters() const {
  int64_t total = 0;
  for (const WeightSummary &summary : weights)
    total += summary.parameters;
  return total;
}

Result<Model> Model::open(const std::string &path) {
  return withoutExceptions([&]() -> Result<Model> {
    auto model = std::make_shared<LoadedModel>();
    ATTN_ASSIGN(model->plan, Plan::open(path));
    model->info = describe(*model->plan);
    ATTN_ASSIGN(model->info.sampling, readSampling(model->plan->info()));
    if (model->info.hasTokenizer) {
      Result<Tokenizer> tokenizer = Tokenizer::load(model->plan->info().text.tokenizer);
      if (!tokenizer)
        return fail("{}: {}", path, tokenizer.error().message);
      model->tokenizer = *std::move(tokenizer);
    }
    findDrawableIds(*model);
    return Model(std::move(model));
  });
}

const ModelInfo &Model::info() const { return loaded_->info; }

Result<std::vector<int32_t>> Model::encode(std::string_view text, bool addSpecialTokens,
                                           int64_t mostTokens) const {
  if (!loaded_->tokenizer)
    return fail("{} has no tokenizer, so it cannot read text; give the prompt as token ids, or "
                "compile the model again with its tokenizer.json",
                info().path);
  return withoutExceptions(
      [&] { return loaded_->tokenizer->encode(text, addSpecialTokens, mostTokens); });
}

Result<std::string> Model::decode(std::span<const int32_t> ids, bool skipSpecialTokens) const {
  if (!loaded_->tokenizer)
    return fail("{} has no tokenizer, so it cannot write text; compile the model again with its "
                "tokenizer.json",
                info().path);
  const int64_t limit = std::max<int64_t>(info().vocabSize, loaded_->tokenizer->idLimit());
  for (size_t i = 0; i < ids.size(); ++i)
    if (ids[i] < 0 || ids[i] >= limit)
      return fail("token {} is {}; expected an id from 0 to {}, the vocabulary of {}", i + 1,
                  ids[i], limit - 1, info().path);
  return withoutExceptions(
      [&]() -> Result<std::string> { return loaded_->tokenizer->decode(ids, skipSpecialTokens); });
}

Status Model::checkWeights() const {
  for (int rank = 1; rank < info().ranks; ++rank) {
    ATTN_ASSIGN(const std::unique_ptr<Plan> part, Plan::open(info().path, rank));
    ATTN_TRY(part->checkWeights());
  }
  return loaded_->plan->checkWeights();
}

std::string Model::tokenBytes(int32_t id, bool skipSpecialTokens) const {
  return loaded_->tokenizer ? loaded_->tokenizer->bytesOf(id, skipSpecialTokens) : "";
}

} // namespace attnrt
