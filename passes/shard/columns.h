#pragma once

#include "dialects/attn/ops.h"

#include <optional>

namespace attnc::shard {

/// Some indices: of a token's values with their dimensions flattened, of a cache's heads, or along
/// a weight's dimension.
class Columns {
public:
  Columns() = default;
  Columns(int64_t begin, int64_t end) : bounds_{begin, end} {}

  /// Starts and ends, as in attn.part.
  llvm::ArrayRef<int64_t> bounds() const { return bounds_; }
  bool empty() const { return bounds_.empty(); }
  int64_t size() const;
  Columns hull() const { return {bounds_.front(), bounds_.back()}; }
  bool operator==(const Columns &) const = default;

  void add(const Columns &other);
  Columns shifted(int64_t by) const;
  Columns times(int64_t factor) const;
  /// The runs of `unit` that they touch.
  Columns runs(int64_t unit) const;

  /// Where `part` begins among these, if it is all of them from there to its end.
  std::optional<int64_t> find(const Columns &part) const;

private:
  llvm::SmallVector<int64_t, 2> bounds_;
};

/// Whether the value is `T` or `R` rows of rank 2, or of heads.
bool isPerToken(mlir::Value value);

/// All that a tensor, a cache or any other value has.
Columns allOf(mlir::Value value);

} // namespace attnc::shard
