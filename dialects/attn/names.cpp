#include "dialects/attn/names.h"

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>

using namespace mlir;

namespace attnc::attn {
namespace {

/// How far to look for a name, which keeps naming every op linear in their number.
constexpr int kMaxSteps = 32;

/// The weight that gives an op its name, or null.
Value namingWeight(Operation *op) {
  if (op->getNumResults() == 1 && isa<ParameterType>(op->getResult(0).getType()))
    return op->getResult(0);
  if (isa<NamedByWeight>(op))
    for (const Value operand : op->getOperands())
      if (isa<ParameterType>(operand.getType()))
        return operand;
  return nullptr;
}

/// The last op before `op` to give it activations or a cache.
Operation *latestProducer(Operation *op) {
  llvm::SmallPtrSet<Operation *, 4> producers;
  for (Value operand : op->getOperands())
    if (Operation *producer = operand.getDefiningOp();
        producer && !isa<RopeTableOp>(producer) && !isa<ParameterType>(operand.getType()))
      producers.insert(producer);
  if (producers.size() <= 1)
    return producers.empty() ? nullptr : *producers.begin();
  // It is usually near, and isBeforeInBlock would renumber the block after each rewrite.
  Operation *latest = op->getPrevNode();
  while (latest && !producers.contains(latest))
    latest = latest->getPrevNode();
  return latest;
}

std::string prefixOf(std::optional<int64_t> layer) {
  return layer ? "layers." + std::to_string(*layer) + "." : "";
}

} // namespace

SmallVector<WeightOp> sourcesOf(Value weight) {
  SmallVector<WeightOp> sources;
  SmallVector<Value> pending{weight};
  for (int step = 0; step < kMaxSteps && !pending.empty(); ++step) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (auto source = dyn_cast_if_present<WeightOp>(op))
      sources.push_back(source);
    else if (auto pack = dyn_cast_if_present<PackOp>(op))
      pending.push_back(pack.getInput());
    else if (auto sorted = dyn_cast_if_present<SortRowsOp>(op))
      pending.push_back(sorted.getInput());
    else if (op)
      for (Value operand : llvm::reverse(op->getOperands()))
        pending.push_back(operand);
  }
  return sources;
}

std::string weightName(Value weight) {
  SmallVector<StringRef> names =
      llvm::map_to_vector(sourcesOf(weight), [](WeightOp source) { return source.getName(); });
  names.erase(llvm::unique(names), names.end()); // parts of one tensor
  if (names.size() <= 1)
    return names.empty() ? "weight" : names.front().str();

  // Where names differ in just the part before the last, only that part is repeated.
  const auto [module, suffix] = names.front().rsplit('.');
  const StringRef prefix = module.take_front(module.rfind('.') + 1);
  SmallVector<StringRef> parts;
  for (StringRef name : names) {
    if (!name.consume_front(prefix) || !name.consume_back(suffix) || !name.consume_back("."))
      return llvm::join(names, "+");
    parts.push_back(name);
  }
  return (prefix + llvm::join(parts, "+") + "." + suffix).str();
}

std::string opName(Operation *op) {
  if (Value weight = namingWeight(op)) {
    const std::string full = weightName(weight);
    StringRef name = full;
    name.consume_front("model.");
    name.consume_back(".weight");
    if (isa<ExpertsOp>(op))
      name = name.split(".*").first;
    if (isa<SparseFfnOp>(op))
      name = name.rsplit('.').first;
    // A tied output head has the embedding's weight.
    const bool tied = isa<LinearOp>(op) && llvm::any_of(weight.getUsers(), llvm::IsaPred<EmbedOp>);
    return tied ? "lm_head" : name.str();
  }
  return prefixOf(layerOf(op)) + op->getName().stripDialect().str();
}

std::optional<int64_t> layerOf(Operation *op) {
  for (int step = 0; op && step < kMaxSteps; ++step, op = latestProducer(op))
    if (Value weight = namingWeight(op)) {
      SmallVector<WeightOp> sources = sourcesOf(weight);
      return sources.empty() ? std::nullopt : sources.front().getLayer();
    }
  return std::nullopt;
}

StringRef partOf(StringRef name, std::optional<int64_t> layer) {
  const std::string prefix = prefixOf(layer);
  const size_t start = name.find(prefix);
  return start == StringRef::npos ? name : name.drop_front(start + prefix.size());
}

} // namespace attnc::attn
