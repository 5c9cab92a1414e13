#include "compiler/frontend/graph_writer.h"

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

constexpr llvm::StringRef kEntry = "step";

template <class Part>
Value writeSublayer(const GraphWriter &g, const Sublayer<Part> &sublayer, Value x) {
  // A part's summands join the residual one by one, which lets each fuse with its addition.
  const bool direct = !sublayer.after && sublayer.scale == 1;
  const Value input = g.norm(sublayer.before, x);
  const Value y = std::visit(
      [&](const auto &part) { return addPart(g.in(part.name), part, input, direct ? x : Value()); },
      sublayer.part);
  return direct ? y : g.add(x, g.scale(g.norm(sublayer.after, y), sublayer.scale));
}

Value writeLogits(const GraphWriter &top, const ModelSpec &spec) {
  const GraphWriter g = top.in("model");
  const Value table = g.matrix(Role::Embedding, "embed_tokens", spec.vocabSize, spec.hiddenSize);
  Value x = g.scale(EmbedOp::create(g.b, table, g.sequence), spec.embeddingScale);
  for (const auto &[index, layer] : llvm::enumerate(spec.layers)) {
    x = writeSublayer(g.inLayer(index), layer.mixer, x);
    x = writeSublayer(g.inLayer(index), layer.feedForward, x);
  }
  x = g.norm(spec.finalNorm, x);
  const Value head = spec.tiedEmbeddings
                         ? table
                         : top.matrix(Role::Head, "lm_head", spec.vocabSize, spec.hiddenSize);
  const Value logits = g.scale(LinearOp::create(g.b, x, head), spec.logitScale);
  return SelectRowsOp::create(g.b, logits, g.sequence);
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> buildGraph(mlir::MLIRContext &context, const ModelSpec &spec,
                                             const PackingOf &packingOf) {
  context.loadDialect<AttnDialect>();
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  auto b = mlir::ImplicitLocOpBuilder::atBlockEnd(module->getLoc(), module->getBody());
  ModelOp::create(b, kEntry, llvm::StringRef(spec.modelType), spec.contextLength);

  const mlir::Type sequence = SequenceType::get(&context);
  const mlir::Type logits = ActivationType::get(&context, {kOutputs, spec.vocabSize});
  auto step = mlir::func::FuncOp::create(b, kEntry, b.getFunctionType(sequence, logits));
  b.setInsertionPointToStart(step.addEntryBlock());
  mlir::func::ReturnOp::create(b, writeLogits({b, step.getArgument(0), packingOf}, spec));
  return module;
}

} // namespace attnc
