// What llama.cpp's converter does to each family, backwards. Where it drops a setting, the value
// here is the one that llama.cpp assumes. See "Adding an architecture" in docs/gguf.md.

#include "compiler/frontend/limits.h"
#include "compiler/gguf/common_parts.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace attnc::gguf {
namespace {

// Llama and its kin.

void llama(Translation &t) {
  const bool routed = t["expert_count"].integer({0, kMaxExperts}, 0) != 0;
  readPermutedDecoder(t, routed ? "mixtral" : "llama");
  if (!routed)
    return;
  readExperts(t, "num_local_experts", "mlp.experts.*.w1", "mlp.experts.*.w3", "mlp.experts.*.w2");
  t.name({{"ffn_gate_inp", "mlp.gate"}});
}

void llama4(Translation &t) {
  readDecoder(t, "llama4_text");
  readExperts(t, "num_local_experts", "feed_forward.experts.*.gate_proj",
              "feed_forward.experts.*.up_proj", "feed_forward.experts.*.down_proj");
  t.require({{"feed_forward_length", "intermediate_size_mlp"},
             {"expert_feed_forward_length", "intermediate_size"},
             {"interleave_moe_layer_step", "interleave_moe_layer_step"}});
  t.config["use_qk_norm"] = !t["expert_count"].equals("128"); // Maverick has none.
  if (t["attention.sliding_window"].equals("0")) {
    t.config["no_rope_layers"] = std::vector(t.layers, 1);
    t.config["layer_types"] = std::vector<std::string>(t.layers, "full_attention");
  }
  t.name({{"ffn_gate", "feed_forward.gate_proj"},
          {"ffn_up", "feed_forward.up_proj"},
          {"ffn_down", "feed_forward.down_proj"},
          {"ffn_gate_inp", "feed_forward.router"},
          {"ffn_gate_shexp", "feed_forward.shared_expert.gate_proj"},
          {"ffn_up_shexp", "feed_forward.shared_expert.up_proj"},
          {"ffn_down_shexp", "feed_forward.shared_expert.down_proj"}});
}

void mistral3(Translation &t) {
  const bool scalesQueries = t["attention.temperature_scale"].exists();
  readPermutedDecoder(t, scalesQueries ? "ministral3" : "mistral", /*logUnit=*/1);
  t.config["sliding_window"] = nullptr;
}

void smollm3(Translation &t) { readPermutedDecoder(t, "smollm3"); }

void granite(Translation &t) {
  readPermutedDecoder(t, "granite");
  t.config["attention_multiplier"] = 1 / std::sqrt(t.config["head_dim"].get<double>());
  t.copy({{"attention.scale", "attention_multiplier"},
          {"embedding_scale", "embedding_multiplier"},
          {"residual_scale", "residual_multiplier"},
          {"logit_scale", "logits_scaling"}});
}

/// OLMo 2 is OLMo 3 without windows.
void olmo2(Translation &t) {
  readDecoder(t, "olmo3");
  readWindows(t, 4);
  splitRopeByLayerType(t, t.config["rope_theta"]);
}

void phi3(Translation &t) {
  readDecoder(t, "phi3");
  if (const int64_t window = t["attention.sliding_window"].integer({0, kMaxPositions}, 0))
    t.config["sliding_window"] = window;
  t.copy({{"rope.scaling.original_context_length", "original_max_position_embeddings"}});
  t.name({{"attn_qkv", "self_attn.qkv_proj"}, {"ffn_up", "mlp.gate_up_proj"}});
}

void gptOss(Translation &t) {
  readDecoder(t, "gpt_oss");
  t.config["rope_parameters"]["truncate"] = false;
  readWindows(t, 2);
  readExperts(t, "num_local_experts");
  t.name({{"ffn_gate_inp", "mlp.router"}, {"attn_sinks.weight", "self_attn.sinks"}});
}

// Gemma.

void nameGemma(Translation &t) {
  t.copy({{"final_logit_softcapping", "final_logit_softcapping"}});
  t.name({{"ffn_norm", "pre_feedforward_layernorm"}});
}

/// Only the largest size scales its scores by another width than a head's.
void readOlderGemma(Translation &t, std::string_view modelType, int64_t layersOf27B) {
  const Heads heads = readDecoder(t, modelType);
  t.config["query_pre_attn_scalar"] = t.layers == layersOf27B ? t.hiddenSize / t.heads : heads.dim;
  nameGemma(t);
  t.subtractOneFromNorms();
}

void gemma2(Translation &t) {
  readOlderGemma(t, "gemma2", 46);
  readWindows(t, 2);
  t.copy({{"attn_logit_softcapping", "attn_logit_softcapping"}});
}

void gemma3(Translation &t) {
  readOlderGemma(t, "gemma3_text", 62);
  readWindows(t, 6);
  splitRopeByLayerType(t, 10000);
}

void gemma4(Translation &t) {
  const std::vector<bool> slides = readWindows(t, 6);
  const int64_t full = std::ranges::find(slides, false) - slides.begin();
  const int64_t sliding = std::ranges::find(slides, true) - slides.begin();
  const auto ofLayer = [&](std::string_view key, int64_t layer) {
    const JsonField value = t[key].isArray() ? t[key].element(layer % t.layers) : t[key];
    return value.integer({1, kMaxIntermediateSize});
  };
  const int64_t width = ofLayer("feed_forward_length", 0);
  t.config.update({{"model_type", "gemma4_text"},
                   {"intermediate_size", width},
                   {"use_double_wide_mlp", ofLayer("feed_forward_length", t.layers - 1) != width},
                   {"num_key_value_heads", ofLayer("attention.head_count_kv", sliding)},
                   {"attention_bias", t.anyLayerHas("attn_q.bias")},
                   {"attention_k_eq_v", !t.layerHas(full, "attn_v.weight")},
                   {"enable_moe_block", t.anyLayerHas("ffn_gate_inp.weight")}});
  if (t.config["attention_k_eq_v"] == true)
    t.config["num_global_key_value_heads"] = ofLayer("attention.head_count_kv", full);
  t.require({{"attention.key_length_swa", "head_dim"},
             {"attention.key_length", "global_head_dim"},
             {"attention.shared_kv_layers", "num_kv_shared_layers"},
             {"embedding_length_per_layer_input", "hidden_size_per_layer_input"}});
  if (t.has("per_layer_token_embd.weight"))
    t.config["vocab_size_per_layer_input"] = t.rowsOf("per_layer_token_embd.weight");

  // The pairs that do not turn have a huge divisor.
  Json rope = readScaledRope(t);
  if (const std::vector<float> divisors = t.takeNumbers("rope_freqs.weight"); !divisors.empty())
    rope.update({{"rope_type", "proportional"},
                 {"partial_rotary_factor", static_cast<double>(std::ranges::count(divisors, 1.0F)) /
                                               static_cast<double>(divisors.size())}});
  t.config["rope_parameters"] = std::move(rope);
  splitRopeByLayerType(t, 10000);
  for (const auto &[turned, all] : {KeyRule{"rope.dimension_count", "attention.key_length"},
                                    {"rope.dimension_count_swa", "attention.key_length_swa"}})
    if (t.size(turned, t.size(all)) != t.size(all))
      t[turned].reject("expected the length of a key");

  nameDecoder(t);
  nameGemma(t);
  t.name({{"per_layer_token_embd", "/model.embed_tokens_per_layer"},
          {"per_layer_model_proj", "/model.per_layer_model_projection"},
          {"per_layer_proj_norm", "/model.per_layer_projection_norm"},
          {"inp_gate", "per_layer_input_gate"},
          {"proj", "per_layer_projection"},
          {"post_norm", "post_per_layer_input_norm"},
          {"layer_output_scale.weight", "layer_scalar"}});
  if (t.config["enable_moe_block"] == false)
    return;
  readExperts(t, "num_experts", "experts.*.gate_proj", "experts.*.up_proj", "experts.*.down_proj");
  t.require({{"expert_used_count", "top_k_experts"},
             {"expert_feed_forward_length", "moe_intermediate_size"}});
  t.name({{"ffn_gate_inp", "router.proj"},
          {"ffn_gate_inp.scale", "router.scale"},
          {"ffn_down_exps.scale", "router.per_expert_scale"},
          {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
          {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
          {"post_ffw_norm_2", "post_feedforward_layernorm_2"}});
}

// Qwen.

void qwen2(Translation &t) { readDecoder(t, "qwen2"); }

void qwen3(Translation &t) { readDecoder(t, "qwen3"); }

void readQwenExperts(Translation &t, bool normalise) {
  readExperts(t, "num_experts");
  t.require({{"expert_feed_forward_length", "moe_intermediate_size"}});
  t.copy({{"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}});
  t.config["norm_topk_prob"] = normalise;
  t.name({{"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
          {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
          {"ffn_down_shexp", "mlp.shared_expert.down_proj"},
          {"ffn_gate_inp_shexp", "mlp.shared_expert_gate", {}, 0}});
}

void qwen2moe(Translation &t) {
  readDecoder(t, "qwen2_moe");
  t.config["qkv_bias"] = t.anyLayerHas("attn_q.bias");
  readQwenExperts(t, /*normalise=*/false);
}

void qwen3moe(Translation &t) {
  readDecoder(t, "qwen3_moe");
  readQwenExperts(t, /*normalise=*/true);
}

/// A key head serves a run of value heads in transformers. With `tiled`, the file has the first of
/// each run, then the second of each, and so on.
void readDeltaNets(Translation &t, std::string_view modelType, bool tiled) {
  readDecoder(t, modelType);
  const int64_t keyHeads = t.size("ssm.group_count");
  const int64_t keyDim = t.size("ssm.state_size");
  const int64_t heads = t.size("ssm.time_step_rank");
  const int64_t dim = std::max<int64_t>(t.size("ssm.inner_size") / heads, 1);
  const int64_t run = std::max<int64_t>(heads / keyHeads, 1);
  if (heads % keyHeads != 0)
    t["ssm.time_step_rank"].reject(fmt::format("expected a multiple of {}", keyHeads));
  t.config.update({{"linear_num_key_heads", keyHeads},
                   {"linear_key_head_dim", keyDim},
                   {"linear_num_value_heads", heads},
                   {"linear_value_head_dim", dim},
                   {"mtp_num_hidden_layers", t.predictionLayers}});
  t.require({{"ssm.conv_kernel", "linear_conv_kernel_dim"}});
  t["full_attention_interval"]; // The tensors tell.
  for (int64_t layer = 0; layer < t.layers; ++layer)
    t.config["layer_types"].push_back(t.layerHas(layer, "ssm_a") ? "linear_attention"
                                                                 : "full_attention");

  t.predictionModule = "mtp.layers";
  t.name({{"nextn.eh_proj", "/mtp.fc"},
          {"nextn.enorm", "/mtp.pre_fc_norm_embedding"},
          {"nextn.hnorm", "/mtp.pre_fc_norm_hidden"},
          {"nextn.shared_head_norm", "/mtp.norm"}});
  t.subtractOneFromNorms();

  const auto byHead = [&](int64_t width, int64_t before = 0) {
    const auto at = [=](int64_t row) {
      const int64_t head = (row - before) / width;
      return row < before ? row : row + (head % run * keyHeads + head / run - head) * width;
    };
    const int64_t rows = before + heads * width;
    return tiled && run > 1 ? Order{rows, rows, at} : Order();
  };
  const Order inputs = byHead(dim, 2 * keyHeads * keyDim);
  const auto logOfNegative = [](float decay) { return std::log(-decay); };
  t.name({{"attn_qkv", "linear_attn.in_proj_qkv", {inputs}},
          {"attn_gate", "linear_attn.in_proj_z", {byHead(dim)}},
          {"ssm_beta", "linear_attn.in_proj_b", {byHead(1)}},
          {"ssm_alpha", "linear_attn.in_proj_a", {byHead(1)}},
          {"ssm_ba", "linear_attn.in_proj_b", {partOfRuns(keyHeads, 2 * run, 0, run)}},
          {"ssm_ba", "linear_attn.in_proj_a", {partOfRuns(keyHeads, 2 * run, run, run)}},
          {"ssm_conv1d", "linear_attn.conv1d", {inputs}, 1},
          {"ssm_a", "linear_attn.A_log", {.rows = byHead(1), .value = logOfNegative}},
          {"ssm_dt.bias", "linear_attn.dt_bias", {byHead(1)}},
          {"ssm_norm", "linear_attn.norm"},
          {"ssm_out", "linear_attn.out_proj", {.columns = byHead(dim)}}});
}

void qwen35(Translation &t) { readDeltaNets(t, "qwen3_5_text", /*tiled=*/true); }

void qwen35moe(Translation &t) {
  readDeltaNets(t, "qwen3_5_moe_text", /*tiled=*/true);
  readQwenExperts(t, /*normalise=*/true);
}

/// The converter takes its packed projection apart, which leaves Qwen3.5's model. The first files
/// still have it whole.
void qwen3next(Translation &t) {
  const bool packed = t.anyLayerHas("ssm_in.weight");
  readDeltaNets(t, packed ? "qwen3_next" : "qwen3_5_moe_text", /*tiled=*/false);
  readQwenExperts(t, /*normalise=*/true);
  if (packed)
    t.name({{"ssm_in", "linear_attn.in_proj_qkvz"}, {"ssm_ba", "linear_attn.in_proj_ba"}});
}

// DeepSeek and GLM.

void readLatentDecoder(Translation &t, std::string_view modelType) {
  // Files that split the expansion give the latent's sizes under the plain keys.
  const bool split = t["attention.key_length_mla"].exists();
  const int64_t turned = t.size("rope.dimension_count");
  const int64_t queryRank = t["attention.q_lora_rank"].integer({0, kMaxHiddenSize}, 0);
  t.config.update(
      {{"model_type", modelType},
       {"qk_rope_head_dim", turned},
       {"qk_nope_head_dim",
        t.size(split ? "attention.key_length_mla" : "attention.key_length") - turned},
       {"v_head_dim", t.size(split ? "attention.value_length_mla" : "attention.value_length")},
       {"q_lora_rank", queryRank == 0 ? Json() : Json(queryRank)},
       {"attention_bias", t.anyLayerHas("attn_output.bias")},
       {"mlp_bias", t.anyLayerHas("ffn_up.bias")},
       {"rope_parameters", readRope(t, /*logUnit=*/0.1)}});
  t.require(
      {{"attention.kv_lora_rank", "kv_lora_rank"}, {"feed_forward_length", "intermediate_size"}});
  nameDecoder(t);
  t.name({{"attn_q_a", "self_attn.q_a_proj"},
          {"attn_q_a_norm", "self_attn.q_a_layernorm"},
          {"attn_q_b", "self_attn.q_b_proj"},
          {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
          {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
          {"attn_kv_b", "self_attn.kv_b_proj"}});
  readDeepseekExperts(t);
}

void mistral4(Translation &t) {
  readLatentDecoder(t, "mistral4");
  // From transformers' files, the converter drops it.
  if (Json &rope = t.config["rope_parameters"]; rope["rope_type"] == "yarn")
    rope.emplace("llama_4_scaling_beta", 0.1);
}

/// Also V3, Kimi-K2, GLM-4.7-Flash, and Mistral 4 from its publisher's own files.
void deepseek2(Translation &t) {
  if (t["attention.temperature_scale"])
    return mistral4(t);
  const bool biased = t.anyLayerHas("exp_probs_b.bias");
  readLatentDecoder(t, biased ? "deepseek_v3" : "deepseek_v2");
  if (!biased)
    t.config["topk_method"] = t.config["n_group"] == 1 ? "greedy" : "group_limited_greedy";
}

void requireIndexer(Translation &t) {
  t.require({{"attention.indexer.head_count", "index_n_heads"},
             {"attention.indexer.key_length", "index_head_dim"},
             {"attention.indexer.top_k", "index_topk"}});
}

void readSparseDecoder(Translation &t, std::string_view modelType) {
  readLatentDecoder(t, modelType);
  requireIndexer(t);
  t.name({{"indexer.attn_q_b", "self_attn.indexer.wq_b"},
          {"indexer.attn_k", "self_attn.indexer.wk"},
          {"indexer.k_norm", "self_attn.indexer.k_norm"},
          {"indexer.proj", "self_attn.indexer.weights_proj"}});
}

void deepseek32(Translation &t) { readSparseDecoder(t, "deepseek_v32"); }

void glmDsa(Translation &t) {
  readSparseDecoder(t, "glm_moe_dsa");
  const JsonField selects = t["attention.indexer.types"];
  for (int64_t layer = 0; layer < t.layers; ++layer)
    t.config["indexer_types"].push_back(
        selects.element(layer).boolean(t.layerHas(layer, "indexer.proj.weight")) ? "full"
                                                                                 : "shared");
}

void glm4moe(Translation &t) {
  readDecoder(t, "glm4_moe");
  t.config["use_qk_norm"] = t.anyLayerHas("attn_q_norm.weight");
  readDeepseekExperts(t);
}

/// With the names that DeepSeek publishes it under.
void deepseek4(Translation &t) {
  t.config.update({{"model_type", "deepseek_v4"}, {"rope_parameters", readScaledRope(t)}});
  t.require({{"attention.key_length", "head_dim"},
             {"rope.dimension_count", "qk_rope_head_dim"},
             {"attention.q_lora_rank", "q_lora_rank"},
             {"attention.sliding_window", "sliding_window"},
             {"attention.output_group_count", "o_groups"},
             {"attention.output_lora_rank", "o_lora_rank"},
             {"attention.compress_rope_freq_base", "compress_rope_theta"},
             {"hyper_connection.count", "hc_mult"},
             {"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"},
             {"hyper_connection.epsilon", "hc_eps"},
             {"hash_layer_count", "num_hash_layers"}});
  requireIndexer(t);
  for (const JsonField &ratio : t["attention.compress_ratios"].elements(kMaxLayers))
    t.config["compress_ratios"].push_back(ratio.integer({0, kMaxPositions}));
  const double limit = t["swiglu_clamp_exp"].element(0).number({0, 1e30});
  t.config["swiglu_limit"] = limit;
  for (const char *key : {"swiglu_clamp_exp", "swiglu_clamp_shexp"})
    for (const JsonField &entry : t[key].elements(kMaxLayers))
      if (entry.number({0, 1e30}) != limit)
        entry.reject("expected one limit for all experts and layers");
  readDeepseekExperts(t);
  readExperts(t, "n_routed_experts", "ffn.experts.*.w1", "ffn.experts.*.w3", "ffn.experts.*.w2");
  t.name({{"token_embd", "/model.embed_tokens"},
          {"output_norm", "/model.norm"},
          {"output", "/lm_head"},
          {"output_hc_fn.weight", "/model.hc_head_fn"},
          {"output_hc_base.weight", "/model.hc_head_base"},
          {"output_hc_scale.weight", "/model.hc_head_scale"},
          {"hc_attn_fn.weight", "hc_attn_fn"},
          {"hc_attn_base.weight", "hc_attn_base"},
          {"hc_attn_scale.weight", "hc_attn_scale"},
          {"hc_ffn_fn.weight", "hc_ffn_fn"},
          {"hc_ffn_base.weight", "hc_ffn_base"},
          {"hc_ffn_scale.weight", "hc_ffn_scale"},
          {"attn_norm", "attn_norm"},
          {"attn_sinks.weight", "attn.attn_sink"},
          {"attn_q_a", "attn.wq_a"},
          {"attn_q_a_norm", "attn.q_norm"},
          {"attn_q_b", "attn.wq_b"},
          {"attn_kv", "attn.wkv"},
          {"attn_kv_a_norm", "attn.kv_norm"},
          {"attn_output_a", "attn.wo_a"},
          {"attn_output_b", "attn.wo_b"},
          {"attn_compressor_kv", "attn.compressor.wkv"},
          {"attn_compressor_gate", "attn.compressor.wgate"},
          {"attn_compressor_norm", "attn.compressor.norm"},
          {"attn_compressor_ape.weight", "attn.compressor.ape"},
          {"indexer.attn_q_b", "attn.indexer.wq_b"},
          {"indexer.proj", "attn.indexer.weights_proj"},
          {"indexer_compressor_kv", "attn.indexer.compressor.wkv"},
          {"indexer_compressor_gate", "attn.indexer.compressor.wgate"},
          {"indexer_compressor_norm", "attn.indexer.compressor.norm"},
          {"indexer_compressor_ape.weight", "attn.indexer.compressor.ape"},
          {"ffn_norm", "ffn_norm"},
          {"ffn_gate_inp", "ffn.gate"},
          {"ffn_gate_tid2eid.weight", "ffn.gate.tid2eid"},
          {"exp_probs_b.bias", "ffn.gate.bias"},
          {"ffn_gate_shexp", "ffn.shared_experts.w1"},
          {"ffn_up_shexp", "ffn.shared_experts.w3"},
          {"ffn_down_shexp", "ffn.shared_experts.w2"}});
}

constexpr std::pair<std::string_view, Describe> kArchitectures[] = {
    {"deepseek2", deepseek2}, {"deepseek32", deepseek32}, {"deepseek4", deepseek4},
    {"gemma2", gemma2},       {"gemma3", gemma3},         {"gemma4", gemma4},
    {"glm-dsa", glmDsa},      {"glm4moe", glm4moe},       {"gpt-oss", gptOss},
    {"granite", granite},     {"llama", llama},           {"llama4", llama4},
    {"mistral3", mistral3},   {"mistral4", mistral4},     {"olmo2", olmo2},
    {"phi3", phi3},           {"qwen2", qwen2},           {"qwen2moe", qwen2moe},
    {"qwen3", qwen3},         {"qwen35", qwen35},         {"qwen35moe", qwen35moe},
    {"qwen3moe", qwen3moe},   {"qwen3next", qwen3next},   {"smollm3", smollm3}};

} // namespace

attnrt::Result<Describe> findArchitecture(const JsonField &name) {
  std::vector<std::string_view> supported;
  for (const auto &[known, describe] : kArchitectures) {
    if (name.is(known))
      return describe;
    supported.push_back(known);
  }
  name.reject(fmt::format("expected a supported one: {}", fmt::join(supported, ", ")));
  return name.status().error();
}

} // namespace attnc::gguf
