#pragma once

#include "runtime/format/plan_generated.h"
#include "runtime/format/types.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Value.h>

#include <cstdint>
#include <span>
#include <vector>

namespace attnc {

/// A plan's program, and where its weights come from.
struct Program {
  /// Complete but for `producer`, `random_weights`, `text`, `pooling` and the weights' checksums.
  attnrt::fb::PlanT plan;
  /// The expression of each of `plan.weights`, in order of first use, which is also the order of
  /// their offsets. They belong to the module.
  std::vector<mlir::Value> weights;
  /// Those from here on are read only by prediction layers.
  size_t firstPredictorWeight = 0;
  /// Of the weight section, which ends with the last weight.
  uint64_t weightBytes = 0;
};

/// Transcribes a module whose plan has its buffers assigned. A failure is reported as a diagnostic.
mlir::FailureOr<Program> emitProgram(mlir::ModuleOp module);

/// Makes the plan of rank 0 that of all: it takes the others', whose weights then follow its own.
void joinRanks(std::span<Program> ranks);

/// Changes the type of one of its packed weights, and so the offsets of those after it.
void setWeightType(Program &program, size_t weight, attnrt::WeightType type);

} // namespace attnc
