#include "passes/shard/columns.h"

#include "runtime/support/arithmetic.h"

namespace attnc::shard {

using namespace attn;

int64_t Columns::size() const {
  int64_t count = 0;
  for (size_t i = 0; i < bounds_.size(); i += 2)
    count += bounds_[i + 1] - bounds_[i];
  return count;
}

void Columns::add(const Columns &other) {
  llvm::SmallVector<std::pair<int64_t, int64_t>> stretches;
  for (const llvm::ArrayRef<int64_t> each : {bounds(), other.bounds()})
    for (size_t i = 0; i < each.size(); i += 2)
      stretches.emplace_back(each[i], each[i + 1]);
  llvm::sort(stretches);
  bounds_.clear();
  for (const auto &[begin, end] : stretches) {
    if (!bounds_.empty() && begin <= bounds_.back())
      bounds_.back() = std::max(bounds_.back(), end);
    else
      bounds_.append({begin, end});
  }
}

Columns Columns::shifted(int64_t by) const {
  Columns result = *this;
  for (int64_t &bound : result.bounds_)
    bound += by;
  return result;
}

Columns Columns::times(int64_t factor) const {
  Columns result = *this;
  for (int64_t &bound : result.bounds_)
    bound *= factor;
  return result;
}

Columns Columns::runs(int64_t unit) const {
  Columns touched = *this;
  for (auto [index, bound] : llvm::enumerate(touched.bounds_))
    bound = index % 2 == 0 ? bound / unit : attnrt::ceilDiv(bound, unit);
  Columns merged;
  merged.add(touched);
  return merged;
}

std::optional<int64_t> Columns::find(const Columns &part) const {
  const auto countBelow = [&](int64_t limit) {
    int64_t count = 0;
    for (size_t i = 0; i < bounds_.size(); i += 2)
      count += std::clamp(limit, bounds_[i], bounds_[i + 1]) - bounds_[i];
    return count;
  };
  const int64_t start = countBelow(part.bounds_.front());
  return countBelow(part.bounds_.back()) - start == part.size() ? std::optional(start)
                                                                : std::nullopt;
}

bool isPerToken(mlir::Value value) {
  auto type = llvm::dyn_cast<ActivationType>(value.getType());
  return type && (type.getRank() == 2 || type.getRank() == 3) && type.hasContiguousRows() &&
         (type.getDim(0) == kTokens || type.getDim(0) == kOutputs) &&
         countElements(type.getShape().drop_front()).isConstant();
}

Columns allOf(mlir::Value value) {
  if (auto append = value.getDefiningOp<CacheAppendOp>())
    return {0, append.getKeys().getType().getDim(1).factor};
  return {0, isPerToken(value) ? countElements(tensorTypeOf(value).getShape()).factor : 1};
}

} // namespace attnc::shard
