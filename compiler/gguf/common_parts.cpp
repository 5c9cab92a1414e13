#include "compiler/gguf/common_parts.h"

#include "compiler/frontend/limits.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace attnc::gguf {
namespace {

/// RoPE turns adjacent columns in llama.cpp's Llama, and a head's two halves in transformers'.
Order unpaired(int64_t heads, int64_t dim) {
  const int64_t half = std::max<int64_t>(dim / 2, 1);
  return {heads * dim, heads * dim, [=](int64_t row) {
            const int64_t within = row % dim;
            return row - within + within % half * 2 + within / half;
          }};
}

} // namespace

Order partOfRuns(int64_t runs, int64_t length, int64_t start, int64_t count) {
  return {runs * length, runs * count,
          [=](int64_t row) { return row / count * length + start + row % count; }};
}

void nameDecoder(Translation &t) {
  t.name({{"token_embd", "/model.embed_tokens"},
          {"output_norm", "/model.norm"},
          {"output", "/lm_head"},
          {"attn_norm", "input_layernorm"},
          {"attn_q", "self_attn.q_proj"},
          {"attn_k", "self_attn.k_proj"},
          {"attn_v", "self_attn.v_proj"},
          {"attn_q_norm", "self_attn.q_norm"},
          {"attn_k_norm", "self_attn.k_norm"},
          {"attn_output", "self_attn.o_proj"},
          {"ffn_norm", "post_attention_layernorm"},
          {"post_attention_norm", "post_attention_layernorm"},
          {"post_ffw_norm", "post_feedforward_layernorm"},
          {"ffn_gate", "mlp.gate_proj"},
          {"ffn_up", "mlp.up_proj"},
          {"ffn_down", "mlp.down_proj"},
          {"nextn.eh_proj", "eh_proj"},
          {"nextn.enorm", "enorm"},
          {"nextn.hnorm", "hnorm"},
          {"nextn.embed_tokens", "embed_tokens"},
          {"nextn.shared_head_norm", "shared_head.norm"},
          {"nextn.shared_head_head", "shared_head.head"}});
}

Json readScaledRope(Translation &t, double logUnit) {
  // Outside the object, the base outlives a --set rope_scaling.
  t.config["rope_theta"] = 10000;
  t.copy({{"rope.freq_base", "rope_theta"}});
  Json rope = {{"rope_type", "default"}};
  const JsonField kind = t["rope.scaling.type"];
  const JsonField stated =
      t[t["rope.scaling.factor"] ? "rope.scaling.factor" : "rope.scale_linear"];
  const double factor = stated.number({0, 1e15}, 0);
  if (kind && !kind.is("none") && !kind.is("linear") && !kind.is("yarn") && !kind.is("longrope"))
    kind.reject("expected none, linear, yarn or longrope");
  if (factor == 0 || kind.is("none") || kind.is("longrope"))
    return rope;
  rope["rope_type"] = kind.text("linear");
  rope["factor"] = factor;
  if (!kind.is("yarn"))
    return rope;
  t.copy({{"rope.scaling.original_context_length", "original_max_position_embeddings"},
          {"rope.scaling.yarn_attn_factor", "attention_factor"},
          {"rope.scaling.yarn_beta_fast", "beta_fast"},
          {"rope.scaling.yarn_beta_slow", "beta_slow"}},
         &rope);
  if (logUnit != 0) {
    const double mscale = t["rope.scaling.yarn_log_multiplier"].number({0, 1e3}, 0) / logUnit;
    rope["mscale_all_dim"] = mscale;
    rope["mscale"] = mscale;
    t.copy({{"attention.temperature_scale", "llama_4_scaling_beta"}}, &rope);
    t["attention.temperature_length"]; // the original context again
  }
  return rope;
}

Json readRope(Translation &t, double logUnit) {
  Json rope = readScaledRope(t, logUnit);
  const bool switches = t.has("rope_factors_long.weight");
  const auto late = t.takeNumbers(switches ? "rope_factors_long.weight" : "rope_freqs.weight");
  if (late.empty())
    return rope;
  if (rope.contains("factor") && rope["factor"] != 1)
    t["rope.scaling.factor"].reject("scaling both by it and by a tensor is not supported");
  rope["rope_type"] = "longrope";
  rope["long_factor"] = late;
  rope["short_factor"] = switches ? t.takeNumbers("rope_factors_short.weight") : late;
  rope["attention_factor"] = t["rope.scaling.attn_factor"].number({1e-6, 1e6}, 1);
  rope["original_max_position_embeddings"] =
      t["rope.scaling.original_context_length"].integer({1, kMaxPositions}, t.contextLength);
  return rope;
}

Heads readDecoder(Translation &t, std::string_view modelType, double logUnit) {
  const Heads heads = {t.size("attention.head_count_kv", t.heads),
                       t.size("attention.key_length", t.hiddenSize / t.heads)};
  t.config["model_type"] = modelType;
  t.config["num_key_value_heads"] = heads.keys;
  t.config["head_dim"] = heads.dim;
  t.config["attention_bias"] = t.anyLayerHas("attn_q.bias");
  t.config["mlp_bias"] = t.anyLayerHas("ffn_up.bias");
  t.copy({{"feed_forward_length", "intermediate_size"}});
  t.config["rope_parameters"] = readRope(t, logUnit);
  t.config["partial_rotary_factor"] =
      static_cast<double>(t.size("rope.dimension_count", heads.dim)) /
      static_cast<double>(heads.dim);
  nameDecoder(t);
  return heads;
}

void readPermutedDecoder(Translation &t, std::string_view modelType, double logUnit) {
  const Heads heads = readDecoder(t, modelType, logUnit);
  t.changeOf("attn_q").rows = unpaired(t.heads, heads.dim);
  t.changeOf("attn_k").rows = unpaired(heads.keys, heads.dim);
}

std::vector<bool> readWindows(Translation &t, int64_t period) {
  const int64_t window = t["attention.sliding_window"].integer({0, kMaxPositions}, 0);
  const JsonField pattern = t["attention.sliding_window_pattern"];
  if (!pattern.isArray())
    period = pattern.integer({1, kMaxLayers}, period);
  else if (std::ssize(*pattern.json()) != t.layers)
    pattern.reject(fmt::format("expected a flag for each of the {} layers", t.layers));
  std::vector<bool> slides;
  for (int64_t layer = 0; layer < t.layers; ++layer) {
    slides.push_back(window != 0 && (pattern.isArray() ? pattern.element(layer).boolean(false)
                                                       : (layer + 1) % period != 0));
    t.config["layer_types"].push_back(slides.back() ? "sliding_attention" : "full_attention");
  }
  if (window != 0)
    t.config["sliding_window"] = window;
  return slides;
}

void splitRopeByLayerType(Translation &t, const Json &slidingTheta) {
  Json sliding = {{"rope_type", "default"}, {"rope_theta", slidingTheta}};
  t.copy({{"rope.freq_base_swa", "rope_theta"}}, &sliding);
  Json full = t.config["rope_parameters"];
  full["rope_theta"] = t.config["rope_theta"];
  t.config.erase("rope_theta");
  t.config["rope_parameters"] = {{"full_attention", full}, {"sliding_attention", sliding}};
}

void readExperts(Translation &t, std::string_view countKey, std::string_view gate,
                 std::string_view up, std::string_view down) {
  t.require({{"expert_count", countKey}, {"expert_used_count", "num_experts_per_tok"}});
  const int64_t width = t.size("expert_feed_forward_length", 1);
  t.name({{"ffn_gate_exps", gate},
          {"ffn_up_exps", up},
          {"ffn_down_exps", down},
          {"ffn_gate_up_exps", gate, {partOfRuns(1, 2 * width, 0, width)}},
          {"ffn_gate_up_exps", up, {partOfRuns(1, 2 * width, width, width)}}});
}

void readExperts(Translation &t, std::string_view countKey) {
  readExperts(t, countKey, "mlp.experts.*.gate_proj", "mlp.experts.*.up_proj",
              "mlp.experts.*.down_proj");
  t.name({{"ffn_gate_inp", "mlp.gate"}});
}

void readDeepseekExperts(Translation &t) {
  t.config.update({{"n_shared_experts", 0},
                   {"first_k_dense_replace", 0},
                   {"norm_topk_prob", false},
                   {"num_nextn_predict_layers", t.predictionLayers}});
  t.copy({{"expert_shared_count", "n_shared_experts"},
          {"leading_dense_block_count", "first_k_dense_replace"},
          {"expert_weights_norm", "norm_topk_prob"}});
  // Here a 0 is a value that was not set.
  for (const auto &[stored, name] : {KeyRule{"expert_group_count", "n_group"},
                                     {"expert_group_used_count", "topk_group"},
                                     {"expert_weights_scale", "routed_scaling_factor"}}) {
    const double value = t[stored].number({0, 1e6}, 0);
    t.config[std::string(name)] = value == 0 ? 1 : value;
  }
  constexpr std::array kScores = {"", "softmax", "sigmoid", "softmax", "sqrtsoftplus"};
  if (const int64_t score = t["expert_gating_func"].integer({0, 4}, 0); score != 0)
    t.config["scoring_func"] = kScores[score];
  if (t["expert_count"].integer({0, kMaxExperts}, 0) == 0) {
    t.config["n_routed_experts"] = nullptr;
    return;
  }
  readExperts(t, "n_routed_experts");
  t.require({{"expert_feed_forward_length", "moe_intermediate_size"}});
  t.name({{"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
          {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
          {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
          {"ffn_down_shexp", "mlp.shared_experts.down_proj"}});
}

} // namespace attnc::gguf
