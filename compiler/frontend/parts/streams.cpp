#include "compiler/frontend/parts/streams.h"

namespace attnc {

using namespace attn;
using mlir::Value;

Value openStreams(const GraphWriter &g, const Streams &streams, Value x) {
  constexpr int64_t kSwap[] = {1, 0, 2};
  const Extent one[] = {kTokens, 1, GraphWriter::widthOf(x)};
  const Extent all[] = {kTokens, streams.count * GraphWriter::widthOf(x)};
  x = TransposeOp::create(g.b, ReshapeOp::create(g.b, x, one), kSwap);
  x = TransposeOp::create(g.b, RepeatHeadsOp::create(g.b, x, streams.count), kSwap);
  return ReshapeOp::create(g.b, ContiguousOp::create(g.b, x), all);
}

StreamJunction::StreamJunction(const GraphWriter &g, const Streams &streams,
                               const std::string &name, Value all, bool updates)
    : g_(g), streams_(streams), all_(all) {
  const std::string prefix = "hc_" + name;
  const int64_t logits = updates ? streams.count * (streams.count + 2) : streams.count;
  const Value normed = g.norm(Norm{prefix + "_norm", streams.normEpsilon, Norm::Gain::Ones}, all);
  const Value matrix = g.packExactly(g.weight(prefix + "_fn", {logits, GraphWriter::widthOf(all)}));
  weights_ = {.logits = LinearOp::create(g.b, normed, matrix),
              .scales = g.weight(prefix + "_scale", {updates ? 3 : 1}),
              .bias = g.weight(prefix + "_base", {logits}),
              .epsilon = streams.epsilon};
}

Value StreamJunction::input() const {
  return MergeStreamsOp::create(g_.b, all_, weights_, GraphWriter::widthOf(all_) / streams_.count);
}

Value StreamJunction::update(Value result) const {
  return UpdateStreamsOp::create(g_.b, all_, weights_, result, streams_.iterations);
}

} // namespace attnc
