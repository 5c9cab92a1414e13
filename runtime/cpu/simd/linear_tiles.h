#pragma once

#include "runtime/cpu/simd/operand_rules.h"

// The innermost loops of Linear: Rows tokens times Panels panels, over all columns. A lane adds its
// output's products in column order whatever the tile's shape, so GEMV and GEMM give the same bits.
namespace attnrt::cpu::ATTN_TARGET {

inline constexpr int kPanelVectors = format::kPanelRows / kLanes;

/// Weights to fetch at an even pace while a tile is multiplied.
struct Lookahead {
  const std::byte *base = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct Tile {
  const std::byte *input; // a group of the operand
  const std::byte *panels[2];
  int64_t panelBytes;
  float *sums;          // [Rows][kPairRows]
  bool resumes = false; // `sums` has those of earlier columns; only for float weights
  Lookahead ahead = {}; // if empty, what directly follows the tile
};

/// Fetches weights ahead of a tile that reads Bytes of each panel between two calls. The distances
/// were measured on Zen 3 and Zen 4.
template <WeightType Type, int Rows, int Panels, int64_t Bytes>
class Prefetcher {
public:
  ATTN_INLINE explicit Prefetcher(const Tile &tile) : tile_(tile), base_(tile.panels[0]) {
    if (Rows > 2 && tile.ahead.bytes > 0) {
      base_ = tile.ahead.base;
      next_ = tile.ahead.offset;
      step_ = ceilDiv(tile.ahead.bytes * Bytes, tile.panelBytes);
    } else if (Rows > 2 && Panels == 2) {
      // There is time to fetch the whole next pair, in order, which memory delivers fastest.
      next_ = 2 * tile.panelBytes;
      step_ = 2 * Bytes;
    }
  }

  ATTN_INLINE void advance() {
    if constexpr (Rows > 2) {
      // Most tiles of a prefill have less than a line to fetch.
      if (Panels * Bytes > 2 * 64 && step_ <= 64)
        prefetch(base_, next_);
      else
        fetch(base_, next_, Panels * Bytes);
    } else if (Bytes >= 64 || next_ % 64 == 0) {
      // Past its end, each of two panels goes on with its counterpart in the next pair.
      const int64_t skip = Panels == 2 && next_ >= tile_.panelBytes ? tile_.panelBytes : 0;
      ATTN_UNROLL
      for (int panel = 0; panel < Panels; ++panel)
        fetch(tile_.panels[panel], next_ + skip, Bytes);
    }
    next_ += step_;
  }

private:
  ATTN_INLINE static void fetch(const std::byte *base, int64_t offset, int64_t bytes) {
    ATTN_UNROLL
    for (int64_t line = 0; line < bytes; line += 64)
      prefetch(base, offset + line);
  }

  const Tile &tile_;
  const std::byte *base_;
  int64_t next_ = Rows <= 2 && (Panels == 2 || Type == WeightType::Q8) ? 1024 : 6144;
  int64_t step_ = Bytes;
};

/// Where vector `v` of the tile starts in a run of 16 rows of LaneBytes each.
template <int LaneBytes>
ATTN_INLINE const std::byte *vectorAt(const Tile &tile, int v, int64_t offset) {
  return tile.panels[v / kPanelVectors] + offset + v % kPanelVectors * kLanes * LaneBytes;
}

template <int Rows, int Vectors>
ATTN_INLINE void storeSums(const F (&sums)[Rows][Vectors], const Tile &tile) {
  ATTN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      store(tile.sums + r * kPairRows + v * kLanes, sums[r][v]);
  }
}

template <void (*Multiply)(const Tile &), int Panels>
void multiplyPair(Tile tile) {
  tile.ahead.bytes /= 2 / Panels;
  for (int panel = 0; panel < 2; panel += Panels) {
    Multiply(tile);
    tile.panels[0] = tile.panels[1];
    tile.sums += format::kPanelRows;
    tile.ahead.offset += tile.ahead.bytes;
  }
}

/// One or two rows take both panels to have more sums in flight, except where wide vectors keep up
/// with memory anyway. More rows, if AVX-512's registers allow, share each loaded activation
/// between both, unless this is the only pass over them: memory delivers one after the other
/// faster.
constexpr int panelsAtOnce(WeightType type, int rows, bool isOnlyPass) {
  if (rows <= 2)
    return kLanes < 16 || type == WeightType::F16 ? 2 : 1;
  return kLanes == 16 && (rows > 8 || !isOnlyPass) ? 2 : 1;
}

using PairFunction = void (*)(Tile);

PairFunction floatPairFunction(WeightType type, int64_t rows, bool isOnlyPass);
PairFunction integerPairFunction(WeightType type, int64_t rows, bool isOnlyPass);

} // namespace attnrt::cpu::ATTN_TARGET
