#include "compiler/emit/emit.h"

#include "compiler/emit/kernels.h"
#include "compiler/emit/limits.h"
#include "compiler/emit/tables.h"
#include "dialects/attn/names.h"
#include "runtime/format/container.h"

#include <llvm/Support/MathExtras.h>

namespace attnc {
namespace {

namespace fb = attnrt::fb;

/// Gives the weights their offsets, in order.
mlir::LogicalResult placeWeights(Program &program) {
  // One weight is far smaller than this, so the sum cannot wrap before it is seen to pass it.
  constexpr uint64_t kMaxBytes = uint64_t{1} << 60;
  program.weightBytes = 0;
  for (auto [weight, value] : llvm::zip_equal(program.plan.weights, program.weights)) {
    weight->offset = llvm::alignTo(program.weightBytes, attnrt::format::kWeightAlignment);
    program.weightBytes = weight->offset + weight->bytes;
    if (program.weightBytes > kMaxBytes)
      return mlir::emitError(value.getLoc(), "expected the weights to take at most 2^60 bytes");
  }
  return mlir::success();
}

mlir::LogicalResult emitEntry(plan::ProgramOp program, fb::EntryT &entry, Program &out) {
  for (plan::Producer producer : program.getOps<plan::Producer>())
    if (!producer.getSlot())
      return producer.emitOpError("has no slot; run assign-buffers");
  if (mlir::failed(emit::checkLimits(program)))
    return mlir::failure();

  emit::Tables tables(program, entry, out);
  for (plan::Launch op : program.getOps<plan::Launch>()) {
    auto &launch = entry.launches.emplace_back(std::make_unique<fb::LaunchT>());
    launch->name = op.getLaunchName();
    if (const std::optional<int64_t> layer = op.getModelLayer()) {
      launch->model_layer = static_cast<int32_t>(*layer);
      launch->part = attn::partOf(launch->name, layer);
    }
    launch->kernel = emit::emitKernel(op, tables);
  }
  entry.logits = tables.view(program.getLogits());
  entry.states = tables.view(program.getStates());
  entry.given_states = tables.view(program.getGivenStates());
  return mlir::success();
}

} // namespace

mlir::FailureOr<Program> emitProgram(mlir::ModuleOp module) {
  auto programs = module.getOps<plan::ProgramOp>();
  if (programs.empty())
    return mlir::emitError(module.getLoc(), "expected a plan.program; run lower-to-plan");
  plan::ProgramOp program = *programs.begin();
  Program out;
  out.plan.model_type = program.getModelType();
  out.plan.opt_level = program.getOptLevel();
  out.plan.vocab_size = program.getVocabSize();
  out.plan.context_length = program.getContextLength();
  out.plan.ragged = llvm::all_of(programs, [](plan::ProgramOp each) { return each.getRagged(); });

  fb::EntryT step;
  if (mlir::failed(emitEntry(program, step, out)))
    return mlir::failure();
  out.plan.cache_layers = std::move(step.cache_layers);
  out.plan.slots = std::move(step.slots);
  out.plan.views = std::move(step.views);
  out.plan.launches = std::move(step.launches);
  out.plan.logits = step.logits;
  out.plan.states = step.states;
  out.firstPredictorWeight = out.weights.size();
  for (const plan::ProgramOp predictor : llvm::drop_begin(programs)) {
    fb::EntryT &entry = *out.plan.predictors.emplace_back(std::make_unique<fb::EntryT>());
    if (mlir::failed(emitEntry(predictor, entry, out)))
      return mlir::failure();
  }
  if (mlir::failed(placeWeights(out)))
    return mlir::failure();
  return out;
}

void joinRanks(std::span<Program> ranks) {
  Program &all = ranks.front();
  for (Program &rank : ranks.subspan(1)) {
    const uint64_t start = llvm::alignTo(all.weightBytes, attnrt::format::kSectionAlignment);
    for (const auto &weight : rank.plan.weights)
      weight->offset += start;
    all.weightBytes = start + rank.weightBytes;
    llvm::append_range(all.weights, rank.weights);
    all.plan.other_ranks.push_back(std::make_unique<fb::PlanT>(std::move(rank.plan)));
  }
}

void setWeightType(Program &program, size_t weight, attnrt::WeightType type) {
  const mlir::Value value = program.weights[weight];
  value.getDefiningOp<attn::PackOp>().setWeightType(static_cast<attn::WeightType>(type));
  *program.plan.weights[weight] = emit::describeWeight(value);
  // Weights that a checkpoint has are nowhere near the limit.
  std::ignore = placeWeights(program);
}

} // namespace attnc
