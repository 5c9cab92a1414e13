#include "passes/shard/division.h"

#include "dialects/attn/names.h"
#include "runtime/format/panels.h"
#include "runtime/format/shares.h"

#include <llvm/ADT/TypeSwitch.h>

#include <numeric>

using namespace mlir;

namespace attnc::shard {
namespace {

using namespace attn;
using attnrt::format::kPanelRows;
using attnrt::format::shareStart;

bool hasRole(Value weight, std::initializer_list<WeightRole> roles) {
  return llvm::any_of(sourcesOf(weight), [&](WeightOp source) {
    return source.getRole() && llvm::is_contained(roles, *source.getRole());
  });
}

int64_t stepOf(Value packed) {
  return attnrt::format::stepColumns(
      static_cast<attnrt::WeightType>(*weightTypeOf(packed).getPacking()));
}

/// Whether the largest share is at most an eighth more than the mean.
bool isEven(int64_t total, int64_t unit, Rank rank) {
  return shareOf(total, unit, rank) &&
         8 * shareStart(total, unit, 1, rank.count) * rank.count <= 9 * total;
}

/// A cut through a head, or through a group of them, has both ranks compute some of it.
std::optional<Columns> shareOfInputs(LinearOp op, Rank rank) {
  const int64_t total = op.getMatrix().getType().getColumns();
  const int64_t step = stepOf(op.getMatrix());
  const HeadWidths widths = headWidthsOf(op.getInput());
  const int64_t head = std::lcm(step, widths.head > 1 ? widths.head : kPanelRows);
  const int64_t group = std::lcm(head, widths.group);
  for (const int64_t unit : {isEven(total, group, rank) ? group : head, step})
    if (std::optional<Columns> share = shareOf(total, unit, rank))
      return share;
  return std::nullopt;
}

bool divide(LinearOp op, Rank rank, Cut &cut) {
  if (!hasRole(op.getMatrix(), {WeightRole::Output, WeightRole::Down}) || op.getNormGain() ||
      op.getSwiglu())
    return false;
  const std::optional<Columns> share = shareOfInputs(op, rank);
  if (share) {
    cut.operands.push_back({0, *share});
    cut.keep(op, op.getMatrix(), *share, 1);
  }
  return share.has_value();
}

bool divide(EmbedOp op, Rank rank, Cut &cut) {
  const auto share = shareOf(op.getTable().getType().getRows(), kVocabularyUnit, rank);
  if (!share || !hasRole(op.getTable(), {WeightRole::Embedding}))
    return false;
  cut.keep(op, op.getTable(), *share);
  return true;
}

/// Columns of every expert keep the ranks level whatever a token chooses. Whole experts are for
/// where those would be uneven.
bool divide(ExpertsOp op, Rank rank, Cut &cut) {
  const ParameterType down = op.getDown().getType();
  const int64_t unit = std::lcm(stepOf(op.getDown()), kPanelRows);
  const std::optional<Columns> neurons = shareOf(down.getColumns(), unit, rank);
  const std::optional<Columns> experts = shareOf(down.getCount(), 1, rank);
  if (neurons && (!experts || isEven(down.getColumns(), unit, rank))) {
    cut.keep(op, op.getGateUp(), interleavedRows(*neurons), 1);
    cut.keep(op, op.getGateUpBias(), interleavedRows(*neurons), 1);
    cut.keep(op, op.getDown(), *neurons, 2);
  } else if (experts) {
    for (const Value operand : op->getOperands())
      if (isa<ParameterType>(operand.getType()))
        cut.keep(op, operand, *experts);
  }
  return neurons || experts;
}

/// Ranks take runs of neurons in turn, since the first may be those that fire most.
bool divide(SparseFfnOp op, Rank rank, Cut &cut) {
  const int64_t neurons = op.getGate().getType().getRows();
  const int64_t run =
      std::max(kPanelRows, attnrt::roundDown(neurons / rank.count / 32, kPanelRows));
  if (!shareOf(neurons, run, rank))
    return false;
  Columns own;
  for (int64_t first = rank.index * run; first < neurons; first += rank.count * run)
    own.add({first, std::min(first + run, neurons)});
  for (const Value operand : op->getOperands())
    if (isa<ParameterType>(operand.getType()) || operand == op.getWanted())
      cut.keep(op, operand, own);
  return true;
}

} // namespace

std::optional<Columns> shareOf(int64_t total, int64_t unit, Rank rank) {
  if (attnrt::ceilDiv(total, unit) < rank.count)
    return std::nullopt;
  return Columns(shareStart(total, unit, rank.index, rank.count),
                 shareStart(total, unit, rank.index + 1, rank.count));
}

std::optional<Cut> divide(Operation *op, Rank rank) {
  if (op->getNumResults() != 1 || !isPerToken(op->getResult(0)))
    return std::nullopt;
  Cut cut = {allOf(op->getResult(0))};
  const bool divides = llvm::TypeSwitch<Operation *, bool>(op)
                           .Case<LinearOp, EmbedOp, ExpertsOp, SparseFfnOp>(
                               [&](auto each) { return divide(each, rank, cut); })
                           .Default(false);
  return divides ? std::optional(cut) : std::nullopt;
}

} // namespace attnc::shard
