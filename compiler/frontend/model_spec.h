#pragma once

#include "runtime/format/types.h"

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// The parts that a model is made of. Each says what is computed, and names its module in the
// checkpoint, within that of the part that holds it. The names that stand here are Llama's.
namespace attnc {

/// An RMS norm or, if it is centred, a layer norm with a bias.
struct Norm {
  /// The tensor, 1 more than it, or 1 without a tensor.
  enum class Gain : uint8_t { Stored, PlusOne, Ones };

  std::string name;
  float epsilon = 0;
  Gain gain = Gain::Stored;
  std::string tensor = "weight";
  bool centred = false;
};

/// Some of the `total` rows of a tensor that several projections share, as in attn.take_rows.
struct Rows {
  int64_t total = 0;
  int64_t start = 0;
  std::vector<int64_t> counts;
  std::vector<int64_t> strides = {1};
};

struct Projection {
  std::string name;
  bool biased = false;
  std::optional<Rows> rows;
};

/// A kind uses only its own fields; attn.rope_table says which.
struct Rope {
  enum class Kind : uint8_t { Default, Linear, Llama3, Yarn, Proportional, Dynamic, LongRope };

  Kind kind = Kind::Default;
  double theta = 10000;
  double factor = 1;
  int64_t originalContext = 0;
  double lowFreqFactor = 1;
  double highFreqFactor = 4;
  double betaFast = 32;
  double betaSlow = 1;
  bool truncate = true;
  std::optional<double> attentionFactor;
  std::optional<double> mscale;
  std::optional<double> mscaleAllDim;
  int64_t rotatedPairs = 0;
  std::vector<float> shortFactors;
  std::vector<float> longFactors;
  /// How many of a head's first entries it rotates; 0 for all.
  int64_t dim = 0;
  /// Its pairs are neighbours, as they always are in latent attention, and not half apart.
  bool adjacent = false;
};

/// Queries grow with their position, as in attn.scale_by_position.
struct Sharpening {
  float beta = 0;
  int64_t period = 1;
  int64_t offset = 0;
};

/// How many keys the queries of a layer with sketch attention read in full.
struct Sketch {
  int64_t bits = 2;
  int64_t keys = 512;
  /// 0 is dense.
  int64_t prefillKeys = keys;
  int64_t oneIn = 32;
  int64_t denseBelow = 2048;
  int64_t prefillDenseBelow = denseBelow;
  int64_t keepFirst = 4;
  int64_t keepRecent = 32;
};

/// Which key blocks the queries of a MoBA layer keep.
struct Moba {
  struct Budget {
    /// Counts the forced blocks; 0 is dense.
    int64_t topK = 16;
    int64_t denseBelow = 0;
  };

  int64_t blockSize = 128;
  Budget prefill;
  Budget decode;
  int64_t keepFirst = 1;
  int64_t keepRecent = 2;
  bool perHead = false;
  /// Relative to the checkpoint's folder; empty if a block's summary is its mean key.
  std::string gateFile;
  /// The tensor [kvHeads, blockSize, summaryDim] in that file that summarises a block.
  std::string gateTensor;
};

/// What all attention over a cache has.
struct CachedAttention {
  std::string name = "self_attn";
  int64_t heads = 0;
  int64_t kvHeads = 1;
  /// Of a cached key.
  int64_t keyDim = 0;
  /// Of the latent that is cached in the place of values, and scored like a key; 0 for none.
  int64_t latentDim = 0;
  std::optional<Rope> rope;
  std::optional<Sharpening> sharpening;
  /// Of the scores.
  float scale = 1;
  /// Scores become cap * tanh(score / cap), unless it is 0.
  float cap = 0;
  /// The tensor with a further score for each head, whose share of the softmax is dropped.
  std::optional<std::string> sinks;
  /// 0 for none. There is at most one of a window, MoBA and a sketch.
  int64_t window = 0;
  /// The window does not slide: it begins at a multiple of its size.
  bool chunked = false;
  std::optional<Moba> moba;
  std::optional<Sketch> sketch;
  Projection output = {"o_proj"};

  int64_t summaryDim() const { return keyDim + latentDim; }
};

struct Attention : CachedAttention {
  struct Input {
    Projection projection;
    /// Over all heads together.
    std::optional<Norm> norm;
    std::optional<Norm> headNorm;
  };

  Input query = {{"q_proj"}};
  Input key = {{"k_proj"}};
  Input value = {{"v_proj"}};
  /// Values are projected by the keys' projection.
  bool keysAsValues = false;
  /// It has no keys or values of its own, and reads those of this earlier layer.
  std::optional<int64_t> cacheOf;
  /// The heads are multiplied by its sigmoid.
  std::optional<Projection> outputGate;

  void setBiases(bool biased) {
    query.projection.biased = key.projection.biased = value.projection.biased = biased;
    output.biased = biased;
  }
};

/// DSA's choice of keys.
struct Indexer {
  int64_t heads = 0;
  int64_t headDim = 0;
  int64_t topK = 0;
  /// Of its RoPE.
  bool adjacent = false;
  /// It has no weights, and repeats the choice of the last indexer that has.
  bool repeats = false;
};

/// MLA, whose one cached key is shared by all heads.
struct LatentAttention : CachedAttention {
  /// 0 if queries are projected in one step.
  int64_t queryRank = 0;
  /// The part of a query that RoPE leaves alone.
  int64_t plainDim = 0;
  int64_t valueDim = 0;
  /// Of the projections to the latents.
  bool biased = false;
  std::optional<Indexer> indexer;
};

/// One entry for every `stride` tokens, which pools the last `runs` runs of so many.
struct Pools {
  int64_t stride = 0;
  int64_t runs = 1;
  Norm norm;
  /// It has pools of its own, and chooses among the entries.
  std::optional<Indexer> indexer;
};

/// One vector for each token is the key and the value of all heads, and RoPE rotates its last
/// entries. A query sees a window, and any pooled entries. The names within it are DeepSeek's.
struct TiedAttention : CachedAttention {
  int64_t queryRank = 0;
  Norm queryNorm;
  Norm keyNorm;
  std::optional<Pools> pools;
  /// Each group of heads is projected to `outputRank` values, before `output` joins them.
  int64_t outputGroups = 1;
  int64_t outputRank = 0;
};

/// attn.causal_conv and attn.delta_rule, whose result is normalised and gated. The names are
/// Qwen3.5's.
struct DeltaNet {
  std::string name = "linear_attn";
  int64_t keyHeads = 0;
  int64_t heads = 0;
  int64_t keyDim = 0;
  int64_t valueDim = 0;
  int64_t taps = 0;
  /// Projects to the queries, the keys and the values: by all its rows, or by these in turn.
  std::string input = "in_proj_qkv";
  std::vector<Rows> inputRows;
  Projection gate = {"in_proj_z"};
  Projection strength = {"in_proj_b"};
  Projection decay = {"in_proj_a"};
  Norm norm;
  Projection output = {"out_proj"};
};

/// What lets a token see earlier ones.
using Mixer = std::variant<Attention, LatentAttention, TiedAttention, DeltaNet>;

/// What joins the gate and up projections, as in attn.gate: by default silu(gate) * up.
struct Activation {
  attnrt::GateFunction function = attnrt::GateFunction::Silu;
  float slope = 1;
  float limit = 0;
  float offset = 0;
  float threshold = 0;
};

/// down(gelu(up(x))), or with relu.
struct PlainMlp {
  std::string name = "mlp";
  int64_t width = 0;
  Projection up;
  Projection down;
  bool rectified = false;
};

struct GatedMlp {
  std::string name = "mlp";
  int64_t width = 0;
  Projection gate = {"gate_proj"};
  Projection up = {"up_proj"};
  Projection down = {"down_proj"};
  Activation activation;

  void setBiases(bool biased) { gate.biased = up.biased = down.biased = biased; }
};

/// #attn.routing explains the choice among the experts.
struct Experts {
  std::string name = "mlp";
  int64_t count = 0;
  int64_t active = 0;
  /// What each is. Their modules are numbered within this one.
  GatedMlp expert = {"experts"};
  /// Of what they are given, which the router is not.
  std::optional<Norm> inputNorm;
  /// An expert's weight multiplies its input, and not its result.
  bool weighsInput = false;
  /// The one network that the shared experts make.
  std::optional<GatedMlp> shared;
  /// A projection to one value, whose sigmoid multiplies the shared network's result.
  std::optional<std::string> sharedGate;
  std::optional<Norm> routerNorm;
  Projection router = {"gate"};
  float logitScale = 1;
  attnrt::ExpertScore score = attnrt::ExpertScore::Softmax;
  /// Experts rank with the router's `rankingBias`.
  bool biased = false;
  std::string rankingBias = "e_score_correction_bias";
  /// A tensor of the router that lists each token's experts, in the place of a ranking.
  struct Table {
    std::string name;
    int64_t tokens = 0;
  };
  std::optional<Table> byToken;
  int64_t groups = 1;
  int64_t keptGroups = 1;
  int64_t groupTop = 1;
  bool normalise = false;
  float scale = 1;
  /// The tensor with a further factor for each expert's weight.
  std::optional<std::string> gains;
};

/// mlpAfter(mlp(mlpBefore(x))) + expertsAfter(experts(x))
struct MlpBesideExperts {
  std::string name;
  Norm mlpBefore;
  GatedMlp mlp;
  Norm mlpAfter;
  Experts experts;
  Norm expertsAfter;
};

using FeedForward = std::variant<GatedMlp, Experts, MlpBesideExperts, PlainMlp>;

/// A further embedding of `width` values for each layer:
/// (sqrt(width) * table[token] + norm(projection(embedding) / sqrt(hiddenSize))) / sqrt(2)
struct LayerEmbeddings {
  int64_t width = 0;
  Norm norm;
  std::string table = "embed_tokens_per_layer";
  Projection projection = {"per_layer_model_projection"};
};

/// down(activation(gate(x), the layer's own embedding))
struct GatedEmbedding {
  std::string name;
  int64_t width = 0;
  Projection gate = {"per_layer_input_gate"};
  Projection down = {"per_layer_projection"};
  Activation activation;
};

/// Several residual streams in the place of one, as in attn.merge_streams and attn.update_streams.
/// A sublayer's tensors are `hc_` and its part's name, and then `_fn`, `_scale` or `_base`.
struct Streams {
  int64_t count = 1;
  int64_t iterations = 1;
  float epsilon = 0;
  float normEpsilon = 0;
};

/// x + scale * after(part(before(x)))
template <class Part>
struct Sublayer {
  std::optional<Norm> before;
  Part part;
  std::optional<Norm> after;
  float scale = 1;
};

struct Layer {
  Sublayer<Mixer> mixer;
  Sublayer<FeedForward> feedForward;
  std::optional<Sublayer<std::variant<GatedEmbedding>>> embedding;
  /// The tensor of one value that multiplies the layer's result.
  std::optional<std::string> scalar;
  /// Both sublayers read the layer's input: through the mixer's norm, if the other has none.
  bool parallel = false;

  /// Null if the mixer is recurrent.
  CachedAttention *findAttention() {
    return std::visit(
        []<class Part>(Part &part) -> CachedAttention * {
          if constexpr (std::is_base_of_v<CachedAttention, Part>)
            return &part;
          else
            return nullptr;
        },
        mixer.part);
  }
  /// Of a layer that is known to have it.
  CachedAttention &attention() { return *findAttention(); }
  bool hasIndexer() const {
    const auto *latent = std::get_if<LatentAttention>(&mixer.part);
    return latent != nullptr && latent->indexer;
  }
};

/// From a token and the hidden state of the one before it, predicts the one after it:
/// finalNorm(layer(join([tokenNorm(embedding) | stateNorm(state)]))) is its own hidden state, which
/// the head turns into logits. These are numbered on from the model's layers, with DeepSeek's
/// names.
struct PredictionLayer {
  Layer layer;
  Norm tokenNorm;
  Norm stateNorm;
  Norm finalNorm;
  std::string join = "eh_proj";
  /// Without them, it uses the model's.
  std::optional<std::string> embedding = "embed_tokens";
  std::optional<std::string> head = "shared_head.head";
  /// If they are not numbered on: the module that has all this, and the layer's within that.
  std::string module;
  std::string layerModule;
};

/// A model with every spelling and default of its config resolved.
struct ModelSpec {
  std::string modelType;
  int64_t vocabSize = 0;
  int64_t contextLength = 0;
  int64_t hiddenSize = 0;
  float embeddingScale = 1;
  std::optional<LayerEmbeddings> layerEmbeddings;
  std::optional<Streams> streams;
  std::vector<Layer> layers;
  Norm finalNorm;
  /// The output head is the embedding table.
  bool tiedEmbeddings = false;
  float logitScale = 1;
  /// As CachedAttention::cap.
  float logitCap = 0;
  /// It gives its hidden states, and has no output head.
  bool embeds = false;
  std::vector<PredictionLayer> predictionLayers;
  /// The config states how many there are, and does not leave that to its family's default.
  bool namesPredictionLayers = false;
  /// What the config says of its weights. The checkpoint knows better.
  attnrt::WeightType declaredType = attnrt::WeightType::F32;
  /// What the checkpoint may have, and the model does not run.
  std::vector<std::string> skippedModules;

  /// Of the layers that have it.
  std::vector<CachedAttention *> attentions() {
    std::vector<CachedAttention *> all;
    for (Layer &layer : layers)
      if (CachedAttention *attention = layer.findAttention())
        all.push_back(attention);
    return all;
  }
};

} // namespace attnc
