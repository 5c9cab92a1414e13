#pragma once

#include "runtime/cuda/attention/tile_plan.h"

// The parameters of each kernel, and its launcher. Rows are numbered from the batch's first token.
namespace attnrt::cuda::attention {

// cache.cu

struct AppendTask {
  Batch batch;
  LayerView layer;
  HeadSource keys;
  HeadSource values;
  int summaryBlock = 0;
  const float *summaryGate = nullptr;
};
void enqueue(const AppendTask &task, Queue &queue);

/// Writes one sequence's keys or values from position `first` on, with zeros before `firstKept`.
struct ReadTask {
  const DeviceSequence *sequence = nullptr;
  LayerView layer;
  bool readsKeys = false;
  int first = 0;
  int firstKept = 0;
  int count = 0;
  HeadRows out;
};
void enqueue(const ReadTask &task, Queue &queue);

/// Joins the parts of an expanded latent into out[heads][count] rows of a float type.
struct JoinTask {
  RowLayout row;
  int heads = 0;
  int count = 0;
  HeadRows values;
  HeadRows leads;
  HeadRows keys;
  std::byte *out = nullptr;
};
void enqueue(const JoinTask &task, Queue &queue);

// queries.cu

/// Writes out[tokens][heads][scored width] of type `operand`: factor * query, in the cache's basis.
struct QueriesTask {
  QuerySource source;
  RowLayout row;
  int tokens = 0;
  float factor = 1;
  CacheType operand = CacheType::F32;
  HeadRows listed; // DSA's positions, if any: a token whose first is NaN gets queries of NaN
  std::byte *out = nullptr;
};
void enqueue(const QueriesTask &task, Queue &queue);

inline QueriesTask withOutput(QueriesTask task, Queue &queue) {
  const int64_t elements = int64_t{task.tokens} * task.source.heads * task.row.scoredWidth();
  task.out = queue.scratch<std::byte>(elements * bitsOf(task.operand) / 8);
  return task;
}

/// Writes out[tokens][selectors][scored width]: the sum of the queries that select together.
struct SelectorsTask {
  QuerySource source;
  RowLayout row;
  int tokens = 0;
  int selectors = 0;
  float *out = nullptr;
};
void enqueue(const SelectorsTask &task, Queue &queue);

// top_k.cu

/// A list of blocks for each token and selector, ascending. For DSA and sketches a block is a
/// single key.
struct BlockLists {
  HeadRows lists;
  int length = 0;
  int selectors = 1;
  int shift = 0;              // log2 of the block size
  int sparseFrom = INT32_MAX; // earlier positions have no list, and see all their keys
  SketchBudget growth;        // if lists are shorter than `length` at some positions

  constexpr int lengthAt(int position) const {
    return growth.least > 0 ? static_cast<int>(growth.keysAt(position)) : length;
  }
};

/// DsaSelect's output, for a batch's tokens.
inline BlockLists listedPositions(const Tensor *positions, const Batch &batch) {
  return {.lists = rowsOf(positions).from(batch.firstToken),
          .length = static_cast<int>(positions->shape[1]),
          .sparseFrom = 0};
}

/// Lists the best blocks up to each token's own, and then -1.
struct TopKTask {
  const int32_t *positions = nullptr;
  int tokens = 0;
  const float *scores = nullptr; // [tokens][selectors][stride], needed only where there is a choice
  int stride = 0;                // a multiple of 4
  int keepFirst = 0;
  int keepRecent = 0;
  bool marksOverflow = false; // as DsaSelect does
  int strideShift = 0;        // of the layer whose entries are the blocks
  BlockLists out;
};
void enqueue(const TopKTask &task, Queue &queue);

// moba.cu

/// Scores the blocks before each token's own, into scores[tokens][selectors][stride].
struct BlockScoresTask {
  Batch batch;
  LayerView layer;
  BlockLists choice;
  const float *selectors = nullptr;
  float *scores = nullptr;
  int stride = 0;
};
void enqueue(const BlockScoresTask &task, Queue &queue);

/// For each tile of queries, the blocks that any of its rows lists, ascending, and which rows do.
/// A tile has `rowCapacity` entries for each of its rows.
struct UnitedLists {
  static constexpr int kMaskWords = 4; // a bit for each row of the tallest tile

  int *counts = nullptr;
  float *blocks = nullptr;
  uint32_t *wanted = nullptr;
  int rowCapacity = 0;
};

struct UniteTask {
  Batch batch;
  Tiling tiling;
  BlockLists choice;
  UnitedLists out;
};
void enqueue(const UniteTask &task, Queue &queue);

/// Writes the lists as the mask of a MobaSelect or a SketchSelect.
struct BlockMaskTask {
  const int32_t *positions = nullptr;
  int tokens = 0;
  int heads = 0;
  int keys = 0;
  BlockLists choice;
  HeadRows out;
};
void enqueue(const BlockMaskTask &task, Queue &queue);

// sketch.cu

/// Writes the sketches of the pages that the batch has completed.
struct SketchTask {
  Batch batch;
  LayerView layer;
};
void enqueue(const SketchTask &task, Queue &queue);

/// Ranks the keys of each token that has a choice, into ranks[tokens][KV heads][stride].
struct SketchRanksTask {
  Batch batch;
  LayerView layer;
  QuerySource source;
  SketchBudget budget;
  int stride = 0; // whole pages
  // Scratch memory, for each head of each token.
  float *queries = nullptr;   // [sketch width], in the sketches' basis
  int8_t *integers = nullptr; // the same, rounded
  float *units = nullptr;     // the scale and zero point of a product of those with codes
  float *tops = nullptr;      // which its scores count from
  float *ranks = nullptr;
};
void enqueue(const SketchRanksTask &task, Queue &queue);

// indexer.cu

/// Scores the keys of each token that has more than `topK`, into scores[tokens][stride].
struct IndexerTask {
  Batch batch;
  LayerView layer;
  IndexerPlan plan;
  const std::byte *queries = nullptr;
  HeadRows weights;
  int topK = 0;
  float *scores = nullptr;
  int stride = 0;
};
void enqueue(const IndexerTask &task, Queue &queue);

// flash.cu and merge.cu

/// Rows that stand in for the layer's pages: [heads][count], from position `first`.
struct UnpagedKeys {
  const std::byte *rows = nullptr;
  int first = 0;
  int count = 0;
};

/// The splits' results, each normalised by itself.
struct Partials {
  float *values = nullptr;  // [tokens][heads][splits][value width]
  float *softmax = nullptr; // [tokens][heads][splits][maximum, sum]; no values if the sum is 0
  /// Launches over different keys may share a merge. One's splits begin at `first`.
  int splits = 0;
  int first = 0;
};

struct FlashTask {
  Batch batch;
  LayerView layer;
  UnpagedKeys unpaged;
  FlashPlan plan;
  /// Its output is the queries, with the softmax's scale in base 2. Without one, blocks prepare
  /// their own.
  QueriesTask queries;
  int window = INT32_MAX;
  bool chunked = false;
  float softCap = 0; // in base 2
  const float *sinks = nullptr;
  BlockLists choice;
  UnitedLists united; // if a tile's rows may have different lists
  Partials partials;  // if the results are to be merged
  HeadRows out;
};
void enqueue(const FlashTask &task, Queue &queue);

/// Whether the blocks of a launch have the room and the time to prepare their own queries.
constexpr bool canPrepareQueries(const FlashPlan &plan, const RowLayout &row) {
  return warpsOf(plan.shape).dimWarps > 1 && plan.tiling.rows() <= 8 &&
         row.scoredWidth() * int{sizeof(float)} <= kScoresBytes;
}

/// Merges the splits, and undoes a quantised cache's rotation.
struct MergeTask {
  RowLayout row;
  int tokens = 0;
  int heads = 0;
  Partials partials;
  HeadRows out;
};
void enqueue(const MergeTask &task, Queue &queue);

} // namespace attnrt::cuda::attention
