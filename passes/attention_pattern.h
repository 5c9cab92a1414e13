#pragma once

#include "dialects/attn/ops.h"

// What the two passes that fuse attention match alike.
namespace attnc {

inline constexpr int64_t kSwapHeadsAndTokens[] = {1, 0, 2};

/// The operand of `value` if it is such a transpose; else null.
mlir::Value beforeTranspose(mlir::Value value, llvm::ArrayRef<int64_t> permutation);

/// What a GEMM multiplies by, heads x S x d, if it does so as scores do with keys (transposed) or
/// as probabilities do with values; else null.
mlir::Value streamOperand(attn::GemmOp gemm, attn::CacheStream role);

/// The cache whose keys, or values, a GEMM multiplies by in that way; else null.
mlir::Value cacheBehind(attn::GemmOp gemm, attn::CacheStream stream);

/// The queries of scores, with tokens first, as fused attention takes them.
mlir::Value queriesOf(mlir::ImplicitLocOpBuilder &builder, attn::GemmOp scores);

/// Replaces `op`, whose result has heads first, by that of fused attention, which has tokens first.
void replaceByAttention(mlir::ImplicitLocOpBuilder &builder, mlir::Operation *op,
                        mlir::Value attended);

/// What a mask's selection comes from, if that is an op which fused attention can stand for. Else
/// all is null.
struct KeySelection {
  mlir::Value queries;
  mlir::Value latentQueries;
  mlir::Value cache;
  attn::MobaAttr moba;
  attn::SketchAttr sketch;

  static KeySelection of(attn::MaskOp mask);

  template <class Attention>
  void giveTo(Attention attention) const {
    attention.setMobaAttr(moba);
    attention.setSketchAttr(sketch);
  }
};

/// output = softmax(mask(scores)) * values, as far as it matches.
struct AttentionPattern {
  attn::GemmOp output;
  attn::SoftmaxOp softmax = output.getA().getDefiningOp<attn::SoftmaxOp>();
  attn::MaskOp mask = softmax ? softmax.getInput().getDefiningOp<attn::MaskOp>() : nullptr;

  /// Why the scores must exist in memory, or no kernel sees the keys that the mask does; else
  /// empty.
  llvm::StringRef whyMaskStays();

  /// Replaces `output`, and keeps its alpha.
  void replaceBy(mlir::ImplicitLocOpBuilder &builder, mlir::Value attended);
};

} // namespace attnc
