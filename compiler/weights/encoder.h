#pragma once

#include "compiler/quantise/importance.h"
#include "compiler/quantise/quantise.h"
#include "compiler/weights/parts.h"

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace attnc {

/// That matrix of a stack, or all of any other tensor, which must outlive the result.
WeightRows rowsOf(const Tensor &tensor, int64_t matrix);

/// The values of weights that are `measured`, by name.
using Measurements = std::map<std::string, std::vector<float>, std::less<>>;

/// The operands of attn.importance.
struct ImportanceRecipe {
  TensorPtr reader;
  ReaderKind kind = ReaderKind::Layer;
  std::vector<TensorPtr> sources;
};

/// How to make the bytes of one of a plan's weights. They come in slices: panels, or rows of f32.
struct WeightRecipe {
  std::string name;
  TensorPtr tensor;
  /// Without it, the weight is dense.
  std::optional<attnrt::WeightType> packing;
  std::optional<ImportanceRecipe> importance;
  /// Its panels, if calibration has made them already.
  const std::byte *encoded = nullptr;
  bool byRows = false;
  /// If `tensor` is a part, the importance and the panels above are still those of the whole.
  std::optional<WeightPart> part;

  int64_t sliceBytes() const;
  /// The most that making one slice allocates.
  int64_t scratchBytes() const;
};

/// Makes any slices of one weight. It can be large, so keep it only while they are being written.
class WeightEncoder {
public:
  /// `recipe` must outlive the encoder.
  explicit WeightEncoder(const WeightRecipe &recipe);

  /// Any number of threads may call it at once.
  attnrt::Status encode(int64_t firstSlice, int64_t count, std::byte *out) const;

private:
  using QuantiserPtr = std::shared_ptr<const Quantiser>;

  /// Made by the first thread to need it, and dropped by the one that takes the last panel.
  struct SharedQuantiser {
    std::mutex mutex;
    QuantiserPtr quantiser;
  };

  /// Null unless the type is rotated.
  attnrt::Result<QuantiserPtr> quantiserFor(int64_t matrix, bool lastUse) const;
  void copyEncoded(int64_t matrix, int64_t panel, std::byte *out) const;
  attnrt::Status encodePanels(int64_t matrix, int64_t first, int64_t end, std::byte *out) const;

  const WeightRecipe &recipe_;
  /// One for each matrix with an importance of its own, else one for all.
  mutable std::vector<SharedQuantiser> quantisers_;
};

} // namespace attnc
