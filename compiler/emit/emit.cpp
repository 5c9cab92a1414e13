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
  for (auto [weight, value] : llvm::zip_equal(program.plan.weights, program.weights)) {
    weight->offset = llvm::alignTo(program.weightBytes, attnrt::format::kWeightAlignment);
    program.weightBytes = weight->offset + weight->bytes;
    if (program.weightBytes > kMaxBytes)
      return mlir::emitError(value.getLoc(), "expected the weights to take at most 2^60 bytes");
  }
  return mlir::success();
}

} // namespace

mlir::FailureOr<Program> emitProgram(mlir::ModuleOp module) {
  auto programs = module.getOps<plan::ProgramOp>();
  if (programs.empty())
    return mlir::emitError(module.getLoc(), "expected a plan.program; run lower-to-plan");
  plan::ProgramOp program = *programs.begin();
  for (plan::Producer producer : program.getOps<plan::Producer>())
    if (!producer.getSlot())
      return producer.emitOpError("has no slot; run assign-buffers");
  if (mlir::failed(emit::checkLimits(program)))
    return mlir::failure();

  Program out;
  out.plan.model_type = program.getModelType();
  out.plan.opt_level = program.getOptLevel();
  out.plan.vocab_size = program.getVocabSize();
  out.plan.context_length = program.getContextLength();
  out.plan.ragged = program.getRagged();

  emit::Tables tables(program, out);
  for (plan::Launch op : program.getOps<plan::Launch>()) {
    auto &launch = out.plan.launches.emplace_back(std::make_unique<fb::LaunchT>());
    launch->name = op.getLaunchName();
    if (const std::optional<int64_t> layer = op.getModelLayer()) {
      launch->model_layer = static_cast<int32_t>(*layer);
      launch->part = attn::partOf(launch->name, layer);
    }
    launch->kernel = emit::emitKernel(op, tables);
  }
  out.plan.logits = tables.view(program.getLogits());
  if (mlir::failed(placeWeights(out)))
    return mlir::failure();
  return out;
}

} // namespace attnc
