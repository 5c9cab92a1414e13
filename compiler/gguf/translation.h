#pragma once

#include "compiler/gguf/container.h"
#include "compiler/gguf/views.h"
#include "compiler/support/warnings.h"
#include "runtime/support/json_field.h"

#include <set>

namespace attnc::gguf {

using attnrt::Json;
using attnrt::JsonField;

/// A tensor's name in GGUF, without "blk.N.", and its name in transformers.
///
/// If the first has no ".weight" or ".bias", those carry over. The second is within the layer's
/// module, unless it starts with '/'. With a '*' it is a stack, whose entries get their numbers
/// there.
struct TensorRule {
  std::string_view stored;
  std::string_view name;
  Change change;
  /// Where transformers has a further dimension of 1, which some writers drop.
  std::optional<size_t> unitDimension;
};

/// A key after the architecture's name and its dot, and the key of transformers' config.
struct KeyRule {
  std::string_view stored;
  std::string_view name;
};

/// What an architecture uses to say which config and which tensors of transformers' a file stands
/// for. As with JsonField, mistakes are recorded, and `finish` reports the first.
class Translation {
public:
  /// Reads the keys that all architectures have into `config`. Both must outlive this.
  Translation(const Contents &contents, const JsonField &metadata, std::string architecture,
              Json &config);

  /// The key counts as applied from now on.
  JsonField operator[](std::string_view key);
  /// A positive integer, small enough for a product of three.
  int64_t size(std::string_view key, std::optional<int64_t> fallback = std::nullopt);

  /// Copies numbers that the file must have.
  void require(std::initializer_list<KeyRule> rules);
  /// Copies those that it has, to the config or to an object in it.
  void copy(std::initializer_list<KeyRule> rules, Json *object = nullptr);

  bool has(std::string_view tensor) const { return contents_.tensors.contains(tensor); }
  bool layerHas(int64_t layer, std::string_view tensor) const;
  bool anyLayerHas(std::string_view tensor) const;
  /// Of a matrix that the file must have.
  int64_t rowsOf(std::string_view tensor);
  /// A short vector that belongs in the config; empty if the file has none.
  std::vector<float> takeNumbers(std::string_view tensor);

  /// Replaces the earlier rules for these tensors. One tensor may get several.
  void name(std::initializer_list<TensorRule> rules);
  /// Of a tensor that has one rule.
  Change &changeOf(std::string_view stored);
  /// For norms that multiply by 1 + w, which the converter stores.
  void subtractOneFromNorms();

  /// Applies the rules. Refuses what has none and would change the result.
  attnrt::Result<TensorMap> finish(const Warn &warn);

  Json &config;
  /// Without the prediction layers, which follow them.
  int64_t layers = 0;
  int64_t predictionLayers = 0;
  int64_t heads = 0;
  int64_t hiddenSize = 0;
  int64_t contextLength = 0;
  /// If set, the prediction layers are numbered from 0 in this module.
  std::string_view predictionModule;

private:
  void checkUnread(const Warn &warn);
  bool mixesGateAndUp(int64_t layer) const;
  std::string moduleOf(int64_t layer) const;
  attnrt::Status translate(const StoredTensor &tensor, TensorMap &out) const;

  const Contents &contents_;
  const JsonField metadata_;
  const std::string architecture_;
  std::set<std::string, std::less<>> read_;
  std::set<std::string, std::less<>> taken_;
  std::multimap<std::string_view, TensorRule> rules_;
  attnrt::Status status_;
};

/// Chooses by `general.architecture`.
using Describe = void (*)(Translation &);
attnrt::Result<Describe> findArchitecture(const JsonField &name);

} // namespace attnc::gguf
