#pragma once

#include "compiler/adapters/adapter_config.h"
#include "compiler/adapters/low_rank.h"
#include "compiler/checkpoint/expert_names.h"

namespace attnc {

/// A LoRA adapter as PEFT saves it: for each tensor of the model that it changes, a tensor to take
/// its place, a product of low rank to add, or both. Tensors go by the checkpoint's names, and a
/// `*` stands for the index in a stack.
class Adapter {
public:
  /// `scale` multiplies every product. `modelType` is the base's.
  static attnrt::Result<Adapter> open(const std::filesystem::path &folder, double scale,
                                      std::string_view modelType);

  const std::filesystem::path &folder() const { return folder_; }

  /// For a base whose head is its embedding. A tensor that is saved for one then stands for both,
  /// unless its module was copied to be trained.
  void tieEmbeddings();

  bool changes(std::string_view name) const { return changes_.contains(name); }
  /// Null unless it has the whole tensor.
  const StoredTensor *replacementOf(std::string_view name) const;

  /// Whether it changes a tensor, or any matrix of a stack of `count`. Those changes count as
  /// placed.
  bool place(std::string_view name, int64_t count);
  /// Counts the changes within a module as placed, and gives how many they are.
  int64_t skipModule(const std::string &module);
  /// Refuses a change that was not placed, since the adapter is then for another model.
  attnrt::Status checkAllPlaced() const;

  /// What it makes of `base`, in that shape.
  attnrt::Result<TensorPtr> apply(std::string_view name, TensorPtr base,
                                  std::span<const int64_t> shape) const;

private:
  struct Change {
    std::optional<StoredTensor> whole;
    /// PEFT's A and B, and DoRA's magnitudes.
    std::optional<StoredTensor> down, up, lengths;
    enum class Form : uint8_t { Matrix, Embedding, Bias } form = Form::Matrix;
    AdapterConfig::Scaling scaling = {};
    bool placed = false;

    const StoredTensor &anyTensor() const {
      return whole ? *whole : up ? *up : down ? *down : *lengths;
    }
  };

  /// The change of one matrix, which may be its share of that of all experts.
  struct Found {
    std::string key;
    std::optional<FusedPlace> place;
  };

  Adapter(std::filesystem::path folder, AdapterConfig config)
      : folder_(std::move(folder)), config_(std::move(config)) {}

  attnrt::Status add(const StoredTensor &tensor);
  attnrt::Result<std::string> parameterOf(std::string_view module,
                                          const StoredTensor &tensor) const;
  attnrt::Status checkComplete(const Change &change) const;
  std::vector<Found> find(std::string_view name) const;
  attnrt::Result<TensorPtr> applyOne(std::string_view name, TensorPtr base,
                                     std::span<const int64_t> shape, int64_t experts) const;
  attnrt::Result<LowRank> lowRankOf(const Change &change, const Tensor &matrix,
                                    const std::optional<FusedPlace> &place, int64_t experts) const;

  std::filesystem::path folder_;
  AdapterConfig config_;
  double scale_ = 1;
  /// The rows of an expert's gate and up alternate in gate_up_proj, instead of being its halves.
  bool alternatesGateAndUp_ = false;
  std::map<std::string, Change, std::less<>> changes_;
};

} // namespace attnc
