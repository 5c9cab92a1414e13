#include "compiler/frontend/config.h"

#include "compiler/frontend/experts.h"
#include "compiler/frontend/families.h"
#include "compiler/frontend/latent.h"
#include "compiler/frontend/limits.h"
#include "compiler/frontend/moba.h"
#include "compiler/frontend/rope.h"
#include "compiler/frontend/windows.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>

namespace attnc {

using attnrt::JsonField;
using attnrt::Result;
using attnrt::WeightType;

namespace {

Result<Family> findFamily(const JsonField &config) {
  const JsonField type = config["model_type"];
  const std::vector<JsonField> architectures = config["architectures"].items();
  std::vector<std::string_view> supported;
  for (const Family &family : kFamilies) {
    if (type ? type.text() == family.modelType
             : !architectures.empty() && architectures[0].text() == family.architecture)
      return family;
    supported.push_back(family.modelType);
  }
  type.reject(fmt::format("expected the config.json of a model of a supported type: {}",
                          fmt::join(supported, ", ")));
  return config.status().error();
}

/// Settings that would change the result in ways that the compiler cannot follow.
void refuseUnsupported(const JsonField &config) {
  if (const std::string name = config["hidden_act"].text("silu"); name != "silu" && name != "swish")
    config["hidden_act"].reject("only silu is supported");
  if (!config["is_causal"].boolean(true))
    config["is_causal"].reject("only causal attention is supported");
  for (const std::string_view key : {"attention_chunk_size", "per_layer_config"})
    if (config[key] && !config[key].equals("{}"))
      config[key].reject("this setting is not supported for this type of model");
}

/// A null in one of these is a lost value, which the family's default would only hide.
void refuseNulls(const JsonField &config) {
  for (const std::string_view key :
       {"vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers",
        "num_attention_heads", "max_position_embeddings", "rms_norm_eps"})
    if (config[key].equals("null"))
      config[key].reject("expected a number");
}

void readHeads(const JsonField &config, const Family &family, ModelSpec &spec) {
  spec.heads = config["num_attention_heads"].integer({1, kMaxHeads}, family.heads);
  if (family.attention != AttentionKeys::Llama)
    return readLatent(config, spec);

  // A null is not a missing key here: it undoes the family's default.
  const JsonField kvHeads = config["num_key_value_heads"];
  const bool ungrouped = kvHeads.exists() || family.kvHeads == 0;
  spec.kvHeads = kvHeads.integer({1, kMaxHeads}, ungrouped ? spec.heads : family.kvHeads);
  if (spec.heads % spec.kvHeads != 0)
    kvHeads.reject(fmt::format("expected a divisor of num_attention_heads, {}", spec.heads));

  const JsonField headDim = config["head_dim"];
  spec.headDim = headDim.integer(
      {2, kMaxHeadDim}, family.headDim != 0 ? family.headDim : spec.hiddenSize / spec.heads);
  if (spec.headDim % 2 == 0 && spec.headDim >= 2 && spec.headDim <= kMaxHeadDim)
    return;
  if (headDim)
    headDim.reject("expected an even number, since RoPE rotates pairs");
  else
    config["hidden_size"].reject(fmt::format(
        "divided by num_attention_heads, {}, it must give an even head_dim from 2 to {}",
        spec.heads, kMaxHeadDim));
}

bool hasBias(Bias bias, const JsonField &config, std::string_view key) {
  return bias == Bias::Always || (bias == Bias::ByConfig && config[key].boolean(false));
}

WeightType readDeclaredType(const JsonField &config) {
  const JsonField type = config["dtype"] ? config["dtype"] : config["torch_dtype"];
  if (type.equals(R"("bfloat16")"))
    return WeightType::BF16;
  return type.equals(R"("float16")") ? WeightType::F16 : WeightType::F32;
}

} // namespace

Result<ModelSpec> readModelSpec(const JsonField &config, const SpecOptions &options,
                                const Warn &warn) {
  ATTN_ASSIGN(const Family family, findFamily(config));
  refuseUnsupported(config);
  refuseNulls(config);
  ModelSpec spec = {
      .modelType = std::string(family.modelType),
      .vocabSize = config["vocab_size"].integer({1, kMaxVocabSize}, family.vocabSize),
      .contextLength =
          config["max_position_embeddings"].integer({1, kMaxPositions}, family.contextLength),
      .hiddenSize = config["hidden_size"].integer({1, kMaxHiddenSize}, family.hiddenSize),
      .intermediateSize =
          config["intermediate_size"].integer({1, kMaxIntermediateSize}, family.intermediateSize),
      .normEpsilon =
          static_cast<float>(config["rms_norm_eps"].number({0, 1e6}, family.normEpsilon)),
      .qkvBias = hasBias(family.qkvBias, config, "attention_bias"),
      .outputBias = hasBias(family.outputBias, config, "attention_bias"),
      .mlpBias = hasBias(family.mlpBias, config, "mlp_bias"),
      .qkNorm = family.qkNorm,
      .tiedEmbeddings = config["tie_word_embeddings"].boolean(false),
      .declaredType = readDeclaredType(config),
      .rope = {.theta = family.ropeTheta},
  };
  spec.layers.resize(config["num_hidden_layers"].integer({1, kMaxLayers}, family.layers));
  readHeads(config, family, spec);
  readRope(config, spec, warn);
  readWindows(config, family, options.slidingWindow, spec, warn);
  if (family.attention == AttentionKeys::SparseLatent)
    readIndexer(config, spec);
  readExperts(config, family.experts, spec);
  ATTN_TRY(config.status());
  ATTN_TRY(readMoba(config, options.checkpointFolder, spec, warn));
  return spec;
}

} // namespace attnc
