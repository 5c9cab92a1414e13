#pragma once

#include "compiler/frontend/graph_writer.h"

namespace attnc {

/// The steps that all attention over a cache has.
struct AttentionWriter {
  const GraphWriter &g;
  const CachedAttention &part;

  /// rows x heads x d, from rows x n.
  mlir::Value splitHeads(mlir::Value x, int64_t heads) const;
  mlir::Value swapTokensAndHeads(mlir::Value x) const;
  mlir::Value angles() const;
  /// Of T x n queries, which no norm may follow.
  mlir::Value sharpen(mlir::Value queries) const;
  /// Declares the layer's cache and appends to it.
  mlir::Value append(mlir::Value keys, mlir::Value values) const;
  /// heads x S x d
  mlir::Value readForEveryHead(mlir::Value cache, attn::CacheStream stream) const;
  /// What MoBA or a sketch keeps for these queries, or null. `latentQueries` are MLA's.
  mlir::Value select(mlir::Value queries, mlir::Value cache, mlir::Value latentQueries = {}) const;
  /// Softmax of the scores of visible keys. `kept` and `positions` are as attn.mask takes them.
  mlir::Value weigh(mlir::Value scores, mlir::Value kept, mlir::Value positions = {}) const;
  /// T x width, from heads x T x d times the sigmoid of any `gate`.
  mlir::Value projectOut(mlir::Value heads, int64_t width, mlir::Value gate = {}) const;
};

} // namespace attnc
