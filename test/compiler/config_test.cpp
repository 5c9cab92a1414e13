#include "compiler/frontend/config.h"
#include "test/compiler/folder.h"

#include <fmt/format.h>

namespace attnc::test {
namespace {

class Config : public FolderTest {
protected:
  attnrt::Result<ModelSpec> read(const std::string &type, const std::string &keys,
                                 const std::vector<attnrt::Override> &overrides = {}) {
    const std::string text =
        R"({"model_type": ")" + type + '"' + (keys.empty() ? "" : ", ") + keys + "}";
    return readModelSpec(valueOf(attnrt::JsonField::read(save("config.json", text), overrides)),
                         {folder}, warn);
  }

  ModelSpec spec(const std::string &type, const std::string &keys = "") {
    return valueOf(read(type, keys));
  }

  std::vector<int64_t> windows(const std::string &type, const std::string &keys) {
    std::vector<int64_t> sizes;
    for (Layer &layer : spec(type, R"("num_hidden_layers": 3, )" + keys).layers)
      sizes.push_back(layer.attention().window);
    return sizes;
  }
};

using Sizes = std::vector<int64_t>;

template <class Part = Attention>
Part mixerOf(const ModelSpec &model) {
  return std::get<Part>(model.layers.front().mixer.part);
}

GatedMlp mlpOf(const ModelSpec &model) {
  return std::get<GatedMlp>(model.layers.front().feedForward.part);
}

Rope ropeOf(ModelSpec model, size_t layer = 0) {
  return model.layers[layer].attention().rope.value();
}

Sizes sizesOf(ModelSpec model) {
  const CachedAttention &attention = model.layers.front().attention();
  return {model.vocabSize, model.hiddenSize,  mlpOf(model).width, std::ssize(model.layers),
          attention.heads, attention.kvHeads, attention.keyDim,   model.contextLength};
}

TEST_F(Config, AbsentKeysHaveTheDefaultsOfTransformers) {
  EXPECT_EQ(sizesOf(spec("llama")), (Sizes{32000, 4096, 11008, 32, 32, 32, 128, 2048}));
  EXPECT_EQ(sizesOf(spec("mistral")), (Sizes{32000, 4096, 14336, 32, 32, 8, 128, 131072}));
  EXPECT_EQ(sizesOf(spec("qwen2")), (Sizes{151936, 4096, 22016, 32, 32, 32, 128, 32768}));
  EXPECT_EQ(mixerOf(spec("qwen3", R"("hidden_size": 1024)")).keyDim, 128);
  EXPECT_EQ(mixerOf(spec("qwen2", R"("hidden_size": 1024)")).keyDim, 32);
  EXPECT_EQ(mixerOf(spec("mistral", R"("num_key_value_heads": null)")).kvHeads, 32);
  EXPECT_EQ(spec("llama").finalNorm.epsilon, 1e-6F);
}

TEST_F(Config, NewerFamiliesHaveTheDefaultsOfTransformers) {
  EXPECT_EQ(sizesOf(spec("granite")), (Sizes{32000, 4096, 11008, 32, 32, 32, 128, 2048}));
  EXPECT_EQ(mixerOf(spec("granite")).scale, 1);
  EXPECT_EQ(sizesOf(spec("smollm3")), (Sizes{128256, 2048, 11008, 36, 16, 4, 128, 32768}));
  EXPECT_TRUE(spec("smollm3").tiedEmbeddings);
  EXPECT_EQ(ropeOf(spec("smollm3"), 2).theta, 2e6);
  EXPECT_FALSE(spec("smollm3").layers[3].attention().rope);
  EXPECT_EQ(sizesOf(spec("olmo3")), (Sizes{50304, 4096, 11008, 32, 32, 32, 128, 2048}));
  EXPECT_EQ(spec("olmo3").layers[2].attention().window, 4096);
  EXPECT_EQ(spec("olmo3").layers[3].attention().window, 0);
}

TEST_F(Config, GemmaHasTheDefaultsOfTransformers) {
  EXPECT_EQ(sizesOf(spec("gemma3_text")), (Sizes{262208, 2304, 9216, 26, 8, 4, 256, 131072}));
  EXPECT_EQ(ropeOf(spec("gemma3_text"), 4).theta, 1e4);
  EXPECT_EQ(ropeOf(spec("gemma3_text"), 5).theta, 1e6);
  EXPECT_EQ(spec("gemma2").logitCap, 30);
  EXPECT_EQ(spec("gemma2", R"("final_logit_softcapping": null)").logitCap, 0);
  ModelSpec four = spec("gemma4_text");
  EXPECT_EQ(four.layers[4].attention().window, 512);
  EXPECT_EQ(four.layers[5].attention().keyDim, 512);
  EXPECT_EQ(ropeOf(four, 5).rotatedPairs, 64);
  EXPECT_EQ(warnings, "");
}

TEST_F(Config, AReaderOfADenseCacheHasNoMoba) {
  ModelSpec model = spec("gemma4_text", R"("num_hidden_layers": 12, "num_kv_shared_layers": 6,
                                           "moba": {"dense_layers": [5]})");
  EXPECT_FALSE(model.layers[11].attention().moba);
}

TEST_F(Config, SomeFamiliesAssumeAWholeRope) {
  EXPECT_EQ(ropeOf(spec("gpt_oss")).factor, 32);
  EXPECT_EQ(ropeOf(spec("gpt_oss", R"("rope_parameters": {})")).factor, 1);
  EXPECT_EQ(mixerOf(spec("ministral3")).sharpening->period, 16384);
  EXPECT_NEAR(mixerOf<LatentAttention>(spec("mistral4")).scale, 0.194970, 1e-6);
  EXPECT_EQ(ropeOf(spec("glm4_moe", R"("head_dim": 128)")).dim, 64);
}

TEST_F(Config, AWrapperIsItsTextModel) {
  const ModelSpec model =
      spec("mistral3", R"("dtype": "bfloat16", "text_config": {"vocab_size": 9})");
  EXPECT_EQ(model.modelType, "mistral");
  EXPECT_EQ(model.vocabSize, 9);
  EXPECT_EQ(model.declaredType, attnrt::WeightType::BF16);
  EXPECT_TRUE(mentions(warnings, "only its text model"));
  EXPECT_FALSE(spec("gemma3", R"("tie_word_embeddings": false, "text_config": {})").tiedEmbeddings);
  EXPECT_TRUE(failsWith(read("llama4", ""), "'text_config' is missing"));
  EXPECT_TRUE(failsWith(read("gemma3", R"("text_config": {"model_type": "gemma3"})"),
                        "'text_config.model_type' is"));
}

TEST_F(Config, RefusesWhatTheNewerFamiliesCannotDoByName) {
  const std::array<const char *, 3> cases[] = {
      {"gemma3_text", R"("use_bidirectional_attention": true)", "bidirectional"},
      {"gemma3_text", R"("hidden_activation": "gelu")", "'hidden_activation' is"},
      {"gemma4_text", R"("use_bidirectional_attention": "all")", "bidirectional"},
      {"gemma4_text", R"("vocab_size_per_layer_input": 9)", "'vocab_size_per_layer_input' is 9"},
      {"gemma4_text", R"("num_kv_shared_layers": 27)", "layer 5 has no earlier one"},
      {"gemma4_text", R"("per_layer_config": {"05": {"skip": ["mlp"]}})", "may differ"},
      {"gemma4_text", R"("per_layer_config": {"30": {}})", "a layer's number"},
      {"gemma4_text", R"("enable_moe_block": true)", "'num_experts' is missing"},
      {"llama4_text", R"("rope_scaling": {"type": "yarn", "factor": 2})", "'use_qk_norm'"},
      {"llama4_text", R"("attention_chunk_size": null)", "'attention_chunk_size' is null"},
      {"gpt_oss", R"("swiglu_limit": 9)", "'swiglu_limit' is 9"},
      {"glm4_moe", R"("head_dim": 6)", "3 of a head's 6 entries"},
      {"glm4_moe_lite", R"("first_k_dense_replace": 3)", "'first_k_dense_replace' is 3"},
      {"glm_moe_dsa", R"("num_hidden_layers": 2, "index_topk_pattern": "SF")", "layer 0 shares"},
      {"mistral4", R"("rope_parameters": {"partial_rotary_factor": 0.25})", "qk_rope_head_dim"},
      {"phi3", R"("rope_scaling": {"type": "yarn", "factor": 2})", "longrope"}};
  for (const auto &[type, keys, message] : cases)
    EXPECT_TRUE(failsWith(read(type, keys), message)) << type << ": " << keys;
}

TEST_F(Config, Olmo3HasRopeForEachTypeOfLayer) {
  const ModelSpec nested = spec("olmo3", R"("rope_parameters": {
      "sliding_attention": {"rope_type": "default", "rope_theta": 300},
      "full_attention": {"rope_type": "linear", "factor": 2, "rope_theta": 700}})");
  EXPECT_EQ(ropeOf(nested, 0).theta * ropeOf(nested, 0).factor, 300);
  EXPECT_EQ(ropeOf(nested, 3).theta * ropeOf(nested, 3).factor, 1400);
  EXPECT_EQ(warnings, "");
  const ModelSpec older = spec("olmo3", R"("rope_theta": 700)");
  EXPECT_EQ(ropeOf(older, 0).theta, 5e5);
  EXPECT_EQ(ropeOf(older, 3).theta, 700);
  EXPECT_TRUE(mentions(warnings, "the sliding layers keep the default"));
  EXPECT_EQ(ropeOf(spec("olmo3", R"("rope_scaling": {"type": "linear", "factor": 4})"), 3).factor,
            1);
  EXPECT_TRUE(mentions(warnings, "reads only 'rope_type'"));
  EXPECT_TRUE(failsWith(read("olmo3", R"("rope_parameters": {"rope_theta": 700})"),
                        "'rope_parameters.rope_theta' is 700"));
}

TEST_F(Config, AnotherFamilysKeysAreRefusedInARelabelledModel) {
  const std::string other = R"("architectures": ["OtherForCausalLM"], )";
  const std::pair<std::string, std::string> cases[] = {{"residual_multiplier", "0.22"},
                                                       {"attention_multiplier", "1"},
                                                       {"no_rope_layers", "[1, 0]"},
                                                       {"final_logit_softcapping", "30"},
                                                       {"query_pre_attn_scalar", "256"},
                                                       {"clip_qkv", "8"},
                                                       {"hidden_activation", R"("gelu")"},
                                                       {"scale_depth", "1.4"},
                                                       {"use_qk_norm", "true"},
                                                       {"num_local_experts", "8"},
                                                       {"sliding_window", "4096"}};
  for (const auto &[key, value] : cases) {
    const std::string keys = fmt::format(R"("{}": {})", key, value);
    EXPECT_TRUE(failsWith(read("llama", other + keys), "--set " + key + "=null"));
    EXPECT_TRUE(read("llama", other + keys, {{"--set", key, "null"}})) << key;
    // transformers loads this one, and ignores the key.
    EXPECT_TRUE(read("llama", R"("architectures": ["LLaMAForCausalLM"], )" + keys)) << key;
    EXPECT_TRUE(mentions(warnings, "'" + key + "' is"));
  }
  EXPECT_TRUE(read("llama", other + R"("residual_multiplier": 1.0, "sliding_window": 9,
                                       "use_sliding_window": false)"));
  EXPECT_TRUE(mentions(warnings, "but the model is compiled as llama"));
  EXPECT_TRUE(read("granite", other + R"("residual_multiplier": 0.22)"));
  EXPECT_TRUE(failsWith(read("granite", other + R"("no_rope_layer_interval": 4)"), "interval"));
  EXPECT_TRUE(failsWith(read("deepseek_v3", other + R"("index_topk": 64)"), "'index_topk' is 64"));
  EXPECT_TRUE(failsWith(read("llama", R"("architectures": ["HeliumForCausalLM"])"), "its RoPE"));
}

TEST_F(Config, FamiliesDecideWhichBiasKeysCount) {
  const auto biases = [&](const std::string &type, const std::string &keys) {
    const ModelSpec model = spec(type, keys);
    return Sizes{mixerOf(model).key.projection.biased, mixerOf(model).output.biased,
                 mlpOf(model).up.biased};
  };
  const std::string all = R"("attention_bias": true, "mlp_bias": true)";
  EXPECT_EQ(biases("llama", all), (Sizes{1, 1, 1}));
  EXPECT_EQ(biases("mistral", all), (Sizes{0, 0, 0}));
  EXPECT_EQ(biases("qwen2", R"("attention_bias": false)"), (Sizes{1, 0, 0}));
  EXPECT_EQ(biases("qwen3", all), (Sizes{1, 1, 0}));
}

TEST_F(Config, ReadsFilesAsPeopleSaveThem) {
  const auto path =
      save("my model.txt", "\xEF\xBB\xBF\r\n{\r\n\r\n\"architectures\": "
                           "[\"Qwen3ForCausalLM\"], \"head_dim\": 64.0, \"x\": [1]}\r\n");
  const ModelSpec model =
      valueOf(readModelSpec(valueOf(attnrt::JsonField::read(path)), {folder}, warn));
  EXPECT_TRUE(mixerOf(model).query.headNorm);
  EXPECT_EQ(mixerOf(model).keyDim, 64);
  EXPECT_EQ(warnings, "");
}

TEST_F(Config, ReadsEverySpellingOfRope) {
  for (const char *keys :
       {R"("rope_theta": 500, "rope_scaling": {"type": "linear", "factor": 2})",
        R"("rope_theta": 500.0, "rope_scaling": {"rope_type": "linear", "type": "x", "factor": 2})",
        R"("rope_theta": 7, "rope_scaling": null,
           "rope_parameters": {"rope_type": "linear", "rope_theta": 500, "factor": 2})"}) {
    const Rope rope = ropeOf(spec("llama", keys));
    EXPECT_EQ(rope.kind, Rope::Kind::Linear) << keys;
    EXPECT_EQ(rope.theta, 500) << keys;
    EXPECT_EQ(rope.factor, 2) << keys;
  }
  EXPECT_EQ(ropeOf(spec("llama")).theta, 10000);
  EXPECT_EQ(warnings, "");
  const std::string both = R"("rope_parameters": {"rope_theta": 500},
                              "rope_scaling": {"type": "linear", "factor": 2})";
  EXPECT_EQ(ropeOf(spec("llama", both)).theta, 10000);
  EXPECT_TRUE(mentions(warnings, "'rope_parameters.rope_theta' is 500"));
}

TEST_F(Config, YarnExtendsTheContextAndMayLeaveItsFactorOut) {
  const ModelSpec added = spec("qwen2", R"("rope_scaling": {"type": "yarn", "factor": 4})");
  EXPECT_EQ(ropeOf(added).originalContext, 32768);
  EXPECT_EQ(added.contextLength, 131072);
  const ModelSpec derived = spec("qwen2", R"("original_max_position_embeddings": 4096,
      "rope_scaling": {"type": "yarn", "factor": null, "beta_fast": 0,
                       "original_max_position_embeddings": 1})");
  EXPECT_EQ(ropeOf(derived).factor, 8);
  EXPECT_EQ(ropeOf(derived).betaFast, 32);
}

TEST_F(Config, WindowsFollowTheFamilysRule) {
  EXPECT_EQ(windows("mistral", R"("x": 0)"), (Sizes{4096, 4096, 4096}));
  EXPECT_EQ(windows("mistral", R"("sliding_window": null)"), (Sizes{0, 0, 0}));
  const std::string qwen = R"("sliding_window": 9, "max_window_layers": 1)";
  EXPECT_EQ(windows("qwen2", qwen), (Sizes{0, 0, 0}));
  EXPECT_EQ(windows("qwen2", qwen + R"(, "use_sliding_window": true)"), (Sizes{0, 9, 9}));
  EXPECT_EQ(windows("qwen3", R"("use_sliding_window": true)"), (Sizes{0, 0, 0}));
  for (const char *type : {"llama", "mistral", "ministral", "qwen2", "qwen3"})
    EXPECT_EQ(windows(type, qwen + R"(, "layer_types":
                      ["sliding_attention", "full_attention", "sliding_attention"])"),
              (Sizes{9, 0, 9}));
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(windows("llama", R"("sliding_window": 9)"), (Sizes{0, 0, 0}));
  EXPECT_TRUE(mentions(warnings, "only with 'layer_types'"));
}

TEST_F(Config, GateDecidesWhichLayersHaveMoba) {
  const std::string keys = R"("num_hidden_layers": 12, "num_attention_heads": 1, "head_dim": 2, )";
  const std::string name = "ernie.layers.11.self_attn.attn_gate.weight";
  save("plas_attention_mlp_weight.safetensors",
       safetensors({{name, "[1, 16, 2]", std::string(128, 0)}}));
  ModelSpec model = spec("llama", keys + R"("plas_attention_config":
      {"plas_block_size": 16, "plas_decoder_top_k_right": 2})");
  EXPECT_FALSE(model.layers[1].attention().moba);
  ASSERT_TRUE(model.layers[11].attention().moba);
  EXPECT_EQ(model.layers[11].attention().moba->gateTensor, name);
  EXPECT_EQ(model.layers[11].attention().moba->prefill.topK, 0);

  EXPECT_TRUE(failsWith(
      read("llama", keys + R"("moba": {"gate": "plas_attention_mlp_weight.safetensors"})"),
      "has shape [1, 16, 2]; expected [1, 128, 2]"));
  save("other.safetensors", safetensors({{"x", "[1]", "abcd"}}));
  EXPECT_TRUE(
      failsWith(read("llama", R"("moba": {"gate": "other.safetensors"})"), "not a MoBA gate"));
  EXPECT_TRUE(failsWith(read("llama", R"("moba": {"gate": "absent"})"), "absent: cannot read"));
}

TEST_F(Config, OverridesReachIntoObjectsAndAreNamedInErrors) {
  const std::string keys = R"("rope_scaling": {"type": "linear", "factor": 2})";
  EXPECT_EQ(ropeOf(valueOf(read("llama", keys, {{"--set", "rope_scaling.factor", "3"}}))).factor,
            3);
  EXPECT_TRUE(mixerOf(valueOf(read("llama", "", {{"--set", "model_type", "qwen3"}}))).key.headNorm);
  EXPECT_TRUE(failsWith(read("llama", "", {{"--set", "vocab_size", "many"}}),
                        R"('vocab_size' (from --set) is "many")"));
  EXPECT_TRUE(
      failsWith(attnrt::JsonField::read(folder / "config.json", {{"--set", "model_type.a", "1"}}),
                "expected an object"));
}

TEST_F(Config, LatentAttentionHasOneKvHeadOfTheRopeKeysSize) {
  EXPECT_EQ(sizesOf(spec("deepseek_v3")), (Sizes{129280, 7168, 18432, 61, 128, 1, 64, 4096}));
  EXPECT_EQ(mixerOf<LatentAttention>(spec("kimi_k2")).queryRank, 1536);
  EXPECT_EQ(mixerOf<LatentAttention>(spec("kimi_k2", R"("q_lora_rank": null)")).queryRank, 0);
  EXPECT_FALSE(mixerOf<LatentAttention>(spec("deepseek_v3")).indexer);
  EXPECT_EQ(mixerOf<LatentAttention>(spec("deepseek_v32")).indexer->topK, 2048);
}

TEST_F(Config, YarnScalesTheScoresOfLatentAttention) {
  const auto scale = [&](const std::string &mscale) {
    const std::string keys =
        R"("rope_scaling": {"type": "yarn", "factor": 40, "mscale_all_dim": )" + mscale + "}";
    return mixerOf<LatentAttention>(spec("deepseek_v3", keys)).scale;
  };
  EXPECT_NEAR(scale("0.707"), 0.114721, 1e-6); // V2-Lite
  EXPECT_NEAR(scale("1"), 0.135234, 1e-6);     // V3
}

TEST_F(Config, RefusesInconsistentDeepseekKeysByName) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("n_group": 7)", "7 groups do not divide the 256 experts"},
      {R"("n_routed_experts": 4, "num_experts_per_tok": 5)", "'num_experts_per_tok' is 5"},
      {R"("topk_group": 9)", "'topk_group' is 9"},
      {R"("n_group": 128, "topk_group": 3)", "the kept groups hold 6 experts"},
      {R"("scoring_func": "softmax")", "'scoring_func' is \"softmax\""},
      {R"("topk_method": "greedy")", "always routes by noaux_tc"},
      {R"("qk_rope_head_dim": 7)", "'qk_rope_head_dim' is 7"},
      {R"("kv_lora_rank": 0)", "'kv_lora_rank' is 0"},
      {R"("kv_lora_rank": 961)", "'kv_lora_rank' is 961"},
      {R"("rope_interleave": false)", "'rope_interleave' is false"},
      {R"("q_lora_rank": null)", "the indexer reads the query's latent"},
      {R"("index_head_dim": 32)", "'index_head_dim' is 32"},
      {R"("index_topk": 0)", "'index_topk' is 0"},
      {R"("window_attn_skip_freq": [1], "sliding_window": 8)", "it has 1 entries"},
      {R"("num_hidden_layers": 1, "window_attn_skip_freq": [1])", "'sliding_window' is missing"},
      {R"("num_hidden_layers": 1, "window_attn_skip_freq": [1], "sliding_window": [-1])",
       "'sliding_window[0]' is -1"}};
  for (const auto &[keys, message] : cases)
    EXPECT_TRUE(failsWith(read("deepseek_v32", keys), message)) << keys;
  EXPECT_TRUE(failsWith(read("deepseek_v2", R"("num_experts_per_tok": 2, "norm_topk_prob": true)"),
                        "'norm_topk_prob' is true"));
}

TEST_F(Config, RefusesByName) {
  const std::pair<const char *, const char *> cases[] = {
      {R"("hidden_size": "4096")", "'hidden_size' is \"4096\"; expected an integer"},
      {R"("hidden_size": 4096.5)", "'hidden_size' is 4096.5"},
      {R"("hidden_size": 16)", "even head_dim"},
      {R"("vocab_size": 18446744073709551615)", "'vocab_size'"},
      {R"("num_hidden_layers": 1025)", "from 1 to 1024"},
      {R"("num_attention_heads": 0)", "'num_attention_heads' is 0"},
      {R"("num_key_value_heads": 5)", "a divisor of num_attention_heads, 32"},
      {R"("head_dim": 7)", "'head_dim' is 7"},
      {R"("rms_norm_eps": -1)", "'rms_norm_eps' is -1"},
      {R"("rms_norm_eps": null)", "'rms_norm_eps' is null"},
      {R"("tie_word_embeddings": "yes")", "expected true or false"},
      {R"("hidden_act": "gelu")", "'hidden_act' is \"gelu\""},
      {R"("is_causal": false)", "'is_causal'"},
      {R"("window_attn_skip_freq": [1])", "'window_attn_skip_freq'"},
      {R"("partial_rotary_factor": 0.5)", "'partial_rotary_factor' is 0.5"},
      {R"("rope_scaling": "yarn")", "'rope_scaling' is \"yarn\"; expected an object"},
      {R"("rope_scaling": {"type": "mrope"})", "'rope_scaling.type' is \"mrope\""},
      {R"("rope_scaling": {"type": "longrope", "short_factor": [1], "long_factor": [1]})",
       "a factor for each of the 64 rotated pairs"},
      {R"("rope_scaling": {"type": "llama3"})", "'rope_scaling.factor' is missing"},
      {R"("rope_parameters": {"full_attention": {}})", "per layer type"},
      {R"("layer_types": ["full_attention"])", "it has 1 entries; expected one for each of the 32"},
      {R"("layer_types": ["mamba"])", "'layer_types[0]' is \"mamba\""},
      {R"("num_hidden_layers": 1, "layer_types": ["sliding_attention"])",
       "'sliding_window' is missing"},
      {R"("num_hidden_layers": 1, "layer_types": ["sliding_attention"], "sliding_window": 0)",
       "'sliding_window' is 0"},
      {R"("moba": {"top_k": 2})", "'moba.top_k' is 2; it counts the forced blocks"},
      {R"("moba": {"decode_top_k": 1})", "'moba.decode_top_k' is 1"},
      {R"("moba": {"keep_first": 15})", "its default is 16"},
      {R"("moba": {"keep_recent": 0})", "'moba.keep_recent' is 0"},
      {R"("moba": {"block_size": 48})", "a power of two"},
      {R"("moba": {"share": "all"})", "group or head"},
      {R"("moba": {"dense_layers": [0, -33]})", "'moba.dense_layers[1]' is -33"},
      {R"("moba": {"topk": 4})", "'moba.topk' is 4; MoBA has no such key"},
      {R"("moba_topk": 4)", "'moba_chunk_size' is missing"},
      {R"("plas_attention_config": {})", "plas_encoder_top_k_right"},
      {R"("plas_attention_config": {"plas_encoder_top_k_left": 5, "plas_encoder_top_k_right": 4})",
       "plas_encoder_top_k_left' is 5"},
      {R"("moba_topk": 4, "moba_chunk_size": 16, "plas_attention_config": {})", "one spelling"},
  };
  for (const auto &[keys, message] : cases)
    EXPECT_TRUE(failsWith(read("llama", keys), message)) << keys;
  EXPECT_TRUE(failsWith(read("gpt2", ""), "config.json: 'model_type' is \"gpt2\""));
}

} // namespace
} // namespace attnc::test
