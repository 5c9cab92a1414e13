#include "compiler/frontend/reconcile.h"

#include "runtime/plan/limits.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>

#include <algorithm>

namespace attnc {
namespace {

using attnrt::Status;

std::string moduleOf(const ModelSpec &spec, size_t predictionLayer) {
  const std::string &own = spec.predictionLayers[predictionLayer].module;
  return own.empty() ? fmt::format("model.layers.{}", spec.layers.size() + predictionLayer) : own;
}

/// Fine-tuning and converting usually drop prediction layers, and keep the config that names them.
size_t countPresent(ModelSpec &spec, const Checkpoint &checkpoint, const Warn &warn) {
  for (size_t index = 0; index < spec.predictionLayers.size(); ++index) {
    PredictionLayer &part = spec.predictionLayers[index];
    const CachedAttention &attention = part.layer.attention();
    std::vector names = {part.join, part.tokenNorm.name, part.stateNorm.name, part.finalNorm.name,
                         fmt::format("{}{}{}.{}", part.layerModule,
                                     part.layerModule.empty() ? "" : ".", attention.name,
                                     attention.output.name)};
    for (std::string &name : names)
      name = fmt::format("{}.{}.weight", moduleOf(spec, index), name);
    const auto isThere = [&](const std::string &name) { return checkpoint.has(name); };
    const auto missing = std::ranges::find_if_not(names, isThere);
    if (missing == names.end())
      continue;
    if (std::ranges::any_of(names, isThere))
      warn(fmt::format("tensor '{}' is missing, so that prediction layer is left out", *missing));
    return index;
  }
  return spec.predictionLayers.size();
}

Status reconcilePredictionLayers(ModelSpec &spec, Checkpoint *checkpoint, const Warn &warn) {
  const size_t named = spec.predictionLayers.size();
  size_t kept = 0;
  if (!spec.embeds && checkpoint != nullptr)
    kept = countPresent(spec, *checkpoint, warn);
  else if (!spec.embeds && spec.namesPredictionLayers)
    kept = named;
  kept = std::min<size_t>(kept, attnrt::limits::kPredictors);
  for (size_t index = kept; checkpoint != nullptr && index < named; ++index)
    checkpoint->skipModule(moduleOf(spec, index));
  spec.predictionLayers.resize(kept);

  // DeepSeek stores the model's table and head once more in each.
  for (size_t index = 0; index < kept; ++index) {
    PredictionLayer &part = spec.predictionLayers[index];
    for (const auto &[own, models] :
         {std::pair{&part.embedding, kEmbeddingTensor},
          {&part.head, spec.tiedEmbeddings ? kEmbeddingTensor : kOutputTensor}}) {
      bool shared = true;
      if (checkpoint != nullptr && *own) {
        ATTN_ASSIGN(shared, checkpoint->dropCopy(
                                fmt::format("{}.{}.weight", moduleOf(spec, index), **own), models));
      }
      if (shared)
        own->reset();
    }
  }
  return {};
}

Status reconcileHead(ModelSpec &spec, Checkpoint &checkpoint, const attnrt::JsonField &config,
                     const Warn &warn) {
  if (spec.tiedEmbeddings && !spec.embeds && checkpoint.isHeadless() && !config["pooling"])
    warn("the model was saved without an output head, as embedding models are, but has no "
         "modules.json; it is compiled to generate text. To embed, add that file or --set "
         "pooling=MODE; --set pooling=false confirms a generator");
  if (spec.tiedEmbeddings) {
    ATTN_ASSIGN(spec.tiedEmbeddings, checkpoint.tieEmbeddings());
    // A wrapper that leaves the key out ties only by default.
    if (!spec.tiedEmbeddings && !spec.embeds &&
        (config["tie_word_embeddings"] || !config["text_config"]))
      warn(fmt::format("{}, but {} is not a copy of the embeddings, so both are kept",
                       config["tie_word_embeddings"].describe(), kOutputTensor));
  }
  if (spec.embeds)
    checkpoint.skipModule("lm_head");
  return {};
}

} // namespace

Status reconcile(ModelSpec &spec, Checkpoint *checkpoint, const attnrt::JsonField &config,
                 const Warn &warn) {
  if (checkpoint != nullptr) {
    for (const std::string &module : spec.skippedModules)
      checkpoint->skipModule(module);
    ATTN_TRY(reconcileHead(spec, *checkpoint, config, warn));
  }
  return reconcilePredictionLayers(spec, checkpoint, warn);
}

} // namespace attnc
