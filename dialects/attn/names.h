#pragma once

#include "dialects/attn/ops.h"

#include <optional>
#include <string>

// Layers, and names for profiles and reports. They follow from the weights, not from locations, so
// that printed and re-read IR gives the same plan.
namespace attnc::attn {

/// The first checkpoint tensors that a weight is made of, in order.
llvm::SmallVector<WeightOp> sourcesOf(mlir::Value weight);

/// A checkpoint tensor's name, or for merged ones "model.layers.3.mlp.gate_proj+up_proj.weight".
std::string weightName(mlir::Value weight);

/// "layers.3.mlp.down_proj" for an op that applies a weight; otherwise like "layers.3.softmax".
/// Several ops may have one name.
std::string opName(mlir::Operation *op);

/// The model's layer that the op's weight states, or else that of its operands' latest.
std::optional<int64_t> layerOf(mlir::Operation *op);

/// What the name of an op of that layer has in common with its like in others: "mlp.down_proj".
llvm::StringRef partOf(llvm::StringRef name, std::optional<int64_t> layer);

} // namespace attnc::attn
