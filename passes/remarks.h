#pragma once

#include <llvm/ADT/Twine.h>
#include <mlir/Pass/Pass.h>

#include <optional>
#include <string>
#include <vector>

// What passes did, and why not, as MLIR remarks: the category is the pass, and the function the
// layer's number.
namespace attnc {

struct PassRemark {
  /// As on attn-opt's command line.
  std::string pass;
  /// None outside the layers.
  std::optional<int64_t> layer;
  /// Holds no layer number, so layers that were treated alike have equal messages.
  std::string message;
  /// False if the message says why something was not done.
  bool applied = false;
};

/// From now on, appends the context's remarks to `remarks`, which must outlive the passes' run.
void collectRemarks(mlir::MLIRContext &context, std::vector<PassRemark> &remarks);

/// The remark belongs to the layer of `op`.
void reportApplied(const mlir::Pass &pass, mlir::Operation *op, const llvm::Twine &message);
void reportMissed(const mlir::Pass &pass, mlir::Operation *op, const llvm::Twine &message);

/// An op's name within its layer, for messages: "mlp.down_proj", "softmax".
std::string localName(mlir::Operation *op);

} // namespace attnc
