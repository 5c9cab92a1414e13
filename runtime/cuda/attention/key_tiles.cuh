// The one loop over keys: it brings each tile of a list into shared memory, while the one before
// it is multiplied and the one after it is looked up in the block table.

#pragma once

#include "runtime/cuda/attention/heads.cuh"

namespace attnrt::cuda::attention {

/// The keys of a tile of queries: `count` from position `first` on, or the first `count` of the
/// listed blocks. Of a layer with a stride, these count its entries.
struct KeyList {
  int count = 0;
  int first = 0;
  const float *blocks = nullptr;
  const uint32_t *wanted = nullptr; // as in UnitedLists
  int shift = 0;
  int lastBlock = 0;

  __device__ int positionAt(int slot) const {
    if (blocks == nullptr)
      return first + slot;
    // No plan can vouch for the list's values. A NaN becomes 0.
    const float listed = fminf(fmaxf(__ldg(blocks + (slot >> shift)), 0), 0x1p30F);
    return min(static_cast<int>(listed), lastBlock) << shift | (slot & ((1 << shift) - 1));
  }
};

/// The tiles from `begin` up to `end`.
struct TileRange {
  int begin;
  int end;
};

__device__ inline TileRange splitTiles(int tiles, int split, int splits, int leastTiles) {
  const int share = max((tiles + splits - 1) / splits, leastTiles);
  return {min(split * share, tiles), min((split + 1) * share, tiles)};
}

/// Eight lanes copy a row, 128 contiguous bytes at a time.
inline constexpr int kRowLanes = 8;

__device__ __forceinline__ void copyRowAsync(std::byte *to, const std::byte *from, int bytes) {
#pragma unroll 1
  for (int offset = threadIdx.x % kRowLanes * 16; offset < bytes; offset += kRowLanes * 16)
    copyAsync16(to + offset, from + offset);
}

template <class Operand, int Threads>
struct KeyTiles {
  const LayerView &layer;
  const TileMemory &memory;
  UnpagedKeys unpaged;
  DeviceSequence sequence;
  int head;
  KeyList list;

  __device__ int count() const { return (list.count + keys() - 1) / keys(); }

  /// Calls visit(tile, index, rows) in every thread, for each tile of a range that is not empty.
  /// What loadQueries() writes to shared memory, or starts to copy there, is ready by then.
  template <class LoadQueries, class Visit>
  __device__ __forceinline__ void forEach(TileRange range, LoadQueries loadQueries,
                                          Visit visit) const {
    if (const int tile = range.begin + warpIndex(); warpIndex() < 2 && tile < range.end)
      record(tile, lookUp(tile));
    __syncthreads();
    startCopy(range.begin);
    loadQueries();
    commitCopies();
#pragma unroll 1
    for (int tile = range.begin; tile < range.end; ++tile) {
      waitForCopies<0>();
      __syncthreads();
      if (tile + 1 < range.end)
        startCopy(tile + 1);
      commitCopies();
      // Recording comes after the products, which hide the latency of the block table.
      const bool looksAhead = warpIndex() == 0 && tile + 2 < range.end;
      const Location ahead = looksAhead ? lookUp(tile + 2) : Location{};
      visit(tile, indexOf(tile), operands(tile));
      if (looksAhead)
        record(tile + 2, ahead);
    }
  }

private:
  struct Location {
    const std::byte *page;
    int position;
    uint32_t wanted;
  };

  __device__ int keys() const { return memory.keys; }
  __device__ int keysIn(int tile) const { return min(keys(), list.count - tile * keys()); }
  __device__ TileIndex &indexOf(int tile) const {
    return sharedMemory<TileIndex>()[tile & (kTileIndices - 1)];
  }
  __device__ std::byte *stageOf(int tile) const {
    return sharedMemory() + memory.stages + (tile & 1) * keys() * memory.stageStride;
  }

  __device__ Location lookUp(int tile) const {
    const int slot = tile * keys() + min(laneIndex(), keysIn(tile) - 1);
    const int position = layer.positionOf(list.positionAt(slot));
    constexpr int kWords = UnitedLists::kMaskWords;
    const int64_t word = int64_t{slot >> list.shift} * kWords + laneIndex() % kWords;
    return {unpaged.rows != nullptr ? unpaged.rows
                                    : sequence.tokenPage(layer.index, position / kPageRows),
            position, list.wanted != nullptr ? list.wanted[word] : ~0U};
  }

  __device__ void record(int tile, const Location &location) const {
    const int64_t row = unpaged.rows != nullptr
                            ? int64_t{head} * unpaged.count + location.position - unpaged.first
                            : layer.rowInPage(head, location.position);
    TileIndex &index = indexOf(tile);
    index.rows[laneIndex()] = location.page + row * memory.rowBytes;
    index.positions[laneIndex()] =
        laneIndex() < keysIn(tile) ? location.position : TileIndex::kNoKey;
    index.wanted[laneIndex()] = location.wanted;
  }

  __device__ void startCopy(int tile) const {
    for (int key = threadIdx.x / kRowLanes; key < keys(); key += Threads / kRowLanes)
      copyRowAsync(stageOf(tile) + key * memory.stageStride, indexOf(tile).rows[key],
                   memory.rowBytes);
  }

  /// The tile's rows, `tileStride` apart.
  __device__ const std::byte *operands(int tile) const {
    if (std::is_same_v<Operand, Bf16> || memory.converted == 0)
      return stageOf(tile);
    std::byte *converted = sharedMemory() + memory.converted;
#pragma unroll 1
    for (int key = threadIdx.x / kRowLanes; key < keys(); key += Threads / kRowLanes)
#pragma unroll 2
      for (int column = threadIdx.x % kRowLanes * 8; column < layer.row.width();
           column += kRowLanes * 8)
        convert(stageOf(tile) + key * memory.stageStride, column,
                converted + key * memory.tileStride + column * sizeof(Operand));
    __syncthreads();
    return converted;
  }

  __device__ __forceinline__ void convert(const std::byte *row, int column, std::byte *to) const {
    if constexpr (std::is_same_v<Operand, float>) {
      const auto [x] = readEight(layer.row, row, column);
      storeAs(to, make_float4(x[0], x[1], x[2], x[3]));
      storeAs(to + 16, make_float4(x[4], x[5], x[6], x[7]));
    } else {
      const auto [x] = readCodes(layer.row, row, column);
      storeAs(to, make_uint4(pack2<Operand>(x[0], x[1]), pack2<Operand>(x[2], x[3]),
                             pack2<Operand>(x[4], x[5]), pack2<Operand>(x[6], x[7])));
    }
  }
};

} // namespace attnrt::cuda::attention
