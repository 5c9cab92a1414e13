#pragma once

#include "dialects/attn/constraints.h"

// What the verifiers of the cache and its readers share.
namespace attnc::attn {

/// `T x width`, for an even width. Passes if the angles are absent.
mlir::LogicalResult expectAngles(mlir::Operation *op, llvm::StringRef label, mlir::Value angles,
                                 Extent width);

/// As that, for any even width up to `most`.
mlir::LogicalResult expectPartialAngles(mlir::Operation *op, llvm::StringRef label,
                                        mlir::Value angles, Extent most);

/// `T x top_k`. Passes if they are absent.
mlir::LogicalResult expectPositions(mlir::Operation *op, llvm::StringRef label,
                                    mlir::Value positions);

/// A reader's C1. Of a stream, the cache must have it.
mlir::LogicalResult expectAppended(mlir::Operation *op, mlir::Value cache,
                                   CacheStream stream = CacheStream::Keys);

/// T x heads x dim, of a cache that passed `expectAppended`.
ActivationType appendedType(mlir::Value cache, CacheStream stream);

/// C6 and C7 of fused attention.
mlir::LogicalResult verifyKernels(mlir::Operation *op, const VisibleKeys &visible,
                                  std::optional<AttentionKernel> prefill,
                                  std::optional<AttentionKernel> decode);

} // namespace attnc::attn
