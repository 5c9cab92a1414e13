#include "compiler/frontend/graph_writer.h"

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

// An activation has two writers: one for a network, and one for routed experts.

Value activate(const GraphWriter &g, SwiGlu, const GatedMlp &mlp, Value x) {
  const Value gate = SiluOp::create(g.b, g.project(Role::Gate, mlp.gate, x, mlp.width));
  return MulOp::create(g.b, gate, g.project(Role::Up, mlp.up, x, mlp.width));
}

Value runExperts(const GraphWriter &g, SwiGlu, Value x, Value routes, Value gateUp, Value down) {
  return ExpertsOp::create(g.b, x, routes, gateUp, down);
}

Value route(const GraphWriter &g, const Experts &experts, Value x) {
  const Value logits = g.projectExactly(Role::Router, "gate", x, experts.count);
  const Value bias =
      experts.biased ? g.weight("gate.e_score_correction_bias", {experts.count}) : Value();
  const auto routing = RoutingAttr::get(
      g.b.getContext(), experts.sigmoid ? ExpertScore::Sigmoid : ExpertScore::Softmax,
      experts.groups, experts.keptGroups, experts.groupTop, experts.normalise);
  return RouteOp::create(g.b, logits, bias, routing, experts.active, experts.scale);
}

} // namespace

Value addPart(const GraphWriter &g, const GatedMlp &part, Value x, Value sum) {
  const Value hidden = std::visit([&](auto f) { return activate(g, f, part, x); }, part.activation);
  return g.add(sum, g.project(Role::Down, part.down, hidden, GraphWriter::widthOf(x)));
}

Value addPart(const GraphWriter &g, const Experts &part, Value x, Value sum) {
  const Value routes = route(g, part, x);
  const GatedMlp &mlp = part.expert;
  const GraphWriter each = g.in(mlp.name);
  const int64_t width = GraphWriter::widthOf(x);
  const auto stack = [&](Role role, const Projection &matrix, int64_t rows, int64_t columns) {
    return each.weight(role, "*." + matrix.name + ".weight", {part.count, rows, columns});
  };
  const Value gate = stack(Role::Gate, mlp.gate, mlp.width, width);
  const Value up = stack(Role::Up, mlp.up, mlp.width, width);
  const Value gateUp =
      each.pack(InterleaveRowsOp::create(g.b, gate, up), "0." + mlp.gate.name + ".weight");
  const Value down =
      each.pack(stack(Role::Down, mlp.down, width, mlp.width), "0." + mlp.down.name + ".weight");
  sum = g.add(sum, std::visit([&](auto f) { return runExperts(g, f, x, routes, gateUp, down); },
                              mlp.activation));
  return part.shared ? addPart(g.in(part.shared->name), *part.shared, x, sum) : sum;
}

} // namespace attnc
