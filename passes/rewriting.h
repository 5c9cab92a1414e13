#pragma once

#include "dialects/attn/ops.h"

// What the optimising passes share. A pass visits the last op of each pattern once, in order, and
// erases only that op and earlier ones: so it is linear, and makes each remark once.
namespace attnc {

/// The step's ops of one kind, in order, in a list that rewrites do not disturb.
template <typename Op>
llvm::SmallVector<Op> collectOps(mlir::func::FuncOp function) {
  if (function.isExternal())
    return {};
  return llvm::to_vector(function.front().getOps<Op>());
}

/// The result of a view for an input in another layout; null if that has no such view.
attn::ActivationType inferViewType(mlir::Operation *view, attn::ActivationType input);

/// Erases `op` if it is an attn op without users, and then likewise its producers. It may be null.
void eraseIfDead(mlir::Operation *op);

/// Gives the users of `op` a value of the same type, and erases what is then dead.
void replaceOp(mlir::Operation *op, mlir::Value replacement);

/// Lets `producer`, whose only user is `last`, take its place. The caller makes it do its work.
void replaceByProducer(mlir::Operation *last, mlir::Operation *producer);

/// Whether the op of `use` is still valid with an operand of this layout.
bool acceptsLayout(mlir::OpOperand &use, attn::ActivationType type);

/// A user of `value`, or of a view of it, that would not accept it as `type`; null if all would.
mlir::Operation *findObjector(
    mlir::Value value, attn::ActivationType type,
    llvm::function_ref<bool(mlir::OpOperand &, attn::ActivationType)> accepts = acceptsLayout);

/// As replaceOp, for a type that no user objects to. Updates the types of the views that follow.
void replaceOpWithLayout(mlir::Operation *op, mlir::Value replacement);

/// Moves the ops that make `weights` before `anchor`, where they are not yet.
void hoistWeights(mlir::ValueRange weights, mlir::Operation *anchor);

/// Why two projections cannot become one with the rows of both; empty if they can.
llvm::StringRef whyNotMergeable(attn::LinearOp first, attn::LinearOp second);

/// Not null for a mergeable projection.
inline attn::PackOp packOf(attn::LinearOp linear) {
  return linear.getMatrix().getDefiningOp<attn::PackOp>();
}

/// A projection like `model`, of the same input, by another unpacked matrix and bias (or none).
attn::LinearOp cloneProjection(mlir::OpBuilder &builder, attn::LinearOp model, mlir::Value matrix,
                               mlir::Value bias);

} // namespace attnc
