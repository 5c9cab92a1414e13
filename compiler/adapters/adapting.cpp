#include "compiler/adapters/adapting.h"

#include "compiler/checkpoint/checkpoint.h"
#include "dialects/attn/names.h"
#include "dialects/attn/ops.h"
#include "runtime/support/errors.h"

namespace attnc {

using attnrt::fail;
using attnrt::Status;

namespace {

int64_t matricesOf(llvm::StringRef name, attn::ParameterType type) {
  return name.contains('*') && type.isStack() ? type.getCount() : 1;
}

template <class Op>
llvm::SmallVector<Op> collect(mlir::ModuleOp module) {
  llvm::SmallVector<Op> ops;
  module.walk([&](Op op) { ops.push_back(op); });
  return ops;
}

} // namespace

Status Adapting::add(const std::filesystem::path &folder, double scale,
                     std::string_view modelType) {
  ATTN_ASSIGN(Adapter adapter, Adapter::open(folder, scale, modelType));
  adapters_.push_back(std::move(adapter));
  return {};
}

Status Adapting::reshape(ModelSpec &spec, const Warn &warn) {
  baseVocabulary_ = spec.vocabSize;
  const bool tied = spec.tiedEmbeddings && !spec.embeds;
  for (Adapter &adapter : adapters_) {
    if (tied)
      adapter.tieEmbeddings();
    // An update of one is not one of the other, in the model that was trained.
    untied_ |= tied && (adapter.changes(kEmbeddingTensor) || adapter.changes(kOutputTensor));

    std::vector<std::string> unused = spec.skippedModules;
    if (spec.embeds)
      unused.emplace_back("lm_head");
    for (const std::string &module : unused)
      if (adapter.skipModule(module) > 0)
        warn(fmt::format("{}: its changes to {} are left out, as that module is",
                         adapter.folder().string(), module));

    const StoredTensor *table = adapter.replacementOf(kEmbeddingTensor);
    if (table == nullptr || table->shape.size() != 2 || table->shape[0] == spec.vocabSize)
      continue;
    if (table->shape[0] == 0 || (!spec.embeds && adapter.replacementOf(kOutputTensor) == nullptr))
      return fail(
          "{}: tensor '{}' has {} tokens and the model has {}; expected a whole {} for them",
          table->file->path, table->name, table->shape[0], spec.vocabSize, kOutputTensor);
    spec.vocabSize = table->shape[0];
  }
  spec.tiedEmbeddings &= !untied_;
  return {};
}

std::string_view Adapting::storedAs(std::string_view tensor) const {
  return untied_ && tensor == kOutputTensor ? kEmbeddingTensor : tensor;
}

Status Adapting::insert(mlir::ModuleOp module) {
  if (adapters_.empty())
    return {};
  for (attn::WeightOp weight : collect<attn::WeightOp>(module)) {
    const std::string name = weight.getName().str();
    const attn::ParameterType type = weight.getType();
    mlir::OpBuilder builder(module.getContext());
    builder.setInsertionPointAfter(weight);
    mlir::Value value = weight;
    for (const auto [index, adapter] : llvm::enumerate(adapters_)) {
      if (weight.getFile() || !adapter.place(name, matricesOf(name, type)))
        continue;
      if (const StoredTensor *whole = adapter.replacementOf(name); whole && value != weight)
        return fail("{}: tensor '{}' would undo what an earlier adapter does to it; give this "
                    "adapter first",
                    whole->file->path, whole->name);
      auto adapt =
          attn::AdaptOp::create(builder, weight.getLoc(), value, name, static_cast<int64_t>(index));
      value.replaceAllUsesExcept(adapt, adapt);
      value = adapt;
    }
    weight.setName(llvm::StringRef(storedAs(name)));
    if (value != weight && (name == kEmbeddingTensor || name == kOutputTensor))
      weight.getResult().setType(attn::ParameterType::get(
          module.getContext(), {baseVocabulary_, type.getColumns()}, std::nullopt));
  }
  return checkAllPlaced();
}

Status Adapting::match(mlir::ModuleOp module) {
  const llvm::SmallVector<attn::AdaptOp> ops = collect<attn::AdaptOp>(module);
  for (attn::AdaptOp op : ops) {
    if (std::cmp_greater_equal(op.getAdapter(), adapters_.size()))
      return fail("the IR uses adapter {}, and {} are given; name them with --lora, as when it was "
                  "emitted",
                  op.getAdapter(), adapters_.size());
    for (attn::WeightOp source : attn::sourcesOf(op.getInput()))
      if (source.getName() != op.getName())
        adapters_[op.getAdapter()].tieEmbeddings();
  }
  for (attn::AdaptOp op : ops)
    if (Adapter &adapter = adapters_[op.getAdapter()];
        !adapter.place(op.getName(), matricesOf(op.getName(), op.getType())))
      return fail("{}: it does not change '{}', as the IR says that it does",
                  adapter.folder().string(), op.getName().str());
  return checkAllPlaced();
}

Status Adapting::checkAllPlaced() const {
  for (const Adapter &adapter : adapters_)
    ATTN_TRY(adapter.checkAllPlaced());
  return {};
}

} // namespace attnc
