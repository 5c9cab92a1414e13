#pragma once

#include "compiler/frontend/family.h"

#include <functional>

// Readers of what the configs of several families spell alike. Mistakes are recorded in the config.
namespace attnc {

// decoder.cpp

/// Llama's attention, with RoPE and without biases.
Attention readAttention(ModelConfig &config);
/// The same without RoPE.
Attention readHeads(ModelConfig &config);

/// Llama's feed-forward network, without biases.
GatedMlp readMlp(ModelConfig &config);

/// A model whose layers all have these parts, each after a norm.
ModelSpec readDecoder(ModelConfig &config, const Mixer &mixer, const FeedForward &feedForward);
/// The same with Llama's parts, and the biases of `attention_bias` and `mlp_bias`.
ModelSpec readLlamaDecoder(ModelConfig &config);

// rope.cpp

inline constexpr JsonField::Range<double> kRopeThetas = {1.001, 1e30};

/// Finds one of RoPE's keys, wherever the config has it.
using RopeKeys = std::function<JsonField(std::string_view key)>;

/// For a config in which all layers have the same RoPE, in any spelling.
RopeKeys ropeKeysOf(ModelConfig &config);

Rope readRope(const ModelConfig &config, const RopeKeys &keys);

/// To the length that YaRN gives: Qwen's users add it and leave max_position_embeddings as it was.
void extendContext(ModelSpec &model);

// windows.cpp

/// Whether a layer slides, in a config without `layer_types`. Empty if none ever does.
using SlidingRule = std::function<bool(size_t layer)>;

/// Whether `sliding_window`, or else its default, is a size.
bool hasWindow(ModelConfig &config);

/// By `layer_types`, in which `alsoFull` is a further name for a full layer, or else by the rule.
std::vector<bool> readSlidingLayers(ModelConfig &config, const SlidingRule &rule,
                                    std::string_view alsoFull = "attention");

/// Gives a window of this size to the layers that slide, or the options' window to all.
void setWindows(ModelConfig &config, const std::vector<bool> &slides, const JsonField &size,
                ModelSpec &model);

/// Both of the above, with `sliding_window` for the size.
ModelSpec withWindows(ModelConfig &config, ModelSpec model, const SlidingRule &rule = {});

// latent.cpp

LatentAttention readLatentAttention(ModelConfig &config);

Indexer readIndexer(ModelConfig &config, const LatentAttention &attention);

// experts.cpp

inline constexpr JsonField::Range<int64_t> kExpertWidths = {1, kMaxIntermediateSize};

/// transformers takes several names for the family's own, and saves one or another.
JsonField expertCountOf(ModelConfig &config, std::string_view ownKey);

/// So many experts, each like `mlp` without its biases. The last two arguments are defaults.
Experts readExperts(ModelConfig &config, const JsonField &countKey, GatedMlp mlp, int64_t count,
                    std::optional<int64_t> active);

/// What transformers assumes for the keys that a config with DeepSeek's router leaves out.
struct RouterDefaults {
  std::string_view method;
  std::optional<int64_t> groups;
  std::optional<int64_t> keptGroups;
  bool normalise = false;
  double scale = 1;
};

void readDeepseekRouter(ModelConfig &config, const RouterDefaults &defaults, Experts &experts);

// moba.cpp

/// Gives MoBA to the layers of `spec` that have no window, if the config asks for it in our keys,
/// Moonshot's or FastDeploy's. A learned gate is looked for in `checkpointFolder`.
attnrt::Status readMoba(const JsonField &config, const std::filesystem::path &checkpointFolder,
                        ModelSpec &spec, const Warn &warn);

// sketch.cpp

/// Gives sketch attention to the layers of `spec` that have no window, if the config asks for it.
attnrt::Status readSketch(const JsonField &config, ModelSpec &spec);

// foreign.cpp

/// Whether `architectures` names another family than this one.
bool checkArchitecture(const JsonField &file, const Family &family, const Warn &warn);

/// Warns that the key is not applied or, in a relabelled model, refuses it.
void passOver(const ModelConfig &config, const JsonField &key, std::string_view reason);

/// Looks at the keys that are known to change the result, and that the family has not read.
void checkForeignKeys(ModelConfig &config);

} // namespace attnc
