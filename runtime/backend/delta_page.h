#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/step.h"

namespace attnrt {

/// What the delta rule adds to the squared length of a query or a key.
inline constexpr float kLengthEpsilon = 1e-6F;

/// Where the parts of a DeltaRule's page begin, in floats. Within a head's state the layout is the
/// backend's own. An entry of the journal is a token's normalised keys, and for each value head
/// its decay and its update, which is what its key adds to the state.
struct DeltaPage {
  int64_t keyHeads;
  int64_t heads;
  int64_t keyDim;
  int64_t valueDim;

  [[gnu::always_inline]] constexpr int64_t state(int64_t head) const {
    return head * keyDim * valueDim;
  }
  [[gnu::always_inline]] constexpr int64_t key(int64_t keyHead, int64_t entry) const {
    return state(heads) + (keyHead * kJournalEntries + entry) * keyDim;
  }
  [[gnu::always_inline]] constexpr int64_t update(int64_t head, int64_t entry) const {
    return key(keyHeads, 0) + (head * kJournalEntries + entry) * valueDim;
  }
  [[gnu::always_inline]] constexpr int64_t decay(int64_t head, int64_t entry) const {
    return update(heads, 0) + head * kJournalEntries + entry;
  }
  /// The value heads of a key head.
  [[gnu::always_inline]] constexpr int64_t group() const { return heads / keyHeads; }
};

[[gnu::always_inline]] inline DeltaPage pageOf(const kernel::DeltaRule &rule) {
  return {.keyHeads = rule.keys->shape[1],
          .heads = rule.values->shape[1],
          .keyDim = rule.keys->shape[2],
          .valueDim = rule.values->shape[2]};
}

} // namespace attnrt
