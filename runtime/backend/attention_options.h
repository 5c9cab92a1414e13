#pragma once

#include "runtime/backend/rows.h"
#include "runtime/support/arithmetic.h"

// What the options of the attention kernels mean, for the backends that are tuned.
namespace attnrt {

/// How a head is rotated: not at all without angles.
struct Rotation {
  const Tensor *angles = nullptr;
  bool adjacent = false;
  bool trailing = false;
};

[[gnu::always_inline]] inline Rotation rotationOf(const kernel::Attention &attention) {
  return {attention.angles, attention.adjacent, attention.trailing};
}

[[gnu::always_inline]] inline Rotation rotationOf(const kernel::CacheAppend &append) {
  return {append.angles, append.adjacent || append.layer.latent, append.trailing};
}

/// The first key that the query at a position sees, of a window that is not 0.
template <class Index>
[[gnu::always_inline]] constexpr Index firstInWindow(Index position, Index window, bool chunked) {
  if (chunked)
    return position - position % window;
  return position < window ? 0 : position - window + 1;
}

/// The keys of tied attention are counted through the window, and then through pooled entries.
struct TiedKeys {
  int64_t recent = 0;
  int64_t pooled = 0;

  [[gnu::always_inline]] int64_t count() const { return recent + pooled; }
};

[[gnu::always_inline]] inline TiedKeys keysAt(const kernel::TiedAttention &tied, int64_t position) {
  const int64_t complete = tied.pooled.heads > 0 ? tied.pooled.entriesUpTo(position) : 0;
  return {.recent = lesser(position + 1, tied.attention.window),
          .pooled =
              lesser(complete, tied.positions != nullptr ? rowLength(*tied.positions) : complete)};
}

} // namespace attnrt
