#include "compiler/weights/recipes.h"

#include "compiler/weights/views.h"
#include "dialects/attn/names.h"
#include "dialects/attn/ops.h"
#include "runtime/support/errors.h"

namespace attnc {

using attnrt::fail;
using attnrt::Result;
using mlir::Value;

namespace {

// Only hand-written IR comes near these. They bound the stack, and the memory of one slice.
constexpr int kMaxDepth = 8;
constexpr int64_t kMaxColumns = int64_t{1} << 22;
constexpr int64_t kMaxPackedColumns = int64_t{1} << 20;

class Translator {
public:
  Translator(Checkpoint *checkpoint, std::span<const Adapter> adapters,
             const Measurements &measurements)
      : checkpoint_(checkpoint), adapters_(adapters), measurements_(measurements) {}

  Result<WeightRecipe> recipe(Value weight) {
    auto op = weight.getDefiningOp<attn::PartOp>();
    ATTN_ASSIGN(WeightRecipe recipe, wholeRecipe(op ? op.getInput() : weight));
    if (!op)
      return recipe;
    recipe.part = {
        .axis = static_cast<WeightPart::Axis>(op.getAxis() + (op.getType().isStack() ? 0 : 1)),
        .bounds = op.getBounds().vec(),
        .wholeRows = recipe.tensor->matrixRows(),
        .wholeColumns = recipe.tensor->columns()};
    recipe.tensor = partOf(recipe.tensor, op.getType().getShape(), *recipe.part);
    return recipe;
  }

private:
  Result<WeightRecipe> wholeRecipe(Value weight) {
    WeightRecipe recipe;
    auto pack = weight.getDefiningOp<attn::PackOp>();
    ATTN_ASSIGN(recipe.tensor, tensor(pack ? pack.getInput() : weight));
    recipe.name = attn::weightName(weight);
    if (!pack)
      return recipe;
    if (recipe.tensor->columns() > kMaxPackedColumns)
      return fail("tensor '{}' has more columns than the limit of {}", recipe.name,
                  kMaxPackedColumns);
    recipe.packing = static_cast<attnrt::WeightType>(pack.getWeightType());
    recipe.byRows = pack.getByRows();
    if (const Value importance = pack.getImportance()) {
      auto op = importance.getDefiningOp<attn::ImportanceOp>();
      recipe.importance = {.kind = op.getLogits() ? ReaderKind::OutputHead : ReaderKind::Layer};
      ATTN_ASSIGN(recipe.importance->reader, tensor(op.getReader()));
      ATTN_ASSIGN(recipe.importance->sources, tensors(op.getSources(), 0));
    }
    return recipe;
  }

  Result<TensorPtr> tensor(Value weight, int depth = 0) {
    mlir::Operation *op = weight.getDefiningOp();
    if (auto named = llvm::dyn_cast<attn::WeightOp>(op))
      return find(named);
    if (auto adapt = llvm::dyn_cast<attn::AdaptOp>(op))
      return adapted(adapt);
    if (depth == kMaxDepth)
      return fail("a weight's expression is nested deeper than the limit of {}", kMaxDepth);
    ATTN_ASSIGN(std::vector<TensorPtr> parts, tensors(op->getOperands(), depth + 1));
    if (llvm::isa<attn::ConcatRowsOp>(op))
      return concatenateRows(std::move(parts));
    if (llvm::isa<attn::InterleaveRowsOp>(op))
      return interleaveRows(parts[0], parts[1]);
    if (auto rows = llvm::dyn_cast<attn::HeadRowsOp>(op))
      return headRows(parts[0], rows.getType().getShape(), rows.getStart(), rows.getTranspose());
    if (auto rows = llvm::dyn_cast<attn::TakeRowsOp>(op))
      return takeRows(parts[0], rows.getStart(), rows.getCounts(), rows.getStrides());
    if (llvm::isa<attn::TapRowsOp>(op))
      return headRows(parts[0], std::array<int64_t, 3>{1, parts[0]->columns(), parts[0]->rows()}, 0,
                      /*transpose=*/true);
    if (llvm::isa<attn::TransposedOp>(op))
      return transposer_.transposed(parts[0]);
    if (llvm::isa<attn::SortRowsOp>(op))
      return sortRows(parts[0], *parts[1]);
    if (auto columns = llvm::dyn_cast<attn::SliceColumnsOp>(op))
      return sliceColumns(parts[0], columns.getStart(), columns.getType().getColumns());
    return fail("{} cannot be a part of a weight", op->getName().getStringRef().str());
  }

  Result<std::vector<TensorPtr>> tensors(mlir::ValueRange weights, int depth) {
    std::vector<TensorPtr> parts;
    for (const Value weight : weights) {
      if (!known_.contains(weight)) {
        ATTN_ASSIGN(const TensorPtr part, tensor(weight, depth));
        known_[weight] = part;
      }
      parts.push_back(known_[weight]);
    }
    return parts;
  }

  Result<TensorPtr> adapted(attn::AdaptOp op) {
    const Adapter &adapter = adapters_[op.getAdapter()];
    ATTN_ASSIGN(TensorPtr base, tensor(op.getInput()));
    ATTN_ASSIGN(TensorPtr result,
                adapter.apply(op.getName(), std::move(base), op.getType().getShape()));
    // A gain that the adapter has whole is stored as the checkpoint's is.
    auto stored = op.getInput().getDefiningOp<attn::WeightOp>();
    if (stored && stored.getPlusOne() && adapter.replacementOf(op.getName()) != nullptr)
      return plusOne(result, result->rows());
    return result;
  }

  Result<TensorPtr> find(attn::WeightOp op) {
    const std::string_view name = op.getName();
    const llvm::ArrayRef<int64_t> shape = op.getType().getShape();
    if (op.getOnes())
      return plusOne(nullptr, shape.front());
    if (op.getMeasured()) {
      const auto measured = measurements_.find(name);
      return tensorOf(measured != measurements_.end() ? measured->second : std::span<const float>(),
                      shape);
    }
    TensorPtr found;
    const std::string file = op.getFile().value_or("").str();
    if (checkpoint_ == nullptr) {
      found = randomTensor(name, shape);
    } else {
      ATTN_ASSIGN(found, op.getName().contains('*') ? findStack(name, shape, file)
                                                    : findStored(name, shape, file));
    }
    if (found->columns() > kMaxColumns)
      return fail("tensor '{}' has more values in a row than the limit of {}", name, kMaxColumns);
    // A random gain is near 1 as it is.
    return op.getPlusOne() && checkpoint_ != nullptr ? plusOne(found, shape.front()) : found;
  }

  Result<TensorPtr> findStored(std::string_view name, llvm::ArrayRef<int64_t> shape,
                               const std::string &file) {
    ATTN_ASSIGN(StoredTensor stored, checkpoint_->use(name, shape, file));
    return storedTensor(std::move(stored));
  }

  Result<TensorPtr> findStack(llvm::StringRef pattern, llvm::ArrayRef<int64_t> shape,
                              const std::string &file) {
    const auto [before, after] = pattern.split('*');
    const bool areVectors = after.ends_with("bias") && shape.back() == 1;
    std::vector<TensorPtr> matrices;
    for (int64_t index = 0; index < shape.front(); ++index) {
      const std::string name = (before + llvm::Twine(index) + after).str();
      ATTN_ASSIGN(matrices.emplace_back(),
                  findStored(name, shape.slice(1, areVectors ? 1 : 2), file));
    }
    return stackMatrices(std::move(matrices));
  }

  Checkpoint *checkpoint_;
  std::span<const Adapter> adapters_;
  const Measurements &measurements_;
  Transposer transposer_;
  llvm::DenseMap<Value, TensorPtr> known_;
};

} // namespace

Result<std::vector<WeightRecipe>> makeRecipes(std::span<const Value> weights,
                                              Checkpoint *checkpoint,
                                              std::span<const Adapter> adapters,
                                              const Measurements &measurements) {
  Translator translator(checkpoint, adapters, measurements);
  std::vector<WeightRecipe> recipes;
  for (const Value weight : weights) {
    ATTN_ASSIGN(WeightRecipe recipe, translator.recipe(weight));
    recipes.push_back(std::move(recipe));
  }
  return recipes;
}

} // namespace attnc
