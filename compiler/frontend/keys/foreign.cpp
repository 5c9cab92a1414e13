// What a config has that belongs to another type of model. transformers ignores it, and so may we,
// but only in a model that really is of the type that it is compiled as.

#include "compiler/frontend/keys/keys.h"

#include <algorithm>
#include <cctype>
#include <ranges>

namespace attnc {
namespace {

/// Keys, between spaces, and the value besides null with which they change nothing.
struct Keys {
  std::string_view neutral;
  std::string_view names;
};

/// Some code applies these to a model of any type.
constexpr Keys kRefused[] = {{"true", "is_causal"},
                             {"{}", "attention_chunk_size per_layer_config"},
                             {"null", "window_attn_skip_freq swa_rope_theta"},
                             {R"("model.safetensors")", "transformers_weights"}};

/// From the decoders of transformers 5.17, and from the code of MiniCPM and nanotron. A key that
/// only shapes tensors is left to the checkpoint's check.
constexpr Keys kForeign[] = {
    {"1", "attention_in_multiplier attention_out_multiplier attention_value_scale "
          "embedding_multiplier embedding_scale full_attn_alpha_factor full_attn_beta_factor "
          "hc_mult key_multiplier lm_head_multiplier logit_scale logits_mup_width_multiplier "
          "logits_scaling mlp_alpha_factor mlp_beta_factor moe_routed_scaling_factor "
          "residual_multiplier route_scale router_scaling_factor scale_emb"},
    {"0", "attn_logit_softcapping final_logit_softcapping moe_num_experts "
          "moe_router_logit_softcapping n_routed_experts num_experts num_kv_shared_layers "
          "num_local_experts shared_expert_intermediate_size shared_intermediate_size "
          "zero_expert_num"},
    {"false", "attention_k_eq_v attn_temperature_tuning enable_moe_block is_moe "
              "moe_apply_router_weight_on_input mup_enabled parallel_attn prefix_lm "
              "rope_interleave rope_interleaved use_bidirectional_attention use_parallel_residual "
              "use_post_norm use_qk_norm qk_layernorm"},
    {R"("silu")", "hidden_activation"},
    {R"("rope")", "position_embedding_type"},
    {"null", "activation_sparsity_pattern attention_multiplier attn_layer_indices "
             "attn_layer_period clip_qkv compress_rates cross_attention_layers dim_model_base "
             "global_attn_every_n_layers index_topk indexer_types keep_window_size kv_lora_rank "
             "layer_norm_eps layer_norm_epsilon layer_rope_theta layers_block_type "
             "local_layer_ids mlp_multipliers no_rope_layer_interval no_rope_layers norm_eps "
             "norm_epsilon query_pre_attn_scalar rope_local_base_freq rotary_dim rotary_pct "
             "scale_depth sliding_window_pattern sliding_window_size swiglu_alpha swiglu_limit "
             "unpadded_vocab_size"}};

/// These have Llama's tensors and keys, but their RoPE rotates adjacent pairs.
constexpr std::string_view kLookAlikes[] = {"Ernie4_5", "Helium"};

std::vector<JsonField> findUnread(ModelConfig &config, std::span<const Keys> table) {
  std::vector<JsonField> found;
  for (const auto &[neutral, names] : table)
    for (const auto word : std::views::split(names, ' '))
      if (const std::string_view name(word.begin(), word.end()); !config.hasRead(name))
        if (const JsonField key = config[name]; key && !key.equals(neutral))
          found.push_back(key);
  return found;
}

/// Early checkpoints say "LLaMAForCausalLM".
bool isClassOf(std::string_view name, std::string_view architecture) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  const std::string_view rest = name.substr(std::min(architecture.size(), name.size()));
  return std::ranges::equal(name.substr(0, architecture.size()), architecture, {}, lower, lower) &&
         (rest.starts_with("For") || rest.starts_with("Model") || rest.starts_with("TextModel"));
}

} // namespace

bool checkArchitecture(const JsonField &file, const Family &family, const Warn &warn) {
  const std::vector<JsonField> names = file["architectures"].items();
  if (names.empty() || !names[0].isText() || isClassOf(names[0].text(), family.architecture))
    return false;
  for (const std::string_view other : kLookAlikes)
    if (isClassOf(names[0].text(), other)) {
      names[0].reject(fmt::format("its RoPE is not that of a {} model", family.modelType));
      return true;
    }
  warn(fmt::format("{}, but the model is compiled as {}; a difference that neither its keys nor "
                   "its tensors show would go unnoticed",
                   names[0].describe(), family.modelType));
  return true;
}

void passOver(const ModelConfig &config, const JsonField &key, std::string_view reason) {
  if (config.options.relabelled)
    key.reject(fmt::format("that changes the result, and {}. To go without it, add --set {}=null",
                           reason, key.path()));
  else
    config.warn(fmt::format("{}, but {}", key.describe(), reason));
}

void checkForeignKeys(ModelConfig &config) {
  for (const JsonField &key : findUnread(config, kRefused))
    key.reject("this setting is not supported for this type of model");
  for (const JsonField &key : findUnread(config, kForeign))
    passOver(config, key, "this type of model does not apply it");
}

} // namespace attnc
