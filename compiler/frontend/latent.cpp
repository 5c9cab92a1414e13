#include "compiler/frontend/latent.h"

#include "compiler/frontend/limits.h"

#include <fmt/format.h>

namespace attnc {

using attnrt::JsonField;

// The fallbacks are what transformers assumes for every DeepSeek family.

void readLatent(const JsonField &config, ModelSpec &spec) {
  spec.kvHeads = 1;
  spec.headDim = config["qk_rope_head_dim"].integer({2, kMaxHeadDim - 2}, 64);
  if (spec.headDim % 2 != 0)
    config["qk_rope_head_dim"].reject("expected an even number, since RoPE rotates pairs");
  // A null is not a missing key here: it means that there is no such step.
  const JsonField queryRank = config["q_lora_rank"];
  spec.latent = {.queryRank = queryRank.integer({1, kMaxHiddenSize}, queryRank.exists() ? 0 : 1536),
                 .rank = config["kv_lora_rank"].integer({1, kMaxHeadDim - spec.headDim}, 512),
                 .plainDim =
                     config["qk_nope_head_dim"].integer({1, kMaxHeadDim - spec.headDim}, 128),
                 .valueDim = config["v_head_dim"].integer({1, kMaxHeadDim}, 128)};
  if (const JsonField adjacent = config["rope_interleave"]; !adjacent.boolean(!adjacent.exists()))
    adjacent.reject("latent attention supports only RoPE on adjacent pairs, as published");
}

void readIndexer(const JsonField &config, ModelSpec &spec) {
  spec.indexer = {.heads = config["index_n_heads"].integer({1, kMaxHeads}, 64),
                  .headDim = config["index_head_dim"].integer({1, kMaxHeadDim}, 128),
                  .topK = config["index_topk"].integer({1, kMaxSelectedKeys}, 2048)};
  if (spec.indexer->headDim < spec.headDim)
    config["index_head_dim"].reject(
        fmt::format("expected at least qk_rope_head_dim, {}, which RoPE rotates", spec.headDim));
  if (spec.latent->queryRank == 0)
    config["q_lora_rank"].reject("expected a number, since the indexer reads the query's latent");
  for (size_t index = 0; index < spec.layers.size(); ++index)
    if (spec.layers[index].window != 0)
      spec.skippedModules.push_back(fmt::format("model.layers.{}.self_attn.indexer", index));
}

} // namespace attnc
