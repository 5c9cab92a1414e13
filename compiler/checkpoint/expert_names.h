#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// The ways in which transformers stores experts, all of which it also loads.
namespace attnc {

/// The name by which a tensor is looked up: Mixtral's `block_sparse_moe` is also called `mlp`.
std::string canonicalName(std::string_view name);

/// Where an expert's matrix is if all experts are one tensor, [experts, parts * rows, columns].
struct FusedPlace {
  std::string tensor;
  int64_t expert = 0;
  int64_t part = 0;
  int64_t parts = 1;
  /// The tensor is [experts, parts * rows].
  bool isBias = false;
};

enum class FusedLayout : uint8_t {
  Plain,
  /// [experts, columns, parts * rows], as Llama 4 has them.
  Turned,
  /// The same with the parts' rows alternating, as gpt-oss has them and their biases.
  Alternating
};

/// Of a square matrix the shape would not tell, so names do. `has` finds the checkpoint's tensors.
FusedLayout layoutOf(const FusedPlace &place, const std::function<bool(std::string_view)> &has);

/// Empty unless the name is like "model.layers.3.mlp.experts.7.up_proj.weight".
std::optional<FusedPlace> fusedPlaceOf(std::string_view name);

} // namespace attnc
