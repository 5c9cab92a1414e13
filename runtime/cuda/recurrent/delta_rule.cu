// The gated delta rule, a token at a time with the state in registers.
//
// A state's columns do not affect each other. So a block takes 16 of one head, and one sequence of
// 32 heads of 128 has 256 blocks. Eight lanes hold a column, which is contiguous in the page, and
// sum over it with shuffles. Only the staging of each 16 tokens in shared memory needs a barrier.

#include "runtime/backend/delta_page.h"
#include "runtime/cuda/recurrent/recurrent.h"
#include "runtime/cuda/tensors/strided.cuh"
#include "runtime/plan/limits.h"

namespace attnrt::cuda::recurrent {
namespace {

constexpr int kTokens = kStateBlock;
constexpr int kColumns = limits::kRecurrentDimStep;
constexpr int kColumnLanes = 8;
/// A lane holds four adjacent entries of each span of a column.
constexpr int kSpan = 4 * kColumnLanes;
static_assert(kTokens == kColumns, "the lanes of a column also stage a token");

struct Heads {
  float *data;
  int64_t tokenStride;
  int64_t headStride;

  Heads(const Tensor *tensor)
      : data(tensor->data), tokenStride(tensor->strides[0]), headStride(tensor->strides[1]) {}

  __device__ float *at(int token, int head) const {
    return data + token * tokenStride + head * headStride;
  }
};

template <int Spans>
struct Staged {
  /// Normalised, and 0 past their end.
  alignas(16) float keys[kTokens][Spans * kSpan];
  alignas(16) float queries[kTokens][Spans * kSpan];
  /// Of a token in the journal, its updates.
  float values[kTokens][kColumns];
  float decays[kTokens];
  float strengths[kTokens];
};

/// A lane's part of a column of the state, of a key or of a query.
template <int Spans>
struct Part {
  float values[Spans][4];

  /// Calls body(value, its index in the whole).
  template <class Body>
  __device__ __forceinline__ void forEach(Body body) {
#pragma unroll
    for (int span = 0; span < Spans; ++span)
#pragma unroll
      for (int i = 0; i < 4; ++i)
        body(values[span][i], span * kSpan + threadIdx.x % kColumnLanes * 4 + i);
  }

  /// From aligned memory. It is 0 from `size` on.
  __device__ __forceinline__ void load(const float *whole, int size = Spans * kSpan) {
#pragma unroll
    for (int span = 0; span < Spans; ++span) {
      const int first = span * kSpan + threadIdx.x % kColumnLanes * 4;
      const float4 four = first < size ? loadAs<float4>(whole + first) : float4{0, 0, 0, 0};
      values[span][0] = four.x, values[span][1] = four.y;
      values[span][2] = four.z, values[span][3] = four.w;
    }
  }

  __device__ __forceinline__ void store(float *whole, int size = Spans * kSpan) const {
#pragma unroll
    for (int span = 0; span < Spans; ++span)
      if (const int first = span * kSpan + threadIdx.x % kColumnLanes * 4; first < size)
        storeAs(whole + first,
                float4{values[span][0], values[span][1], values[span][2], values[span][3]});
  }

  /// Of the wholes. All lanes of the warp call it.
  __device__ __forceinline__ float dot(const Part &other) const {
    float sums[4] = {};
#pragma unroll
    for (int span = 0; span < Spans; ++span)
#pragma unroll
      for (int i = 0; i < 4; ++i)
        sums[i] = fmaf(values[span][i], other.values[span][i], sums[i]);
    return warpSum<kColumnLanes>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  __device__ __forceinline__ void decayAndAdd(float decay, const Part &key, float update) {
#pragma unroll
    for (int span = 0; span < Spans; ++span)
#pragma unroll
      for (int i = 0; i < 4; ++i)
        values[span][i] = fmaf(key.values[span][i], update, decay * values[span][i]);
  }
};

struct Operands {
  const DeviceSequence *sequences;
  int layer;
  DeltaPage layout;
  Heads queries, keys, values, decay, strength, out;
  const float *logRate;
  const float *decayBias;
};

/// The grid is [sequences][heads][runs of columns].
template <int Spans>
struct Recur : Operands {
  static constexpr int kMaxThreads = kColumns * kColumnLanes;

  __device__ const DeviceSequence &sequence() const { return sequences[blockIdx.x]; }
  __device__ float *page(StatePage which) const {
    return reinterpret_cast<float *>(sequence().tokenPage(layer, which));
  }
  __device__ int rowOf(int position) const {
    return sequence().firstToken + position - sequence().firstPosition;
  }
  /// Whether the journal after the step needs this position and does not have it.
  __device__ bool records(int position) const {
    const StatePositions &state = sequence().state;
    return position >= (state.after == state.before ? sequence().firstPosition : state.after);
  }

  /// Of a row of the step, or of zeros if that is null.
  __device__ __forceinline__ Part<Spans> normalised(const float *row, float factor) const {
    Part<Spans> part;
    part.forEach([&](float &value, int i) { value = row && i < layout.keyDim ? row[i] : 0; });
    factor *= inverseRms(part.dot(part), 1, kLengthEpsilon);
    part.forEach([&](float &value, int) { value *= factor; });
    return part;
  }

  __device__ void stage(Staged<Spans> &staged, int start, int end) const {
    const int head = blockIdx.y;
    const auto keyHead = static_cast<int>(head / layout.group());
    const auto keyDim = static_cast<int>(layout.keyDim);
    const int token = threadIdx.x / kColumnLanes, lane = threadIdx.x % kColumnLanes;
    const int position = start + token, row = rowOf(position);
    const bool isNew = position >= sequence().firstPosition && position < end;
    const int64_t entry = position - sequence().state.before;

    normalised(isNew ? queries.at(row, keyHead) : nullptr, rsqrtf(static_cast<float>(keyDim)))
        .store(staged.queries[token]);
    Part<Spans> key = normalised(isNew ? keys.at(row, keyHead) : nullptr, 1);
    if (position >= end)
      return;
    if (!isNew)
      key.load(page(kStateBefore) + layout.key(keyHead, entry), keyDim);
    key.store(staged.keys[token]);
    const float *source =
        isNew ? values.at(row, head) : page(kStateBefore) + layout.update(head, entry);
    for (int i = lane; i < kColumns; i += kColumnLanes)
      staged.values[token][i] = source[blockIdx.z * kColumns + i];

    const bool recordsShared = blockIdx.z == 0 && records(position);
    const int64_t newEntry = position - sequence().state.after;
    if (recordsShared && head % layout.group() == 0)
      key.store(page(kStateAfter) + layout.key(keyHead, newEntry), keyDim);
    if (lane != 0)
      return;
    if (isNew) {
      const float x = *decay.at(row, head) + decayBias[head];
      staged.decays[token] = expf(-expf(logRate[head]) * (x > 20 ? x : log1pf(expf(x))));
      staged.strengths[token] = 1 / (1 + expf(-*strength.at(row, head)));
    } else {
      staged.decays[token] = page(kStateBefore)[layout.decay(head, entry)];
    }
    if (recordsShared)
      page(kStateAfter)[layout.decay(head, newEntry)] = staged.decays[token];
  }

  __device__ void run() const {
    Staged<Spans> &staged = *sharedMemory<Staged<Spans>>();
    const StatePositions positions = sequence().state;
    const int first = sequence().firstPosition, end = first + sequence().tokenCount;
    const int head = blockIdx.y, keyDim = static_cast<int>(layout.keyDim);
    const int own = threadIdx.x / kColumnLanes, column = blockIdx.z * kColumns + own;
    const bool writes = threadIdx.x % kColumnLanes == 0;
    const int64_t offset = layout.state(head) + column * keyDim;

    Part<Spans> state;
    state.load(page(kStateBefore) + offset, positions.before > 0 ? keyDim : 0);
    for (auto start = static_cast<int>(positions.before); start < end; start += kTokens) {
      if (start > positions.before && (start == positions.after || start == positions.snapshot))
        state.store(page(start == positions.after ? kStateAfter : kStateSnapshot) + offset, keyDim);
      __syncthreads();
      stage(staged, start, end);
      __syncthreads();

      for (int token = 0; token < min(kTokens, end - start); ++token) {
        const int position = start + token;
        Part<Spans> probe;
        probe.load(staged.keys[token]);
        float update = staged.values[token][own];
        if (position >= first)
          update = staged.strengths[token] * (update - staged.decays[token] * state.dot(probe));
        state.decayAndAdd(staged.decays[token], probe, update);
        if (writes && records(position))
          page(kStateAfter)[layout.update(head, position - positions.after) + column] = update;
        if (position < first)
          continue;
        probe.load(staged.queries[token]);
        if (const float result = state.dot(probe); writes)
          out.at(rowOf(position), head)[column] = result;
      }
    }
  }
};

/// The norm needs all of a head's columns, so it follows in place with a block for each head.
struct Finish {
  static constexpr int kMaxThreads = tensors::kRowThreads;
  Norm norm;
  tensors::Strided gate;
  tensors::Strided out;

  __device__ void run() const {
    static_assert(limits::kRecurrentDim <= kMaxThreads);
    const int i = threadIdx.x;
    float value = i < out.length ? out.row()[i] : 0;
    if (norm.gain != nullptr)
      value *= inverseRms(blockSum(value * value), out.length, norm.epsilon);
    if (i < out.length)
      out.row()[i] = value * (norm.gain != nullptr ? norm.gain[i] : 1) *
                     (gate.data != nullptr ? silu(gate.row()[i]) : 1);
  }
};

template <int Spans>
void recur(const Operands &operands, int sequences, Queue &queue) {
  queue.run({.grid = dim3(sequences, static_cast<unsigned>(operands.layout.heads),
                          static_cast<unsigned>(operands.layout.valueDim / kColumns)),
             .block = Recur<Spans>::kMaxThreads,
             .sharedBytes = sizeof(Staged<Spans>)},
            Recur<Spans>{operands});
}

} // namespace

void run(const kernel::DeltaRule &rule, const StepView &step, Queue &queue) {
  const Operands operands = {.sequences = step.device.sequences,
                             .layer = rule.layer.index,
                             .layout = pageOf(rule),
                             .queries = rule.queries,
                             .keys = rule.keys,
                             .values = rule.values,
                             .decay = rule.decay,
                             .strength = rule.strength,
                             .out = rule.out,
                             .logRate = rule.logRate,
                             .decayBias = rule.decayBias};
  constexpr int kMostSpans = limits::kRecurrentDim / kSpan;
  if (operands.layout.keyDim <= kMostSpans / 2 * kSpan)
    recur<kMostSpans / 2>(operands, step.device.sequenceCount, queue);
  else
    recur<kMostSpans>(operands, step.device.sequenceCount, queue);
  if (rule.norm.gain != nullptr || rule.gate != nullptr)
    tensors::runOnRows(*rule.out, Finish{rule.norm, rule.gate, rule.out}, queue);
}

} // namespace attnrt::cuda::recurrent
