#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/step.h"
#include "runtime/cpu/operand.h"
#include "runtime/cpu/page_layout.h"

// The pieces into which the vector backend cuts a launch, and the functions that each instruction
// set has for them. Those allocate nothing and know nothing of threads.
namespace attnrt::cpu {

struct Range {
  int64_t begin;
  int64_t end;
};

/// As many as stay in the L2 cache in f32, while the input streams past them.
inline constexpr int64_t kWidenedColumns = 1024;

struct LinearTask {
  const kernel::Linear *linear;
  const Operand *input;
  /// The next Linear's operand, if the output is to be converted for it too. The pairs then make
  /// whole blocks of it.
  const Operand *sink;
  Range pairs;
  Range groups; // of the input's rows
  /// If 16-bit weights are used often enough to convert them just once: room for kWidenedColumns of
  /// a pair in f32, and then for that pair's sums in all the task's rows.
  float *widened;
};

/// Rows of f32, `stride` apart.
struct Rows {
  float *data;
  int64_t stride;

  [[gnu::always_inline]] Rows from(int64_t row) const { return {data + row * stride, stride}; }
};

/// The tokens that chose one expert, in order.
struct ExpertBatch {
  int64_t expert;
  Operand input;
  Operand hidden;
  float *results; // [rows][resultStride]
};

/// Where one of a token's choices is computed: in no batch, -1, if the expert is in another part.
struct ExpertSeat {
  int32_t batch;
  int32_t row;
};

/// What all tasks of an Experts launch share.
struct ExpertJob {
  const kernel::Experts *experts;
  const ExpertBatch *batches;
  const ExpertSeat *seats; // [tokens][active]
  int64_t resultStride;
};

/// A SparseFfn's neurons have a bit each in the masks of their groups, and a segment is a task.
inline constexpr int64_t kGroupNeurons = 64;
inline constexpr int64_t kSegmentGroups = 4;
inline constexpr int64_t kSegmentNeurons = kSegmentGroups * kGroupNeurons;
/// So many columns of a group's down rows stay in the L1 cache in f32.
inline constexpr int64_t kSparseColumns = 128;

/// What all tasks of a SparseFfn launch share.
struct SparseJob {
  const kernel::SparseFfn *ffn;
  Operand gateInput;
  Operand upInput;
  uint64_t *masks; // [groups][tokens]: the neurons that fire
  float *values;   // [groups][tokens * kGroupNeurons]: theirs, without gaps
  /// With few tokens, [segments][tokens][sumStride] in the place of `values`; else null.
  float *segmentSums;
  int64_t sumStride;
};

/// One thread's working memory for that.
struct SparseScratch {
  std::byte *panels; // a segment's rows, gathered
  float *first;      // [tokens][kSegmentNeurons]
  float *second;     // likewise
};

inline constexpr int kProductRows = 6;

/// c[r][n] (+)= sum over k of a[r][k] * b[k][n], added in order of k.
struct TileProduct {
  int64_t rows;
  const float *a[kProductRows];
  float *c[kProductRows];
  CacheType type;     // of b, whose codes count as their integer values
  const std::byte *b; // see tileOffset
  int64_t stride;
  /// A tile to prefetch as b is read, or null.
  const std::byte *ahead;
  Range depth;
  Range columns; // widened to whole vectors
  bool accumulate;
};

/// Keys of one query. A list of them ascends and ends with one that begins at kNoKey.
struct KeyRange {
  int32_t begin;
  int32_t end;
};
inline constexpr int32_t kNoKey = INT32_MAX;

/// A query's softmax restarts after this many of its keys, counted in whole tiles, and the parts
/// are merged in order. So the parts can go to different threads without changing a bit.
inline constexpr int64_t kSegmentKeys = 512;

struct Affine {
  float scale = 1;
  float zero = 0;
};

/// Sketches are scanned in stretches of so many keys, which threads may share out.
inline constexpr int64_t kScanKeys = 2048;
/// Entries that a top-k may write after the last that it lists.
inline constexpr int64_t kListOvershoot = 8;

/// How the heads of one token select keys by their sketches.
struct SketchArea {
  float *queries;   // [heads][page.sketch.width], in the sketches' basis
  int8_t *integers; // the same, rounded
  Affine *units;    // [heads], from a product of those with codes to one with levels
  float *tops;      // [heads], which their scores count from
  float *ranks;     // [keyScoreStride]
  int32_t *listed;  // [keyScoreStride]: the positions that the group's key ranges count through
};

/// The queries of consecutive tokens of a sequence that share their keys. Its rows are
/// [tokens][heads of the group].
struct QueryGroup {
  const StepSequence *sequence;
  AttentionKernel kind;
  int64_t head; // counts groups of heads
  Range tokens; // within the sequence's part of the step
  int64_t rows;
  float *queries;    // [rows][queryStride], ready to multiply with the stored keys
  KeyRange *ranges;  // [rows][rangeStride]
  SketchArea sketch; // for that kind, whose groups have one token
};

/// Where the attention loop gets a tile of keys and values.
enum class KeySource : uint8_t {
  Pages,   // as they lie
  Latents, // MLA's absorbed form: [c | kr] and c, gathered from the pages
  Tied,    // a token's own window and pooled entries, gathered likewise
};

/// What all tasks of an attention launch share.
struct AttentionJob {
  const kernel::Attention *attention;
  KeySource source;
  const kernel::LatentAttention *latent; // what `attention` is part of, or null
  const kernel::TiedAttention *tied;     // likewise
  /// With Latents, [T, heads, r]: the absorbed queries, which their results replace.
  const Tensor *absorbed;
  const Operand *sink; // as in LinearTask; a group's heads then make whole blocks
  PageLayout page;
  // Of the tiles that the loop multiplies.
  int64_t keyDim;
  int64_t valueDim;
  int64_t valueStride;
  int64_t headGroups;
  int64_t groupHeads;
  int64_t queryStride; // the last element is the query's sum, which zero points multiply
  int64_t rangeStride;
  int64_t scoreStride;    // room for a score per block
  int64_t keyScoreStride; // and for one per key, with sketches
  int64_t stateStride;    // floats of a SoftmaxState
};

/// The keys that a group of the Sketch kind scans.
[[gnu::always_inline]] inline int64_t sketchedKeys(const AttentionJob &job,
                                                   const QueryGroup &group) {
  return budgetOf(job.attention->sketch, group.sequence->phase)
      .recentFrom(group.sequence->firstPosition + group.tokens.begin);
}

/// A softmax over some of a query's keys; `valueStride` weighted sums of values come just before
/// it. Weights are 2^(score - shift), and sums over keys are kept per lane.
struct SoftmaxTail {
  float weights[kRowPadding];
  float zeroPoints[kRowPadding];
  float shift;
  float padding[kRowPadding - 1];
};

struct RowCursor {
  const KeyRange *range;
  int32_t tilesDone;
  KeyRange tile; // the row's keys in the current tile
};

/// One thread's working memory for attention.
struct AttentionScratch {
  float *states;       // [rows][stateStride]
  RowCursor *cursors;  // [rows]
  int32_t *nextKeys;   // [rows]
  int32_t *active;     // [rows]
  float *widened;      // [tileKeyRows + tileValueStride][kPageEntries]
  float *keyPairs;     // [keyDim / 2][kPageEntries]; see simd/pairs.h
  float *valuePairs;   // [kPageEntries / 2][tileValueStride]
  float *staged;       // [kStagedTokens][page.keyStride]: a latent layer's RoPE keys
  float *selectors;    // [kProductRows][queryStride]
  float *blockScores;  // [kProductRows + 1][scoreStride]
  std::byte *gathered; // a head of a page and kGatherOvershoot, if keys are rows
};

/// A transposition of keys writes a whole vector of each, which may be so much more than they have.
inline constexpr int64_t kGatherOvershoot = 64 * kPageEntries;

/// Tokens that are read from a latent page, and then transposed, together.
inline constexpr int64_t kStagedTokens = 16;

/// A transposition writes whole vectors' worth of rows.
[[gnu::always_inline]] inline int64_t tileKeyRows(const AttentionJob &job) {
  return job.keyDim + kRowPadding;
}

/// Padded, because a stride of 512 floats would put a column in two sets of the L1 cache.
[[gnu::always_inline]] inline int64_t tileValueStride(const AttentionJob &job) {
  return job.valueStride + kRowPadding;
}

/// Some tokens of a sequence, whose indexer scores are wanted.
struct IndexJob {
  const kernel::DsaSelect *select;
  const StepSequence *sequence;
  Range tokens; // within the sequence's part of the step
  Rows queries; // [tokens][heads], in the basis of the stored keys
  Rows scores;  // [tokens][entries, in whole tiles of 64]
};

/// All of a sequence's tokens, in some value heads of one key head.
struct DeltaTask {
  const kernel::DeltaRule *rule;
  const StepSequence *sequence;
  Range heads;
  const Operand *sink; // as in LinearTask; a head then makes whole blocks
  float *scratch;      // deltaScratchFloats
};

/// A block's keys and queries, its keys transposed, and their products; one head's updates and
/// results in the block; and a state for each head.
[[gnu::always_inline]] constexpr int64_t deltaScratchFloats(int64_t heads, int64_t keyDim,
                                                            int64_t valueDim) {
  return kStateBlock * (3 * keyDim + 2 * kStateBlock + 2 * valueDim) + heads * keyDim * valueDim;
}

/// Keys in a tile: a page, or a smaller MoBA block.
[[gnu::always_inline]] inline int64_t tileKeys(const CacheLayer &layer, AttentionKernel kind) {
  return kind == AttentionKernel::Moba ? lesser(layer.summaryBlock, kPageEntries) : kPageEntries;
}

/// A sketch lists few keys, which threads must still share evenly.
[[gnu::always_inline]] constexpr int64_t segmentKeys(AttentionKernel kind) {
  return kind == AttentionKernel::Sketch ? 2 * kPageEntries : kSegmentKeys;
}

[[gnu::always_inline]] inline int64_t tilesIn(KeyRange range, int64_t tile) {
  return ceilDiv(range.end, tile) - range.begin / tile;
}

struct VectorKernels {
  OperandRules operands;

  void (*encodeRows)(const kernel::Linear &, const Operand &, Range rows);
  void (*linear)(const LinearTask &);
  /// Converts each token's input once, and copies that to all its seats.
  void (*scatterTokens)(const ExpertJob &, Range tokens);
  /// Writes the weighted sum of each token's results.
  void (*mixExperts)(const ExpertJob &, Range tokens);
  /// Finds the neurons of a segment that fire, and their values.
  void (*fireNeurons)(const SparseJob &, int64_t segment, const SparseScratch &);
  /// After all segments, writes whole kSparseColumns of the result.
  void (*sumNeurons)(const SparseJob &, Range columns, const SparseScratch &);
  void (*multiplyTile)(const TileProduct &);
  /// For a matrix of at most kMaxHeadDim columns.
  void (*projectRows)(Rows input, int64_t rows, const Matrix &matrix, Rows target);

  /// `tokens` are within the sequence's part of the step.
  void (*appendTokens)(const kernel::CacheAppend &, const StepSequence &, int64_t head,
                       Range tokens);
  void (*readTokens)(const kernel::CacheRead &, const StepSequence &, int64_t head,
                     Range positions);

  /// `token` is within the sequence's part of the step.
  void (*poolTokens)(const kernel::Pool &, const StepSequence &, int64_t token);

  /// Fills the group's queries and key ranges.
  void (*prepareQueries)(const AttentionJob &, const QueryGroup &, const AttentionScratch &);
  /// With the Sketch kind, scores some stretches of keys, and after all of them lists the best.
  void (*scanSketches)(const AttentionJob &, const QueryGroup &, Range stretches);
  void (*listSketchedKeys)(const AttentionJob &, const QueryGroup &);
  /// Attends to some segments of each row's keys, giving `states[rows][stateStride]`.
  void (*attend)(const AttentionJob &, const QueryGroup &, Range segments, const AttentionScratch &,
                 float *states);
  /// Merges `states[parts][rows][stateStride]` and writes the group's output.
  void (*finishQueries)(const AttentionJob &, const QueryGroup &, float *states, int64_t parts);

  /// Fills one token's `queries`; `token` is within the job's.
  void (*prepareIndexQueries)(const IndexJob &, int64_t token);
  /// Scores some tiles of 64 keys for all the job's tokens, using `widened[key_dim][64]`.
  void (*scoreIndexKeys)(const IndexJob &, Range pages, float *widened);
  /// Writes one token's positions, using `listed[scores.stride + kListOvershoot]`.
  void (*listIndexedKeys)(const IndexJob &, int64_t token, int32_t *listed);

  /// `tokens` are within the sequence's part of the step.
  void (*convolve)(const kernel::CausalConv &, const StepSequence &, Range tokens, Range channels);
  void (*deltaRule)(const DeltaTask &);

  /// Runs a rowwise kernel, which is the alternative of Kernel with that index. It is not passed as
  /// a Kernel, since the library's code for variants must not be compiled for one instruction set.
  void (*rowwise)(int index, const void *kernel, Range rows);
};

} // namespace attnrt::cpu
