#pragma once

#include "runtime/format/types.h"

// An infinity can vanish: a key's makes a score of -infinity, which looks masked, and a norm
// divides by it. So every backend turns an overflow into NaN, and passes each NaN on to the logits,
// where the executor finds it:
//
// - A norm whose sum of squares does not fit f32 gives NaN.
// - A cache stores NaN for an entry, or a scale, that its type cannot hold.
// - MoBA, a sketch and the router choose a NaN score first, and the indexer marks its list.
namespace attnrt {

/// The least magnitude that a cache of a float type does not store.
[[gnu::always_inline]] constexpr float overflowBound(CacheType type) {
  return type == CacheType::F16 ? 65520.0F : 0x1.FFp127F;
}

} // namespace attnrt
