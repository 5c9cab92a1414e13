#include "compiler/frontend/graph_writer.h"

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

/// T x channels: all queries, all keys and then all values.
Value projectChannels(const GraphWriter &g, const DeltaNet &part, Value x, int64_t channels) {
  if (part.inputRows.empty())
    return g.project(Role::Value, {part.input}, x, channels);
  const std::string name = part.input + ".weight";
  const Value whole =
      g.weight(Role::Value, name, {part.inputRows.front().total, GraphWriter::widthOf(x)});
  llvm::SmallVector<Value> runs;
  for (const Rows &rows : part.inputRows)
    runs.push_back(TakeRowsOp::create(g.b, whole, rows.start, rows.counts, rows.strides));
  return LinearOp::create(g.b, x, g.pack(ConcatRowsOp::create(g.b, runs), name));
}

} // namespace

Value addPart(const GraphWriter &g, const DeltaNet &part, Value x, Value sum) {
  const int64_t keys = part.keyHeads * part.keyDim;
  const int64_t values = part.heads * part.valueDim;
  const int64_t channels = 2 * keys + values;
  const auto reshape = [&](Value y, llvm::ArrayRef<Extent> shape) -> Value {
    return ReshapeOp::create(g.b, y, shape);
  };

  Value mixed = projectChannels(g, part, x, channels);
  const Value gate = g.project(Role::Value, part.gate, x, values);
  const Value strength = g.project(Role::Key, part.strength, x, part.heads);
  const Value decay = g.project(Role::Key, part.decay, x, part.heads);
  const Value filter = TapRowsOp::create(g.b, g.weight("conv1d.weight", {channels, 1, part.taps}));
  mixed = SiluOp::create(g.b, CausalConvOp::create(g.b, mixed, filter, g.sequence));

  const auto heads = [&](int64_t start, int64_t count, int64_t size) {
    return reshape(SliceOp::create(g.b, mixed, start, count * size), {kTokens, count, size});
  };
  const DeltaOperands operands = {.queries = heads(0, part.keyHeads, part.keyDim),
                                  .keys = heads(keys, part.keyHeads, part.keyDim),
                                  .values = heads(2 * keys, part.heads, part.valueDim),
                                  .decay = decay,
                                  .strength = strength,
                                  .logRate = g.weight("A_log", {part.heads}),
                                  .decayBias = g.weight("dt_bias", {part.heads})};
  Value y = g.norm(part.norm, DeltaRuleOp::create(g.b, operands, g.sequence));
  y = GateOp::create(g.b, reshape(gate, {kTokens, part.heads, part.valueDim}), y, Gating());
  return g.add(sum, g.project(Role::Output, part.output, reshape(y, {kTokens, values}),
                              GraphWriter::widthOf(x)));
}

} // namespace attnc
