#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace attnc {

/// IR that was printed for format 1 has weights without a layer or a role. If no weight has either,
/// takes them from the names that those checkpoints use.
void migrateVersion1(mlir::ModuleOp module);

} // namespace attnc
