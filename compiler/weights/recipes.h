#pragma once

#include "compiler/adapters/adapter.h"
#include "compiler/checkpoint/checkpoint.h"
#include "compiler/weights/encoder.h"

#include <mlir/IR/Value.h>

namespace attnc {

/// Translates the weight expressions of the IR, finding each tensor and checking its shape but
/// reading none of it. Without a checkpoint, the tensors are random. `adapters` has every one that
/// the IR refers to. `measurements` must outlive the recipes.
attnrt::Result<std::vector<WeightRecipe>> makeRecipes(std::span<const mlir::Value> weights,
                                                      Checkpoint *checkpoint,
                                                      std::span<const Adapter> adapters,
                                                      const Measurements &measurements);

} // namespace attnc
