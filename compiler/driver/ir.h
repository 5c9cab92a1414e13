#pragma once

#include "compiler/driver/options.h"
#include "compiler/emit/emit.h"
#include "compiler/frontend/graph_builder.h"
#include "passes/remarks.h"

#include <mlir/IR/MLIRContext.h>

namespace attnc {

/// A model's IR on its way through the compiler. MLIR's diagnostics come back as errors.
class ModelIr {
public:
  /// `options` must outlive it.
  explicit ModelIr(const CompileOptions &options);

  /// Either of these gives the IR to start from.
  attnrt::Status build(const ModelSpec &spec, const PackingOf &packingOf);
  attnrt::Status parse();

  mlir::ModuleOp module() { return *module_; }

  /// The highest `-O` level that the IR has been through.
  int64_t level();

  /// Applies the weight type and the options' cache type, if any, and runs the level's passes.
  attnrt::Status optimise(std::optional<attnrt::WeightType> weightType);
  attnrt::Result<Program> lower();

  std::string print();
  /// Empty unless the options ask to explain.
  std::vector<PassRemark> &remarks() { return remarks_; }

private:
  attnrt::Status run(mlir::PassManager &passes);
  attnrt::Status check(mlir::LogicalResult result) const;

  const CompileOptions &options_;
  std::vector<PassRemark> remarks_;
  std::string firstError_;
  mlir::MLIRContext context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

} // namespace attnc
