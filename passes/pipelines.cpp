#include "passes/pipelines.h"

#include "passes/passes.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

namespace attnc {

void buildOptimisationPipeline(mlir::OpPassManager &manager, int level, SkippedNeurons skipped) {
  mlir::OpPassManager &step = manager.nest<mlir::func::FuncOp>();
  if (level >= 1) {
    // An unused op would count as a second user.
    step.addPass(mlir::createCanonicalizerPass());
    step.addPass(createFoldScale());
    step.addPass(createRemoveCopies({.reportKept = level == 1}));
    step.addPass(createDropRepeats());
    step.addPass(createShareRopeTables());
    step.addPass(createSinkRowSelection());
    step.addPass(mlir::createCanonicalizerPass());
  }
  if (level >= 2) {
    step.addPass(createAbsorbLatents());
    step.addPass(createFuseTiedAttention());
    step.addPass(createFuseAttention());
    step.addPass(createRemoveCopies());
    step.addPass(mlir::createCanonicalizerPass());
    step.addPass(createFuseRope());
    step.addPass(createFuseRecurrence());
    // A bias must join its projection before that is merged, and a norm has one user only after.
    step.addPass(createFuseBias());
    if (skipped != SkippedNeurons::None)
      step.addPass(createSkipNeurons({.smooth = skipped == SkippedNeurons::Small}));
    step.addPass(createFuseSwiglu());
    step.addPass(createMergeProjections());
    step.addPass(createFuseNorm());
    step.addPass(createFuseResidual());
  }
  step.addPass(createSelectKernels());
  manager.addPass(createRecordLevel({.level = level}));
}

void registerOptimisationPipelines() {
  for (int level : {0, 1, 2}) {
    const std::string name = "O" + std::to_string(level);
    const mlir::PassPipelineRegistration<> registration(
        "attn-" + name, "The passes of attnc -" + name,
        [level](mlir::OpPassManager &manager) { buildOptimisationPipeline(manager, level); });
  }
}

} // namespace attnc
