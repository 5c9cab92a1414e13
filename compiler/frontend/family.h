#pragma once

#include "compiler/frontend/config.h"
#include "compiler/frontend/limits.h"

#include <fmt/format.h>

#include <array>
#include <set>

namespace attnc {

using attnrt::JsonField;

/// What transformers assumes for a key that a family's config leaves out. These are Llama's.
struct Defaults {
  int64_t vocabSize = 32000;
  int64_t hiddenSize = 4096;
  int64_t intermediateSize = 11008;
  int64_t layers = 32;
  int64_t heads = 32;
  /// 0 is as many as `heads`.
  int64_t kvHeads = 0;
  /// 0 is hiddenSize / heads.
  int64_t headDim = 0;
  int64_t contextLength = 2048;
  /// 0 is none.
  int64_t window = 0;
  double normEpsilon = 1e-6;
  double ropeTheta = 10000;
  bool tiedEmbeddings = false;
  Norm::Gain gain = Norm::Gain::Stored;
  /// Of `partial_rotary_factor`; 0 if the family always rotates whole heads.
  double ropeFraction = 0;
  /// Of an `original_max_position_embeddings` that outranks the one among RoPE's keys; 0 is none.
  int64_t originalContext = 0;
};

/// A config as one family reads it, with the sizes that every model has.
class ModelConfig {
public:
  ModelConfig(JsonField file, const Defaults &defaults, const SpecOptions &options,
              const Warn &warn);

  /// The key counts as one of the family's from now on.
  JsonField operator[](std::string_view key);
  const JsonField &file() const { return file_; }
  bool hasRead(std::string_view key) const { return read_.contains(key); }

  /// The entries of a list that has one for each layer or, if `more`, at least that.
  std::vector<JsonField> perLayer(const JsonField &list, bool more = false) const;
  Norm norm(std::string name) const { return {std::move(name), normEpsilon_, defaults.gain}; }

  const Defaults &defaults;
  const SpecOptions &options;
  const Warn &warn;
  size_t layers = 0;
  int64_t heads = 0;
  int64_t hiddenSize = 0;
  int64_t vocabSize = 0;
  int64_t contextLength = 0;
  int64_t intermediateSize = 0;

private:
  JsonField file_;
  std::set<std::string, std::less<>> read_;
  float normEpsilon_ = 0;
};

/// A `model_type`. Each file of families/ gives those of one lineage; see docs/adding-a-model.md.
struct Family {
  std::string_view modelType;
  /// transformers' classes are named this, and then "ForCausalLM" or the like.
  std::string_view architecture;
  /// Picks the parts. Mistakes are recorded in the config.
  ModelSpec (*describe)(ModelConfig &config) = nullptr;
  Defaults defaults;
  /// A multimodal model has no `describe`. Its `text_config` is by default of this type.
  std::string_view wraps;
};

namespace families {
#include "compiler/frontend/families.inc"
} // namespace families

} // namespace attnc
