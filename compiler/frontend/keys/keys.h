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
/// The same for a family that has been retrained with `relu` or `fatrelu` too.
GatedMlp readRectifiableMlp(ModelConfig &config);

/// By the `dtype` of this object, if it has one.
attnrt::WeightType readDeclaredType(const JsonField &file, attnrt::WeightType fallback);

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

/// Without either object of RoPE's keys, some families assume a whole one.
bool hasRopeObject(ModelConfig &config);

/// Without `headDim`, it refuses what depends on that.
Rope readRope(const ModelConfig &config, const RopeKeys &keys, int64_t headDim = 0);

/// Where a family has its base for one type of layer, besides that type's object.
struct OuterTheta {
  /// Empty for nowhere.
  std::string_view key;
  double fallback = 0;
};

/// For a config with an object for each type of layer in `rope_parameters`. The older
/// `rope_scaling` is for the full layers.
Rope readRopeOfLayers(ModelConfig &config, bool slides, const OuterTheta &theta, int64_t headDim);

/// Whether each layer has RoPE, by `no_rope_layers` or else `no_rope_layer_interval`.
std::vector<bool> readRopeLayers(ModelConfig &config);

/// By `llama_4_scaling_beta`, which is `fallback` in a config without RoPE's object.
std::optional<Sharpening> readSharpening(ModelConfig &config, const Rope &rope, double fallback);

/// To the length that YaRN or dynamic scaling gives: users add those and leave
/// max_position_embeddings as it was.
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

/// What transformers assumes for the keys that are left out. These are DeepSeek's.
struct LatentDefaults {
  int64_t queryRank = 1536;
  int64_t latentDim = 512;
  int64_t plainDim = 128;
  int64_t valueDim = 128;
  /// For a config without RoPE's object.
  std::optional<Rope> rope;
};

LatentAttention readLatentAttention(ModelConfig &config, const LatentDefaults &defaults = {});

Indexer readIndexer(ModelConfig &config, const LatentAttention &attention, int64_t heads = 64);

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

/// Reads `n_group` and `topk_group`, for groups that rank by `experts.groupTop`.
void readGroups(ModelConfig &config, const RouterDefaults &defaults, Experts &experts);

struct QwenExpertDefaults {
  int64_t count = 0;
  int64_t active = 0;
  int64_t width = 0;
  /// Of the gated shared expert; 0 if the family has none.
  int64_t sharedWidth = 0;
  bool normalise = false;
};

Experts readQwenExperts(ModelConfig &config, const GatedMlp &mlp,
                        const QwenExpertDefaults &defaults);

/// Gives them to the layers that `decoder_sparse_step` and `mlp_only_layers` choose.
void routeQwenLayers(ModelConfig &config, const GatedMlp &mlp, const QwenExpertDefaults &defaults,
                     ModelSpec &model);

// deepseek.cpp

/// What transformers assumes of the experts of a model in DeepSeek's style.
struct MixtureDefaults {
  int64_t denseLayers = 0;
  int64_t predictionLayers = 0;
  int64_t experts = 0;
  std::optional<int64_t> active;
  int64_t width = 0;
  int64_t shared = 0;
  RouterDefaults router;
  void (*readRouter)(ModelConfig &, const RouterDefaults &, Experts &) = readDeepseekRouter;
};

/// A model whose first layers have `mlp` and the others routed and shared experts, with prediction
/// layers after them.
ModelSpec readDeepseekDecoder(ModelConfig &config, const Mixer &mixer, const GatedMlp &mlp,
                              const MixtureDefaults &defaults);

/// With FastDeploy's keys. `alsoFull` is as for readSlidingLayers.
ModelSpec withDeepseekWindows(ModelConfig &config, ModelSpec model,
                              std::string_view alsoFull = "attention");

/// The same for latent attention with this indexer in every layer that has no window.
ModelSpec withIndexers(ModelConfig &config, ModelSpec model, const Indexer &indexer);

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
