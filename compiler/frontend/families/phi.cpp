#include "compiler/frontend/keys/keys.h"

namespace attnc {
namespace {

/// Llama's layer, stored with one tensor for Q, K and V, and one for gate and up.
ModelSpec describe(ModelConfig &config) {
  Attention attention = readAttention(config);
  if (attention.rope->kind == Rope::Kind::Yarn)
    config[config["rope_scaling"] ? "rope_scaling" : "rope_parameters"].reject(
        "in this type of model, yarn is an old name of longrope; write that");
  const int64_t queries = attention.heads * attention.keyDim;
  const int64_t keys = attention.kvHeads * attention.keyDim;
  const auto ofQkv = [&](int64_t start, int64_t count) {
    return Projection{.name = "qkv_proj", .rows = Rows{queries + 2 * keys, start, {count}}};
  };
  attention.query = {ofQkv(0, queries)};
  attention.key = {ofQkv(queries, keys)};
  attention.value = {ofQkv(queries + keys, keys)};

  GatedMlp mlp = readMlp(config);
  mlp.gate = {.name = "gate_up_proj", .rows = Rows{2 * mlp.width, 0, {mlp.width}}};
  mlp.up = {.name = "gate_up_proj", .rows = Rows{2 * mlp.width, mlp.width, {mlp.width}}};
  return withWindows(config, readDecoder(config, attention, mlp),
                     [&](size_t) { return hasWindow(config); });
}

constexpr Defaults kDefaults = {.vocabSize = 32064,
                                .hiddenSize = 3072,
                                .intermediateSize = 8192,
                                .contextLength = 4096,
                                .normEpsilon = 1e-5,
                                .ropeFraction = 1,
                                .originalContext = 4096};

} // namespace

std::vector<Family> families::phi() { return {{"phi3", "Phi3", describe, kDefaults}}; }

} // namespace attnc
