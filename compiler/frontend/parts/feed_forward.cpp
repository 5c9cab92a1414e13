#include "compiler/frontend/graph_writer.h"

#include <numbers>

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

Gating gatingOf(const Activation &activation) {
  return {static_cast<GateFunction>(activation.function), activation.slope, activation.limit,
          activation.offset, activation.threshold};
}

Value activate(const GraphWriter &g, const GatedMlp &mlp, Value x) {
  const Gating gating = gatingOf(mlp.activation);
  const Value gate = g.project(Role::Gate, mlp.gate, x, mlp.width);
  if (gating != Gating())
    return GateOp::create(g.b, gate, g.project(Role::Up, mlp.up, x, mlp.width), gating);
  const Value activated = SiluOp::create(g.b, gate);
  return MulOp::create(g.b, activated, g.project(Role::Up, mlp.up, x, mlp.width));
}

Value route(const GraphWriter &g, const Experts &experts, Value x) {
  const std::string &router = experts.router.name;
  Value logits =
      g.projectExactly(Role::Router, router, g.norm(experts.routerNorm, x), experts.count);
  if (experts.router.biased)
    logits = BiasAddOp::create(g.b, logits, g.weight(router + ".bias", {experts.count}));
  logits = g.scale(logits, experts.logitScale);
  const Value bias =
      experts.biased ? g.weight(router + "." + experts.rankingBias, {experts.count}) : Value();
  const Value gains = experts.gains ? g.weight(*experts.gains, {experts.count}) : Value();
  const auto routing =
      RoutingAttr::get(g.b.getContext(), static_cast<ExpertScore>(experts.score), experts.groups,
                       experts.keptGroups, experts.groupTop, experts.normalise);
  Value chosen;
  if (const auto &table = experts.byToken)
    chosen = EmbedOp::create(
        g.b, g.packExactly(g.weight(router + "." + table->name, {table->tokens, experts.active})),
        g.sequence);
  auto op = RouteOp::create(g.b, logits, bias, routing, experts.active, experts.scale);
  if (chosen)
    op.getChosenMutable().assign(chosen);
  if (gains)
    op.getGainsMutable().assign(gains);
  return op;
}

Value runExperts(const GraphWriter &g, const Experts &part, Value x, Value routes) {
  const GatedMlp &mlp = part.expert;
  const int64_t width = GraphWriter::widthOf(x);
  const auto stack = [&](Role role, const Projection &matrix, int64_t rows, int64_t columns) {
    return g.weight(role, "*." + matrix.name + ".weight", {part.count, rows, columns});
  };
  const auto biases = [&](const Projection &matrix, int64_t rows) {
    return g.weight("*." + matrix.name + ".bias", {part.count, rows, 1});
  };
  const Value gate = stack(Role::Gate, mlp.gate, mlp.width, width);
  const Value up = stack(Role::Up, mlp.up, mlp.width, width);
  const Value gateUp =
      g.pack(InterleaveRowsOp::create(g.b, gate, up), "0." + mlp.gate.name + ".weight");
  const Value down =
      g.pack(stack(Role::Down, mlp.down, width, mlp.width), "0." + mlp.down.name + ".weight");
  Value gateUpBias;
  if (mlp.gate.biased) {
    const Value gateBias = biases(mlp.gate, mlp.width);
    gateUpBias = InterleaveRowsOp::create(g.b, gateBias, biases(mlp.up, mlp.width));
  }
  const Value downBias = mlp.down.biased ? biases(mlp.down, width) : Value();

  auto op = ExpertsOp::create(g.b, x, routes, gateUp, down);
  if (gateUpBias)
    op.getGateUpBiasMutable().assign(gateUpBias);
  if (downBias)
    op.getDownBiasMutable().assign(downBias);
  op.setWeighsInput(part.weighsInput);
  gatingOf(mlp.activation).setIn(op);
  return op;
}

} // namespace

Value addPart(const GraphWriter &g, const GatedMlp &part, Value x, Value sum) {
  return g.add(sum,
               g.project(Role::Down, part.down, activate(g, part, x), GraphWriter::widthOf(x)));
}

Value addPart(const GraphWriter &g, const PlainMlp &part, Value x, Value sum) {
  const Value up = g.project(Role::Up, part.up, x, part.width);
  const Value hidden = part.rectified ? Value(ReluOp::create(g.b, up)) : GeluOp::create(g.b, up);
  return g.add(sum, g.project(Role::Down, part.down, hidden, GraphWriter::widthOf(x)));
}

Value addPart(const GraphWriter &g, const Experts &part, Value x, Value sum) {
  const Value routes = route(g, part, x);
  x = g.norm(part.inputNorm, x);
  // Between the routes and the experts, where a GPU runs it while a CPU runs those.
  if (part.shared && part.sharedGate) {
    const Value gate = g.projectExactly(Role::Router, *part.sharedGate, x, 1);
    const Value shared = addPart(g.in(part.shared->name), *part.shared, x, Value());
    sum = g.add(sum, GateOp::create(g.b, gate, shared, Gating{GateFunction::Sigmoid}));
  } else if (part.shared) {
    sum = addPart(g.in(part.shared->name), *part.shared, x, sum);
  }
  return g.add(sum, runExperts(g.in(part.expert.name), part, x, routes));
}

Value addPart(const GraphWriter &g, const MlpBesideExperts &part, Value x, Value sum) {
  const Value dense = addPart(g.in(part.mlp.name), part.mlp, g.norm(part.mlpBefore, x), Value());
  sum = g.add(sum, g.norm(part.mlpAfter, dense));
  const Value routed = addPart(g.in(part.experts.name), part.experts, x, Value());
  return g.add(sum, g.norm(part.expertsAfter, routed));
}

Value addPart(const GraphWriter &g, const GatedEmbedding &part, Value x, Value sum) {
  const Value gate = g.project(Role::Expansion, part.gate, x, part.width);
  const Value own =
      SliceOp::create(g.b, g.handover().layerEmbeddings, g.layer() * part.width, part.width);
  // Here, the embedding's last factor can join a product.
  const Value hidden = g.scale(GateOp::create(g.b, gate, own, gatingOf(part.activation)),
                               1 / std::numbers::sqrt2_v<float>);
  return g.add(sum, g.project(Role::Expansion, part.down, hidden, GraphWriter::widthOf(x)));
}

} // namespace attnc
