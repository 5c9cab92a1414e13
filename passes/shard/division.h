#pragma once

#include "passes/shard/demand.h"

namespace attnc::shard {

struct Rank {
  int64_t index = 0;
  int64_t count = 1;
};

/// Of the logits, and of a table's tokens: a tied head and its table are then cut alike.
inline constexpr int64_t kVocabularyUnit = 16;

/// One stretch in whole units, as in attn.gather; nothing if some rank would get none.
std::optional<Columns> shareOf(int64_t total, int64_t unit, Rank rank);

/// The rank's share of a product whose work can be divided so that the ranks' results add up to its
/// own; else nothing, on every rank.
std::optional<Cut> divide(mlir::Operation *op, Rank rank);

} // namespace attnc::shard
