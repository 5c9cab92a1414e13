#include "compiler/frontend/keys/keys.h"
#include "runtime/plan/limits.h"

#include <bit>

namespace attnc {
namespace {

namespace limits = attnrt::limits;

enum class LayerType : uint8_t { Sliding, Sparse, Heavy };

/// For a key that transformers does not read, and whose other values would mean another model.
void expectOnly(ModelConfig &config, std::string_view key, std::string_view value) {
  if (const JsonField field = config[key]; field && !field.equals(value))
    field.reject(fmt::format("only {} is supported for this type of model", value));
}

LayerType typeNamed(const JsonField &name) {
  if (name.is("compressed_sparse_attention"))
    return LayerType::Sparse;
  if (name.is("heavily_compressed_attention"))
    return LayerType::Heavy;
  if (!name.is("sliding_attention"))
    name.reject("expected sliding_attention, compressed_sparse_attention or "
                "heavily_compressed_attention");
  return LayerType::Sliding;
}

LayerType typeOfRatio(const JsonField &ratio) {
  if (!ratio.equals("0") && !ratio.equals("4") && !ratio.equals("128"))
    ratio.reject("expected 0, 4 or 128");
  return ratio.equals("4")     ? LayerType::Sparse
         : ratio.equals("128") ? LayerType::Heavy
                               : LayerType::Sliding;
}

/// The lists may go on for the prediction layers.
std::vector<LayerType> readLayerTypes(ModelConfig &config) {
  const JsonField names = config["layer_types"];
  const JsonField ratios = config["compress_ratios"];
  std::vector<LayerType> types;
  if (names || ratios)
    for (const JsonField &entry : config.perLayer(names ? names : ratios, /*more=*/true))
      types.push_back(names ? typeNamed(entry) : typeOfRatio(entry));
  for (size_t index = types.size(); index < config.layers; ++index)
    types.push_back(index > 2 && index % 2 == 1 ? LayerType::Sparse : LayerType::Heavy);
  return types;
}

Pools readPools(ModelConfig &config, LayerType type, const Rope &rope) {
  const bool sparse = type == LayerType::Sparse;
  const JsonField rates = config["compress_rates"];
  const JsonField older = config[sparse ? "compress_rate_csa" : "compress_rate_hca"];
  const JsonField rate =
      older ? older
            : rates[sparse ? "compressed_sparse_attention" : "heavily_compressed_attention"];
  Pools pools = {.stride = rate.integer({2, limits::kLayerStride}, sparse ? 4 : 128),
                 .runs = sparse ? 2 : 1,
                 .norm = config.norm("norm")};
  if (!std::has_single_bit(static_cast<uint64_t>(pools.stride)))
    rate.reject("expected a power of two");
  if (!sparse)
    return pools;
  pools.indexer = {.heads = config["index_n_heads"].integer({1, kMaxHeads}, 64),
                   .headDim = config["index_head_dim"].integer({1, kMaxHeadDim}, 128),
                   .topK = config["index_topk"].integer({1, kMaxSelectedKeys}, 512)};
  if (pools.indexer->headDim < rope.dim)
    config["index_head_dim"].reject(
        fmt::format("expected at least the {} entries that RoPE rotates", rope.dim));
  return pools;
}

/// Layers with pools have a base of their own, and only they are scaled.
Rope readLayerRope(ModelConfig &config, bool pooled, int64_t headDim) {
  const JsonField object =
      config[config["rope_scaling"].keys().empty() ? "rope_parameters" : "rope_scaling"];
  const bool isNested = object["main"].isObject() && object["compress"].isObject();
  const JsonField own = isNested || !pooled ? object[pooled ? "compress" : "main"] : object;
  const JsonField theta = config[pooled ? "compress_rope_theta" : "rope_theta"];
  const JsonField fraction = config["partial_rotary_factor"];
  const JsonField rotated = config["qk_rope_head_dim"];
  Rope rope = readRope(
      config,
      [&](std::string_view key) {
        if (isNested)
          return own[key];
        return key == "rope_theta" ? theta : key == "partial_rotary_factor" ? fraction : own[key];
      },
      headDim);
  if (rope.kind > Rope::Kind::Yarn)
    own.reject(
        "this type of model supports only RoPE of the kinds default, linear, llama3 and yarn");
  if (isNested) {
    for (const char *key : {"rope_theta", "partial_rotary_factor"})
      if (!own[key])
        own[key].reject("expected a number");
    return rope;
  }
  rope.theta = theta.number(kRopeThetas, pooled ? 160000 : 10000);
  if (rotated && !fraction)
    rope.dim = rotated.integer({2, headDim});
  if (rotated && rope.dim % 2 != 0)
    rotated.reject("expected an even number, since RoPE rotates pairs");
  if (rope.kind == Rope::Kind::Yarn && !rope.attentionFactor)
    rope.attentionFactor = 1;
  return rope;
}

TiedAttention readTiedAttention(ModelConfig &config, LayerType type) {
  expectOnly(config, "num_key_value_heads", "1");
  expectOnly(config, "attention_bias", "false");
  TiedAttention attention;
  static_cast<CachedAttention &>(attention) = readHeads(config);
  attention.name = "attn";
  attention.output = {"wo_b"};
  attention.sinks = "attn_sink";
  attention.window = config.options.slidingWindow.value_or(
      config["sliding_window"].integer({1, kMaxPositions}, 128));
  attention.queryRank = config["q_lora_rank"].integer({1, kMaxHiddenSize}, 1024);
  attention.queryNorm = config.norm("q_norm");
  attention.keyNorm = config.norm("kv_norm");
  attention.outputGroups = config["o_groups"].integer({1, kMaxHeads}, 8);
  attention.outputRank = config["o_lora_rank"].integer({1, kMaxHiddenSize}, 1024);
  if (const int64_t width = attention.heads * attention.keyDim; width % attention.outputGroups != 0)
    config["o_groups"].reject(fmt::format("expected a divisor of the heads' {} values", width));
  attention.rope = readLayerRope(config, type != LayerType::Sliding, attention.keyDim);
  if (type != LayerType::Sliding)
    attention.pools = readPools(config, type, *attention.rope);
  return attention;
}

Experts readMixture(ModelConfig &config) {
  expectOnly(config, "topk_method", R"("noaux_tc")");
  expectOnly(config, "norm_topk_prob", "true");
  for (const char *key : {"n_shared_experts", "n_group", "topk_group"})
    expectOnly(config, key, "1");
  GatedMlp mlp = readMlp(config);
  mlp.width = config["moe_intermediate_size"].integer(kExpertWidths, 2048);
  mlp.gate.name = "w1";
  mlp.down.name = "w2";
  mlp.up.name = "w3";
  mlp.activation.limit = static_cast<float>(config["swiglu_limit"].number({1e-6, 1e30}, 10));
  Experts experts = readExperts(config, expertCountOf(config, "n_routed_experts"), mlp, 256, 6);
  experts.name = "ffn";
  mlp.name = "shared_experts";
  mlp.setBiases(config["mlp_bias"].boolean(false));
  experts.shared = mlp;
  const JsonField score = config["scoring_func"];
  if (score && !score.is("sqrtsoftplus") && !score.is("sigmoid"))
    score.reject("expected sqrtsoftplus or sigmoid");
  experts.score =
      score.is("sigmoid") ? attnrt::ExpertScore::Sigmoid : attnrt::ExpertScore::SqrtSoftplus;
  experts.normalise = true;
  experts.scale = static_cast<float>(config["routed_scaling_factor"].number({1e-6, 1e6}, 1.5));
  experts.rankingBias = "bias";
  return experts;
}

/// Whether each layer's experts follow from the token alone.
std::vector<bool> readHashedLayers(ModelConfig &config) {
  std::vector<bool> hashed;
  if (const JsonField types = config["mlp_layer_types"])
    for (const JsonField &type : config.perLayer(types, /*more=*/true)) {
      hashed.push_back(type.is("hash_moe"));
      if (!type.is("hash_moe") && !type.is("moe"))
        type.reject("expected hash_moe or moe");
    }
  const size_t first = config["num_hash_layers"].integer({0, kMaxLayers}, 3);
  while (hashed.size() < config.layers)
    hashed.push_back(hashed.size() < first);
  return hashed;
}

ModelSpec describe(ModelConfig &config) {
  const Experts experts = readMixture(config);
  ModelSpec model = readDecoder(config, TiedAttention(), experts);
  model.streams = {.count = config["hc_mult"].integer({1, limits::kStreams}, 4),
                   .iterations =
                       config["hc_sinkhorn_iters"].integer({1, limits::kSinkhornIterations}, 20),
                   .epsilon = static_cast<float>(config["hc_eps"].number({0, 1}, 1e-6)),
                   .normEpsilon = model.finalNorm.epsilon};
  const std::vector<LayerType> types = readLayerTypes(config);
  const std::vector<bool> hashed = readHashedLayers(config);
  for (size_t index = 0; index < config.layers; ++index) {
    Layer &layer = model.layers[index];
    layer.mixer = {config.norm("attn_norm"), readTiedAttention(config, types[index])};
    Experts own = experts;
    own.biased = !hashed[index];
    if (hashed[index])
      own.byToken = {"tid2eid", config.vocabSize};
    layer.feedForward = {config.norm("ffn_norm"), own};
  }
  // As in transformers, which has no code for them.
  model.skippedModules.emplace_back("model.mtp");
  return model;
}

} // namespace

std::vector<Family> families::deepseek_v4() {
  return {{"deepseek_v4",
           "DeepseekV4",
           describe,
           {.vocabSize = 129280,
            .layers = 43,
            .heads = 64,
            .kvHeads = 1,
            .headDim = 512,
            .contextLength = 1048576,
            .ropeFraction = 0.125}}};
}

} // namespace attnc
