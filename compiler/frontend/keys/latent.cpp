#include "compiler/frontend/keys/keys.h"

#include <cmath>

namespace attnc {

LatentAttention readLatentAttention(ModelConfig &config, const LatentDefaults &defaults) {
  LatentAttention attention;
  attention.heads = config.heads;
  attention.keyDim = config["qk_rope_head_dim"].integer({2, kMaxHeadDim - 2}, 64);
  if (attention.keyDim % 2 != 0)
    config["qk_rope_head_dim"].reject("expected an even number, since RoPE rotates pairs");
  // A null is not a missing key here: it means that there is no such step.
  const JsonField queryRank = config["q_lora_rank"];
  attention.queryRank =
      queryRank.integer({1, kMaxHiddenSize}, queryRank.exists() ? 0 : defaults.queryRank);
  attention.latentDim =
      config["kv_lora_rank"].integer({1, kMaxHeadDim - attention.keyDim}, defaults.latentDim);
  attention.plainDim =
      config["qk_nope_head_dim"].integer({1, kMaxHeadDim - attention.keyDim}, defaults.plainDim);
  attention.valueDim = config["v_head_dim"].integer({1, kMaxHeadDim}, defaults.valueDim);
  attention.biased = attention.output.biased = config["attention_bias"].boolean(false);
  if (const JsonField adjacent = config["rope_interleave"]; !adjacent.boolean(!adjacent.exists()))
    adjacent.reject("latent attention supports only RoPE on adjacent pairs, as published");

  const RopeKeys keys = ropeKeysOf(config);
  // A family with this key counts the rotated part of a query that it always has.
  if (const JsonField part = keys("partial_rotary_factor");
      part && config.defaults.ropeFraction != 0 &&
      std::lround(part.number({0, 1}) *
                  static_cast<double>(attention.plainDim + attention.keyDim)) != attention.keyDim)
    part.reject("expected the share of qk_rope_head_dim in a query");
  const RopeKeys ownKeys = [&](std::string_view key) {
    return keys(key == "partial_rotary_factor" && config.defaults.ropeFraction != 0 ? "" : key);
  };
  const bool isAssumed = defaults.rope && !hasRopeObject(config);
  const Rope &rope = attention.rope.emplace(
      isAssumed ? *defaults.rope : readRope(config, ownKeys, attention.keyDim));
  // The scores make up for the stretched positions.
  const double mscale =
      rope.factor > 1 ? keys("mscale_all_dim").number({0, 1e6}, rope.mscaleAllDim.value_or(0)) : 0;
  attention.scale = static_cast<float>(std::pow(1 + 0.1 * mscale * std::log(rope.factor), 2) /
                                       std::sqrt(attention.plainDim + attention.keyDim));
  return attention;
}

Indexer readIndexer(ModelConfig &config, const LatentAttention &attention, int64_t heads) {
  const Indexer indexer = {.heads = config["index_n_heads"].integer({1, kMaxHeads}, heads),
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
