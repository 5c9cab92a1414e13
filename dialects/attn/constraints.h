#pragma once

#include "dialects/attn/ops.h"

// What the verifiers share. Messages begin with the label of a constraint in the op's description.
namespace attnc::attn {

inline mlir::InFlightDiagnostic violate(mlir::Operation *op, llvm::StringRef label) {
  return op->emitOpError() << label << ": ";
}

/// The shape of a tensor or a weight.
llvm::SmallVector<Extent, 4> shapeOf(mlir::Value value);

/// Passes if `value` is absent.
mlir::LogicalResult expectShape(mlir::Operation *op, llvm::StringRef label, llvm::StringRef what,
                                mlir::Value value, llvm::ArrayRef<Extent> expected);

mlir::LogicalResult expectRank(mlir::Operation *op, llvm::StringRef label, llvm::StringRef what,
                               mlir::Value value, size_t rank);

/// The result has the shape of the first operand.
mlir::LogicalResult expectShapeKept(mlir::Operation *op, llvm::StringRef label);

/// A fused norm has both a gain of `width` values and an epsilon, or neither.
mlir::LogicalResult expectNorm(mlir::Operation *op, llvm::StringRef label, mlir::Value gain,
                               mlir::FloatAttr epsilon, Extent width);

/// `count` things from `first` on are among `all`, or they are the whole and have neither.
mlir::LogicalResult expectPart(mlir::Operation *op, llvm::StringRef label, int64_t count,
                               std::optional<int64_t> first, std::optional<int64_t> all);

/// Of rank 2, with `T` or `R` rows of a constant length.
mlir::LogicalResult expectTokenRows(mlir::Operation *op, llvm::StringRef what, mlir::Value value);

inline bool isSketchBits(int64_t bits) { return bits == 1 || bits == 2 || bits == 4; }

inline bool isBlockSize(int64_t size) {
  return size >= 16 && size <= 4096 && llvm::isPowerOf2_64(size);
}

/// Both are constants, and `divisor` divides `multiple`.
inline bool isMultipleOf(Extent multiple, Extent divisor) {
  return multiple.isConstant() && divisor.isConstant() && multiple.factor % divisor.factor == 0;
}

} // namespace attnc::attn
