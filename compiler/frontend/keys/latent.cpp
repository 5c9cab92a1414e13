#include "compiler/frontend/keys/keys.h"

#include <cmath>

namespace attnc {

// The fallbacks are what transformers assumes for every DeepSeek family.

LatentAttention readLatentAttention(ModelConfig &config) {
  LatentAttention attention;
  attention.heads = config.heads;
  attention.keyDim = config["qk_rope_head_dim"].integer({2, kMaxHeadDim - 2}, 64);
  if (attention.keyDim % 2 != 0)
    config["qk_rope_head_dim"].reject("expected an even number, since RoPE rotates pairs");
  // A null is not a missing key here: it means that there is no such step.
  const JsonField queryRank = config["q_lora_rank"];
  attention.queryRank = queryRank.integer({1, kMaxHiddenSize}, queryRank.exists() ? 0 : 1536);
  attention.latentDim = config["kv_lora_rank"].integer({1, kMaxHeadDim - attention.keyDim}, 512);
  attention.plainDim = config["qk_nope_head_dim"].integer({1, kMaxHeadDim - attention.keyDim}, 128);
  attention.valueDim = config["v_head_dim"].integer({1, kMaxHeadDim}, 128);
  attention.biased = attention.output.biased = config["attention_bias"].boolean(false);
  if (const JsonField adjacent = config["rope_interleave"]; !adjacent.boolean(!adjacent.exists()))
    adjacent.reject("latent attention supports only RoPE on adjacent pairs, as published");

  const RopeKeys keys = ropeKeysOf(config);
  const Rope &rope = attention.rope.emplace(readRope(config, keys));
  // The scores make up for the stretched positions.
  const double mscale = rope.factor > 1 ? keys("mscale_all_dim").number({0, 1e6}, 0) : 0;
  attention.scale = static_cast<float>(std::pow(1 + 0.1 * mscale * std::log(rope.factor), 2) /
                                       std::sqrt(attention.plainDim + attention.keyDim));
  return attention;
}

Indexer readIndexer(ModelConfig &config, const LatentAttention &attention) {
  const Indexer indexer = {.heads = config["index_n_heads"].integer({1, kMaxHeads}, 64),
                           .headDim = config["index_head_dim"].integer({1, kMaxHeadDim}, 128),
                           .topK = config["index_topk"].integer({1, kMaxSelectedKeys}, 2048)};
  if (indexer.headDim < attention.keyDim)
    config["index_head_dim"].reject(fmt::format(
        "expected at least qk_rope_head_dim, {}, which RoPE rotates", attention.keyDim));
  if (attention.queryRank == 0)
    config["q_lora_rank"].reject("expected a number, since the indexer reads the query's latent");
  return indexer;
}

} // namespace attnc
