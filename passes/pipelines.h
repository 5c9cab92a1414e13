#pragma once

#include <cstdint>

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace attnc {

/// Which neurons of a feed-forward network -O2 may skip: none, those that are 0, or also small
/// ones.
enum class SkippedNeurons : uint8_t { None, Zero, Small };

/// Adds the passes of -O0, -O1 or -O2 to a pass manager of modules. They take attn IR of any level
/// to attn IR that is ready to be lowered.
void buildOptimisationPipeline(mlir::OpPassManager &manager, int level,
                               SkippedNeurons skipped = SkippedNeurons::Zero);

/// Makes them --attn-O0, --attn-O1 and --attn-O2.
void registerOptimisationPipelines();

} // namespace attnc
