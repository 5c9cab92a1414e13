// A feed-forward network that reads only the rows of the neurons that fire.
//
// Gate and up rows are gathered into panels for Linear's tiles. Down rows are added in f32, in the
// order of the neurons, and the sum restarts with each segment. So a token's result has the same
// bits whichever of the two ways below adds them.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/heads.h"
#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

using format::kBlockColumns;
using format::kPanelRows;

using Masks = uint64_t[kSegmentGroups];

/// The neurons whose bits are set in `groups` masks, which count from neuron `first`.
struct Neurons : RowList {
  uint8_t storage[kSegmentNeurons];

  ATTN_INLINE Neurons(const uint64_t *masks, int64_t groups, int64_t first)
      : RowList{first, storage, 0} {
    for (int64_t group = 0; group < groups; ++group)
      for (uint64_t bits = masks[group]; bits != 0; bits &= bits - 1)
        storage[count++] = static_cast<uint8_t>(group * kGroupNeurons + __builtin_ctzll(bits));
  }
};

ATTN_INLINE uint64_t bitsOf(I condition, int64_t count, int64_t neuron) {
  const I inside = condition & (laneIndex() < static_cast<int32_t>(count));
  return uint64_t{lanesAtLeast(toFloat(inside & 1), splat(1.0F))} << neuron % kGroupNeurons;
}

/// Sets `out[tokens][kSegmentNeurons]` to the products with the rows that `masks` ask for, at
/// least.
void project(const Matrix &matrix, const Operand &input, Range neurons, const Masks &masks,
             std::byte *panels, float *out) {
  const Neurons listed(masks, kSegmentGroups, neurons.begin);
  const int64_t panelBytes = format::panelBytes(matrix.type, matrix.columns);
  Matrix own = {matrix.data + neurons.begin / kPanelRows * panelBytes, matrix.type,
                neurons.end - neurons.begin, matrix.columns};
  if (listed.count == 0)
    return;
  if (matrix.byRows) {
    own.data = panels;
    own.rows = listed.count;
    prefetchColumns(matrix, listed.part(0, kLanes), {0, matrix.columns});
    for (int64_t first = 0; first < listed.count; first += kPanelRows)
      gatherPanel(matrix, listed.part(first, kSegmentNeurons),
                  panels + first / kPanelRows * panelBytes);
  }
  const Tensor products = {out, 2, {input.rows, own.rows}, {kSegmentNeurons, 1}};
  const kernel::Linear product = {.matrix = own, .out = &products};
  linear({.linear = &product,
          .input = &input,
          .pairs = {0, ceilDiv(own.rows, kPairRows)},
          .groups = {0, ceilDiv(input.rows, input.groupRows)}});
  for (int64_t token = 0; own.rows < neurons.end - neurons.begin && token < input.rows; ++token)
    for (int64_t i = listed.count - 1; i >= 0; --i)
      out[token * kSegmentNeurons + listed.offsets[i]] = out[token * kSegmentNeurons + i];
}

class Segment {
public:
  ATTN_INLINE Segment(const SparseJob &job, int64_t index, const SparseScratch &scratch)
      : job_(job), ffn_(*job.ffn), scratch_(scratch), index_(index), tokens_(ffn_.out->shape[0]),
        first_(index * kSegmentNeurons), count_(lesser(kSegmentNeurons, ffn_.gate.rows - first_)) {}

  /// Leaves the masks of the neurons that fire, and their values in `scratch.first`.
  void fire() {
    narrow(true, [&](int64_t token, int64_t i, int64_t count) {
      return ffn_.wanted == nullptr
                 ? splat(-1)
                 : ~(load(rowAt(*ffn_.wanted, token) + first_ + i, count) < 0.0F);
    });
    project(ffn_.gate, job_.gateInput, {first_, first_ + count_}, any_, scratch_.panels,
            scratch_.first);
    // The comparisons let a NaN fire.
    narrow(false, [&](int64_t token, int64_t i, int64_t count) {
      float *value = scratch_.first + token * kSegmentNeurons + i;
      const F a = activated(load(value) + part(ffn_.gateBias, i, count), ffn_.gating);
      store(value, a);
      return (a != 0.0F) & ~(abs(a) < part(ffn_.floors, i, count));
    });
    if (ffn_.up.rows == 0)
      return;
    project(ffn_.up, job_.upInput, {first_, first_ + count_}, any_, scratch_.panels,
            scratch_.second);
    narrow(false, [&](int64_t token, int64_t i, int64_t count) {
      const int64_t place = token * kSegmentNeurons + i;
      const F up = load(scratch_.second + place) + part(ffn_.upBias, i, count);
      const F value = load(scratch_.first + place) * upFactor(up, ffn_.gating);
      store(scratch_.first + place, value);
      return value != 0.0F;
    });
  }

  void packValues() const {
    for (int64_t group = 0; group < kSegmentGroups; ++group) {
      float *next = job_.values + (index_ * kSegmentGroups + group) * tokens_ * kGroupNeurons;
      for (int64_t token = 0; token < tokens_; ++token) {
        const float *values = scratch_.first + token * kSegmentNeurons + group * kGroupNeurons;
        for (uint64_t bits = mask(group, token); bits != 0; bits &= bits - 1)
          *next++ = values[__builtin_ctzll(bits)];
      }
    }
  }

  /// Fills its part of the job's `segmentSums`, a whole row of weights at a time.
  void addRows() const {
    const Neurons listed(any_, kSegmentGroups, first_);
    float *sums = job_.segmentSums + index_ * tokens_ * job_.sumStride;
    prefetchColumns(ffn_.down, listed.part(0, kRowsAhead), {0, ffn_.down.columns});
    __builtin_memset(sums, 0, tokens_ * job_.sumStride * sizeof(float));
    for (int64_t index = 0; index < listed.count; ++index) {
      const int64_t neuron = listed.offsets[index];
      for (int64_t token = 0; token < tokens_; ++token)
        if ((mask(neuron / kGroupNeurons, token) >> neuron % kGroupNeurons & 1) != 0)
          addRow(ffn_.down, listed[index], scratch_.first[token * kSegmentNeurons + neuron],
                 sums + token * job_.sumStride,
                 listed[lesser(index + kRowsAhead, listed.count - 1)]);
    }
  }

private:
  static constexpr int64_t kRowsAhead = 2;

  ATTN_INLINE uint64_t &mask(int64_t group, int64_t token) const {
    return job_.masks[(index_ * kSegmentGroups + group) * tokens_ + token];
  }

  ATTN_INLINE F part(const float *vector, int64_t i, int64_t count) const {
    return vector != nullptr ? load(vector + first_ + i, count) : F{};
  }

  /// Keeps in each token's masks the neurons for which holds(token, i, count) does.
  template <class Condition>
  ATTN_INLINE void narrow(bool fromAll, Condition holds) {
    for (int64_t group = 0; group < kSegmentGroups; ++group) {
      any_[group] = 0;
      const int64_t end = lesser((group + 1) * kGroupNeurons, count_);
      for (int64_t token = 0; token < tokens_; ++token) {
        uint64_t bits = 0;
        _Pragma("GCC unroll 1") for (int64_t i = group * kGroupNeurons; i < end; i += kLanes)
            bits |= bitsOf(holds(token, i, end - i), end - i, i);
        any_[group] |= mask(group, token) = fromAll ? bits : bits & mask(group, token);
      }
    }
  }

  const SparseJob &job_;
  const kernel::SparseFfn &ffn_;
  const SparseScratch &scratch_;
  int64_t index_;
  int64_t tokens_;
  int64_t first_;
  int64_t count_;
  Masks any_; // over the tokens
};

constexpr int kSumVectors = 8;

/// Adds a group's neurons to `sums[tokens][kSparseColumns]`, from their widened columns.
void addGroup(const SparseJob &job, int64_t group, const float *weights, float *sums) {
  const int64_t tokens = job.ffn->out->shape[0];
  for (int64_t column = 0; column < kSparseColumns; column += int64_t{kSumVectors} * kLanes) {
    const float *value = job.values + group * tokens * kGroupNeurons;
    for (int64_t token = 0; token < tokens; ++token) {
      float *sum = sums + token * kSparseColumns + column;
      F held[kSumVectors];
      ATTN_UNROLL
      for (int v = 0; v < kSumVectors; ++v)
        held[v] = load(sum + v * kLanes);
      for (uint64_t bits = job.masks[group * tokens + token]; bits != 0; bits &= bits - 1) {
        const float *row = weights + __builtin_ctzll(bits) * kSparseColumns + column;
        const F factor = splat(*value++);
        ATTN_UNROLL
        for (int v = 0; v < kSumVectors; ++v)
          held[v] = fma(factor, load(row + v * kLanes), held[v]);
      }
      ATTN_UNROLL
      for (int v = 0; v < kSumVectors; ++v)
        store(sum + v * kLanes, held[v]);
    }
  }
}

/// Sets `sums[tokens][kSparseColumns]` for one segment, with each weight widened once.
void sumSegment(const SparseJob &job, int64_t segment, Range columns, float *weights, float *sums) {
  const Matrix &down = job.ffn->down;
  const int64_t tokens = job.ffn->out->shape[0];
  const auto neuronsOf = [&](int64_t group) ATTN_INLINE_LAMBDA {
    uint64_t any = 0;
    for (int64_t token = 0; group * kGroupNeurons < down.rows && token < tokens; ++token)
      any |= job.masks[group * tokens + token];
    return Neurons(&any, 1, group * kGroupNeurons);
  };
  __builtin_memset(sums, 0, tokens * kSparseColumns * sizeof(float));
  for (int64_t group = segment * kSegmentGroups; group < (segment + 1) * kSegmentGroups; ++group) {
    widenColumns(down, neuronsOf(group), columns, {weights, kSparseColumns});
    prefetchColumns(down, neuronsOf(group + 1), columns);
    addGroup(job, group, weights, sums);
  }
}

/// Writes some of a token's columns from `sums[kSparseColumns]`.
void finish(const kernel::SparseFfn &ffn, int64_t token, int64_t first, float *sums) {
  for (int64_t i = 0; format::isRotated(ffn.down.type) && i < kSparseColumns; i += kBlockColumns)
    spreadOutliers(sums + i, kBlockColumns);
  float *out = rowAt(*ffn.out, token) + first;
  forEachVector(lesser(kSparseColumns, ffn.down.columns - first), [&](int64_t i, int64_t count) {
    const F residual =
        ffn.residual != nullptr ? load(rowAt(*ffn.residual, token) + first + i, count) : F{};
    store(out + i, load(sums + i) + residual, count);
  });
}

} // namespace

void fireNeurons(const SparseJob &job, int64_t index, const SparseScratch &scratch) {
  Segment segment(job, index, scratch);
  segment.fire();
  if (job.segmentSums != nullptr)
    segment.addRows();
  else
    segment.packValues();
}

void sumNeurons(const SparseJob &job, Range columns, const SparseScratch &scratch) {
  const int64_t tokens = job.ffn->out->shape[0];
  alignas(64) float weights[kGroupNeurons * kSparseColumns];
  if (job.segmentSums == nullptr)
    __builtin_memset(weights, 0, sizeof weights);
  for (int64_t first = columns.begin; first < columns.end; first += kSparseColumns) {
    float *totals = scratch.first;
    __builtin_memset(totals, 0, tokens * kSparseColumns * sizeof(float));
    for (int64_t segment = 0; segment * kSegmentNeurons < job.ffn->down.rows; ++segment) {
      Rows sums = {scratch.second, kSparseColumns};
      if (job.segmentSums != nullptr)
        sums = {job.segmentSums + segment * tokens * job.sumStride + first, job.sumStride};
      else
        sumSegment(job, segment, {first, first + kSparseColumns}, weights, sums.data);
      for (int64_t token = 0; token < tokens; ++token)
        for (int64_t i = 0; i < kSparseColumns; i += kLanes) {
          float *total = totals + token * kSparseColumns + i;
          store(total, load(total) + load(sums.from(token).data + i));
        }
    }
    for (int64_t token = 0; token < tokens; ++token)
      finish(*job.ffn, token, first, totals + token * kSparseColumns);
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
