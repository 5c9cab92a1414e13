#pragma once

#include "compiler/checkpoint/expert_names.h"
#include "compiler/checkpoint/fp8.h"
#include "compiler/checkpoint/packed_format.h"
#include "compiler/checkpoint/safetensors.h"
#include "compiler/support/warnings.h"

#include <set>
#include <string_view>

namespace attnc {

inline constexpr std::string_view kEmbeddingTensor = "model.embed_tokens.weight";
inline constexpr std::string_view kOutputTensor = "lm_head.weight";

/// The name by which the model knows a tensor, whatever it was wrapped in when it was saved.
std::string nameInModel(std::string_view name);

/// The weights in a folder, as one safetensors file or as shards with an index.
class Checkpoint {
public:
  static attnrt::Result<Checkpoint> open(const std::filesystem::path &folder,
                                         BlockShape fp8Blocks = {});
  /// Of tensors that already have transformers' names. Messages say that they are in `folder`.
  Checkpoint(std::filesystem::path folder, TensorMap tensors, BlockShape fp8Blocks);

  /// Forgets the tensors of a module, such as "model.layers.61".
  void skipModule(const std::string &name);

  /// Makes one tensor of those that together are a matrix of AWQ, GPTQ or the like.
  attnrt::Status joinPacked(const PackedFormat &format);

  bool hasFp8() const;
  bool has(std::string_view name) const { return tensors_.contains(name); }
  /// Whether its names are those of a model that was saved without an output head.
  bool isHeadless() const;

  /// Forgets `name` if it is a copy of `original`. Returns whether it is now absent.
  attnrt::Result<bool> dropCopy(std::string_view name, std::string_view original);

  /// For a config that ties its embeddings. As in transformers, either tensor serves as both, but
  /// if both are there and differ, they are not tied.
  attnrt::Result<bool> tieEmbeddings();

  /// The type that the tensor is stored in, if it is there and has a supported one.
  std::optional<attnrt::WeightType> typeOf(std::string_view name) const;

  /// A tensor of exactly this shape: f32, f16 or bf16, or an FP8 matrix with its scales. It counts
  /// as used from now on. With `file`, it is in that further file of the folder. An expert's matrix
  /// may be a part of a tensor that has all experts.
  attnrt::Result<StoredTensor> use(std::string_view name, std::span<const int64_t> shape,
                                   const std::string &file = {});

  /// Refuses an unused parameter of a part of the model that is in use, since the config then
  /// describes another model than the weights do, and warns of any other unused tensor.
  attnrt::Status checkUnused(const Warn &warn) const;

private:
  /// The tensor that holds `name`, if any does, with the place in it if it has all experts.
  struct Holder {
    const TensorMap::value_type *entry = nullptr;
    std::optional<FusedPlace> place;
  };
  static Holder findHolder(const TensorMap &tensors, std::string_view name);

  attnrt::Result<StoredTensor> useScales(const TensorMap &tensors,
                                         const TensorMap::value_type &scaled);

  std::filesystem::path folder_;
  BlockShape fp8Blocks_;
  TensorMap tensors_;
  std::map<std::string, TensorMap, std::less<>> furtherFiles_;
  std::set<std::string, std::less<>> used_;
};

} // namespace attnc
