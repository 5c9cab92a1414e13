#pragma once

#include "compiler/frontend/graph_writer.h"

namespace attnc {

/// T x (count * n): a copy of `x` for each stream.
mlir::Value openStreams(const GraphWriter &g, const Streams &streams, mlir::Value x);

/// The place of a sublayer, or of the head, among residual streams. Its tensors are named after it.
class StreamJunction {
public:
  StreamJunction(const GraphWriter &g, const Streams &streams, const std::string &name,
                 mlir::Value all, bool updates);

  mlir::Value input() const;
  /// The streams after the sublayer.
  mlir::Value update(mlir::Value result) const;

private:
  const GraphWriter &g_;
  const Streams &streams_;
  mlir::Value all_;
  attn::StreamWeights weights_;
};

} // namespace attnc
