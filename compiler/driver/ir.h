#pragma once

#include "compiler/driver/options.h"
#include "compiler/emit/emit.h"
#include "compiler/frontend/graph_builder.h"
#include "dialects/attn/ops.h"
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
  /// Refuses settings that do not suit the model's networks.
  attnrt::Status checkSparsity(const SparsitySettings &settings);
  attnrt::Status predictNeurons(const SparsitySettings &settings);

  /// A program for each rank. They are of copies of the IR, which last as long as this.
  attnrt::Result<std::vector<Program>> lower(int64_t ranks);
  /// The op in the IR itself that packs one of those programs' weights, or its whole; else null.
  attn::PackOp originOf(mlir::Value weight) const;

  attnrt::Result<std::string> print(Emit dialect, int64_t ranks);
  /// Empty unless the options ask to explain.
  std::vector<PassRemark> &remarks() { return remarks_; }

private:
  attnrt::Status run(mlir::PassManager &passes, mlir::ModuleOp module);
  attnrt::Result<mlir::ModuleOp> copyFor(int64_t rank, int64_t ranks, Emit dialect);
  attnrt::Status check(mlir::LogicalResult result) const;

  const CompileOptions &options_;
  std::vector<PassRemark> remarks_;
  std::string firstError_;
  mlir::MLIRContext context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> copies_;
  llvm::DenseMap<mlir::Operation *, attn::PackOp> origins_;
};

} // namespace attnc
