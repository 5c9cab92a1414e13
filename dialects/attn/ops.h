#pragma once

#include "dialects/attn/dialect.h"
#include "dialects/attn/rope.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace attnc::attn {

enum class Phase { Prefill, Decode };

/// The attributes of attn.cache_layer.
struct CacheLayerSpec {
  CacheType type = CacheType::F16;
  int64_t heads = 0;
  int64_t keyDim = 0;
  int64_t valueDim = 0;
  /// 0 retains all.
  int64_t window = 0;
  /// 0 keeps no summaries.
  int64_t summaryBlock = 0;
  bool latent = false;
  bool tied = false;
  /// 0 keeps every token.
  int64_t stride = 0;
  bool fixed = false;
  /// 0 keeps no sketches.
  int64_t sketchBits = 0;
};

/// What attn.merge_streams and attn.update_streams make each token's weights from.
struct StreamWeights {
  mlir::Value logits;
  mlir::Value scales;
  mlir::Value bias;
  float epsilon = 0;
};

/// What attn.head_rows takes of a matrix.
struct HeadRows {
  int64_t heads = 0;
  int64_t start = 0;
  int64_t count = 0;
  bool transpose = false;
};

/// The settings of attn.gate, which attn.linear and attn.experts have too.
struct Gating {
  GateFunction function = GateFunction::Silu;
  float slope = 1;
  /// 0 for none.
  float limit = 0;
  float offset = 0;
  float threshold = 0;

  /// Whether a gate gives exactly 0 for a whole range of values.
  bool rectifies() const {
    return function == GateFunction::Relu || function == GateFunction::Drelu;
  }

  bool operator==(const Gating &) const = default;

  static Gating of(auto op) {
    return {op.getGateFunction(), op.getGateSlope(), op.getGateLimit(), op.getUpOffset(),
            op.getGateThreshold()};
  }

  void setIn(auto op) const {
    op.setGateFunction(function);
    op.setGateSlope(slope);
    op.setGateLimit(limit);
    op.setUpOffset(offset);
    op.setGateThreshold(threshold);
  }
};

/// The packed stacks of attn.latent_attention.
struct LatentStacks {
  mlir::Value keyUp;
  mlir::Value valueUp;
  mlir::Value queryDown;
};

/// The packed matrices of attn.sparse_ffn. `up` may be null.
struct NeuronMatrices {
  mlir::Value gate;
  mlir::Value up;
  mlir::Value down;
};

/// What every attn.delta_rule has.
struct DeltaOperands {
  mlir::Value queries;
  mlir::Value keys;
  mlir::Value values;
  mlir::Value decay;
  mlir::Value strength;
  mlir::Value logRate;
  mlir::Value decayBias;
};

/// Which of the earlier keys the queries of fused attention see: all, or what one of these says.
struct VisibleKeys {
  std::optional<int64_t> window;
  MobaAttr moba;
  SketchAttr sketch;
  mlir::Value positions;
  /// The window does not slide.
  bool chunked = false;

  /// The kernel that loads only the keys that a query of this phase sees.
  AttentionKernel fittingKernel(Phase phase) const;
};

mlir::LogicalResult verifyKnownAttributes(mlir::Operation *op);

/// Refuses an attribute that is neither the op's own nor a dialect's, which MLIR would ignore: a
/// misspelt `window` in an edited file must not mean dense attention.
template <typename Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): mlir::Op derives from its traits
struct KnownAttributes : mlir::OpTrait::TraitBase<Op, KnownAttributes> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifyKnownAttributes(op); }
};

} // namespace attnc::attn

#include "dialects/attn/traits.h.inc"

#define GET_OP_CLASSES
#include "dialects/attn/ops.h.inc"

namespace attnc::attn {

inline ActivationType tensorTypeOf(mlir::Value value) {
  return llvm::cast<ActivationType>(value.getType());
}

inline ParameterType weightTypeOf(mlir::Value value) {
  return llvm::cast<ParameterType>(value.getType());
}

/// Of an embed op of either dialect.
int64_t vocabularyOf(auto embed) {
  return embed.getAllTokens().value_or(weightTypeOf(embed.getTable()).getRows());
}

/// The op that packs a weight, or the whole of which it is a part; null if there is none.
inline PackOp packOf(mlir::Value weight) {
  auto part = weight.getDefiningOp<PartOp>();
  return (part ? part.getInput() : weight).getDefiningOp<PackOp>();
}

/// Whether the op's result is its first operand's memory. `op` may be null.
inline bool isView(mlir::Operation *op) {
  return llvm::isa_and_present<TransposeOp, ReshapeOp, SliceOp>(op);
}

} // namespace attnc::attn
