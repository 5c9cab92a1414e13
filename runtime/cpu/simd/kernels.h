#pragma once

#include "runtime/cpu/simd/operand_rules.h"
#include "runtime/cpu/tasks.h"

// One instruction set's VectorKernels; see there.
namespace attnrt::cpu::ATTN_TARGET {

inline constexpr int kPageVectors = kPageEntries / kLanes;

extern const VectorKernels kKernels;

void encodeRows(const kernel::Linear &linear, const Operand &operand, Range rows);
/// Converts `columns` of some rows, which begin a block. `values` starts at the first of both.
void encodeColumns(Rows values, const Operand &operand, Range rows, Range columns);
void linear(const LinearTask &task);
void scatterTokens(const ExpertJob &job, Range tokens);
void mixExperts(const ExpertJob &job, Range tokens);

/// Some rows of a matrix that is packed by rows, ascending.
struct RowList {
  int64_t first;
  const uint8_t *offsets; // from `first`
  int64_t count;

  ATTN_INLINE int64_t operator[](int64_t index) const { return first + offsets[index]; }
  /// As many as there are of `most`, from that index on.
  ATTN_INLINE RowList part(int64_t index, int64_t most) const {
    return {first, offsets + lesser(index, count), lesser(most, count - index)};
  }
};

void prefetchColumns(const Matrix &matrix, const RowList &rows, Range columns);
/// Makes a panel of the first 16 rows, or fills it with the last. It prefetches those that follow.
void gatherPanel(const Matrix &matrix, const RowList &rows, std::byte *panel);
/// Converts `columns`, which begin a block, to f32 as they are stored: rotated if the type is. Each
/// row goes to that of `out` which its offset names, up to a whole block or vector.
void widenColumns(const Matrix &matrix, const RowList &rows, Range columns, Rows out);
/// Adds a multiple of such a row to `sums`, and prefetches the row `ahead` as it goes.
void addRow(const Matrix &matrix, int64_t row, float factor, float *sums, int64_t ahead);
void fireNeurons(const SparseJob &job, int64_t index, const SparseScratch &scratch);
void sumNeurons(const SparseJob &job, Range columns, const SparseScratch &scratch);

void multiplyTile(const TileProduct &product);
/// Converts a product's `b` to f32, exactly, prefetching `ahead` as it goes.
void widenTile(CacheType type, const std::byte *b, int64_t rows, int64_t stride,
               const std::byte *ahead, float *out);

/// Sets `out[stride]` to zero + scale * one row of such a tile, prefetching as much from `ahead`.
void widenRow(CacheType type, const std::byte *b, int64_t row, int64_t stride, Affine affine,
              const std::byte *ahead, float *out);
void projectRows(Rows input, int64_t rows, const Matrix &matrix, Rows target);

/// Makes `slots` of the tile that starts at the group's key `first` from a latent layer's pages:
/// keys as [keyDim][64], and values as [64][tileValueStride].
void makeLatentTile(const AttentionJob &job, const QueryGroup &group, int64_t first, Range slots,
                    const AttentionScratch &scratch);

/// The same for the group's one token, from a tied layer and its pooled entries.
void makeTiedTile(const AttentionJob &job, const QueryGroup &group, int64_t first, Range slots,
                  const AttentionScratch &scratch);
/// Makes `tile[keyDim][64]` from some entries of a layer whose keys are rows.
void gatherKeys(const CacheLayer &layer, const StepSequence &sequence, Range entries, float *tile);
/// Turns `rows[kStagedTokens][size]` into columns of `tile[size, in whole vectors][kPageEntries]`.
void storeAsColumns(Rows rows, int64_t size, float *tile);
void poolTokens(const kernel::Pool &pool, const StepSequence &sequence, int64_t token);

/// Turns `slots` of a head's keys, which are rows, into `keys` as an ordinary page has them.
void transposeKeys(const AttentionJob &job, const std::byte *head, Range slots, std::byte *keys);
/// Makes the head of an ordinary page from the tokens that the group lists from `first` on.
void gatherTile(const AttentionJob &job, const QueryGroup &group, int64_t first, std::byte *head);

/// Lists the `wanted` best candidates, ascending; a tie goes to the earlier. The scores have no
/// NaN, fill whole pages and are overwritten. `out` has room for all candidates and kListOvershoot.
void listBest(float *scores, Range candidates, int64_t wanted, int32_t *out);

/// What a query scores of a token, in the basis that it is stored in. It may write a vector more.
void readScored(const CacheLayer &layer, const PageLayout &page, const StepSequence &sequence,
                int64_t head, int64_t position, float *row);
/// Of the complete page with that index.
void writeSketch(const CacheLayer &layer, const StepSequence &sequence, int64_t head,
                 int64_t index);
void prepareSketchQueries(const AttentionJob &job, const QueryGroup &group);
void scanSketches(const AttentionJob &job, const QueryGroup &group, Range stretches);
void listSketchedKeys(const AttentionJob &job, const QueryGroup &group);

void appendTokens(const kernel::CacheAppend &append, const StepSequence &sequence, int64_t head,
                  Range tokens);
void readTokens(const kernel::CacheRead &read, const StepSequence &sequence, int64_t head,
                Range positions);

void prepareQueries(const AttentionJob &job, const QueryGroup &group,
                    const AttentionScratch &scratch);
void attend(const AttentionJob &job, const QueryGroup &group, Range segments,
            const AttentionScratch &scratch, float *states);
void finishQueries(const AttentionJob &job, const QueryGroup &group, float *states, int64_t parts);

void prepareIndexQueries(const IndexJob &job, int64_t token);
void scoreIndexKeys(const IndexJob &job, Range pages, float *widened);
void listIndexedKeys(const IndexJob &job, int64_t token, int32_t *listed);

void convolve(const kernel::CausalConv &conv, const StepSequence &sequence, Range tokens,
              Range channels);
void deltaRule(const DeltaTask &task);

void run(const kernel::MergeStreams &merge, Range rows);
void run(const kernel::UpdateStreams &update, Range rows);
void rowwise(int index, const void *kernel, Range rows);

} // namespace attnrt::cpu::ATTN_TARGET
