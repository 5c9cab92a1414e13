#include "dialects/attn/constraints.h"

using namespace mlir;

namespace attnc::attn {
namespace {

LogicalResult expectRoutes(Operation *op, StringRef label, StringRef what, Value routes) {
  return expectShape(op, label, what, routes,
                     {shapeOf(op->getOperand(0)).front(), 2, shapeOf(routes).back().factor});
}

} // namespace

LogicalResult RoutingAttr::verify(function_ref<InFlightDiagnostic()> emitError, ExpertScore,
                                  int64_t groups, int64_t keptGroups, int64_t groupTop, bool) {
  if (keptGroups < 1 || keptGroups > groups)
    return emitError() << "C1: kept_groups must be from 1 to groups, " << groups << ", not "
                       << keptGroups;
  if (groupTop != 1 && groupTop != 2)
    return emitError() << "C2: group_top must be 1 or 2, not " << groupTop;
  return success();
}

LogicalResult RouteOp::verify() {
  Operation *op = *this;
  const RoutingAttr routing = getRouting();
  const Value logits = getLogits();
  const int64_t experts = shapeOf(logits).back().factor;
  if (failed(expectTokenRows(op, "the logits", logits)) ||
      failed(expectShape(op, "C1", "the bias", getBias(), Extent(experts))) ||
      failed(expectShape(op, "C1", "the gains", getGains(), Extent(experts))) ||
      failed(expectRoutes(op, "C2", "the result", getResult())) ||
      failed(expectShape(op, "C2", "chosen", getChosen(),
                         {shapeOf(logits).front(), shapeOf(getResult()).back()})))
    return failure();
  const int64_t groupSize = experts / routing.getGroups();
  if (experts % routing.getGroups() != 0 || groupSize < routing.getGroupTop())
    return violate(op, "C3") << experts << " experts do not make " << routing.getGroups()
                             << " equal groups of at least " << routing.getGroupTop();
  const int64_t active = shapeOf(getResult()).back().factor;
  if (const int64_t kept = groupSize * routing.getKeptGroups(); active > kept)
    return violate(op, "C4") << "cannot choose " << active << " experts from the " << kept
                             << " of the kept groups";
  return success();
}

LogicalResult ExpertsOp::verify() {
  Operation *op = *this;
  const Value input = getInput();
  const Extent width = shapeOf(input).back();
  const ParameterType down = weightTypeOf(getDown());
  const int64_t gateUpRows = InterleaveRowsOp::getInterleavedRows(down.getColumns());
  return failure(
      failed(expectTokenRows(op, "the input", input)) ||
      failed(expectRoutes(op, "C1", "the routes", getRoutes())) ||
      failed(
          expectShape(op, "C2", "down", getDown(), {down.getCount(), width, down.getColumns()})) ||
      failed(expectShape(op, "C2", "gate_up", getGateUp(), {down.getCount(), gateUpRows, width})) ||
      failed(expectShapeKept(op, "C3")) ||
      failed(expectShape(op, "C3", "the residual", getResidual(), shapeOf(input))) ||
      failed(expectShape(op, "C4", "gate_up_bias", getGateUpBias(),
                         {down.getCount(), gateUpRows, 1})) ||
      failed(expectShape(op, "C4", "down_bias", getDownBias(), {down.getCount(), width, 1})) ||
      failed(expectPart(op, "C5", down.getCount(), getFirstExpert(), getAllExperts())));
}

void RouteOp::build(OpBuilder &builder, OperationState &state, Value logits, Value bias,
                    RoutingAttr routing, int64_t active, float scale) {
  state.addOperands(logits);
  if (bias)
    state.addOperands(bias);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.operandSegmentSizes = {1, bias ? 1 : 0, 0, 0};
  properties.routing = routing;
  properties.scale = builder.getF32FloatAttr(scale);
  state.addTypes(ActivationType::get(builder.getContext(), {shapeOf(logits).front(), 2, active}));
}

void ExpertsOp::build(OpBuilder &, OperationState &state, Value input, Value routes, Value gateUp,
                      Value down) {
  state.addOperands({input, routes, gateUp, down});
  state.getOrAddProperties<Properties>().operandSegmentSizes = {1, 1, 1, 1, 0, 0, 0};
  state.addTypes(tensorTypeOf(input).getContiguous());
}

} // namespace attnc::attn
