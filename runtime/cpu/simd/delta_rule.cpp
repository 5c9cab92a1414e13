// The gated delta rule, in blocks of kStateBlock positions. With S the state before a block, and
// d(i, j) the product of the decays of its tokens after j up to i:
//
//   u[i]      = strength[i] (v[i] - d(i, -1) k[i] S - sum over j < i of d(i, j) (k[i] . k[j]) u[j])
//   result[i] = d(i, -1) q[i] S + sum over j <= i of d(i, j) (q[i] . k[j]) u[j]
//   next S    = d(last, -1) S + sum over j of d(last, j) k[j]^T u[j]
//
// These are products with a lane for each sum, and blocks begin at the same positions however steps
// are cut. So a token gets the same bits alone, from the journal of its block, as in a long chunk.
//
// A head's state is stored as strips of columns, [strips][keyDim][kStripVectors], each of which
// stays in the L1 cache for all three.

#include "runtime/backend/delta_page.h"
#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/math.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

constexpr int kStripVectors = 2;
/// Their sums take half of the registers.
constexpr int kSumRows = kRegisters / 2 / kStripVectors;
constexpr int kBlockVectors = kStateBlock / kLanes;
/// What has decayed below this is dropped, which keeps subnormals out of the products.
constexpr float kLeastDecay = 0x1p-60F;
constexpr int64_t kPrefetchBytes = 4096;

/// Calls body(first column, vectors) for each strip of a width in whole vectors.
template <class Body>
ATTN_INLINE void forEachStrip(int64_t width, Body body) {
  for (int64_t column = 0; column < width; column += kStripVectors * kLanes)
    withConstant<kStripVectors>(lesser(kStripVectors, (width - column) / kLanes),
                                [&](auto vectors) ATTN_INLINE_LAMBDA { body(column, vectors); });
}

/// Calls body(first token, tokens) for as many tokens at a time as have room for two rows each.
template <class Body>
ATTN_INLINE void forEachTile(Range tokens, Body body) {
  for (int64_t token = tokens.begin; token < tokens.end; token += kSumRows / 2)
    withConstant<kSumRows / 2>(lesser(kSumRows / 2, tokens.end - token),
                               [&](auto count) ATTN_INLINE_LAMBDA { body(token, count); });
}

/// sums += a[rows][depth] * b[depth][vectors], in order of depth.
template <bool Streams = false, int Count, int Vectors>
ATTN_INLINE void accumulate(F (&sums)[Count][Vectors], Rows a, Rows b, int64_t depth) {
  for (int64_t k = 0; k < depth; ++k, b.data += b.stride) {
    for (int64_t line = 0; Streams && line < Vectors * int64_t{sizeof(F)}; line += 64)
      prefetch(b.data, kPrefetchBytes + line);
    outerProduct(
        sums, [&](int v) ATTN_INLINE_LAMBDA { return load(b.data + v * kLanes); },
        [&](int r) ATTN_INLINE_LAMBDA { return splat(a.data[r * a.stride + k]); },
        [](F sum, F x, F y) ATTN_INLINE_LAMBDA { return fma(x, y, sum); });
  }
}

template <int Count, int Vectors, class Body>
ATTN_INLINE void forEachSum(F (&sums)[Count][Vectors], Body body) {
  ATTN_UNROLL
  for (int r = 0; r < Count; ++r) {
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      body(sums[r][v], r, v * kLanes);
  }
}

ATTN_INLINE void copy(const float *from, int64_t size, float *to, float factor = 1) {
  for (int64_t i = 0; i < size; i += kLanes)
    store(to + i, load(from + i) * factor);
}

/// log(1 + e^x). The logarithm of 1 + y is 2 atanh(y / (2 + y)), whose argument is at most 1/3.
ATTN_INLINE F softplus(F x) {
  const F y = exp2(abs(x) * -kLog2E);
  const F s = y / (2.0F + y);
  F series = {};
  for (int power = 13; power > 0; power -= 2)
    series = fma(series, s * s, splat(2.0F / static_cast<float>(power)));
  return fma(series, s, max(x, F{}));
}

/// What one head's tokens do to each other within a block.
struct Gates {
  float decays[kStateBlock] = {};
  float strengths[kStateBlock] = {};
  float ofState[kStateBlock]; // d(i, -1)
  float ofLast[kStateBlock];  // d(last, j)
  /// The products of keys and queries, times d(i, j).
  float weights[2 * kStateBlock][kStateBlock];
};

class Recurrence {
public:
  explicit Recurrence(const DeltaTask &task)
      : task_(task), rule_(*task.rule), sequence_(*task.sequence), state_(sequence_.state),
        layout_(pageOf(rule_)), keyDim_(layout_.keyDim), valueDim_(layout_.valueDim),
        keyHead_(task.heads.begin / layout_.group()), probes_{task.scratch, keyDim_},
        keyColumns_{probes_.from(2 * kStateBlock).data, kStateBlock},
        products_{keyColumns_.from(keyDim_).data, kStateBlock},
        updates_{products_.from(2 * kStateBlock).data, valueDim_},
        results_(updates_.from(kStateBlock)), spareStates_(results_.from(kStateBlock).data) {}

  void run() {
    if (state_.before == 0)
      __builtin_memset(spareStates_, 0,
                       layout_.state(task_.heads.end - task_.heads.begin) * sizeof(float));
    const int64_t end = sequence_.firstPosition + sequence_.tokenCount;
    for (start_ = state_.before; start_ < end; start_ += kStateBlock) {
      fresh_.end = lesser(end - start_, kStateBlock);
      fresh_.begin = lesser(greater(sequence_.firstPosition - start_, 0), fresh_.end);
      prepareKeys();
      for (int64_t head = task_.heads.begin; head < task_.heads.end; ++head)
        runHead(head);
    }
  }

private:
  float *page(StatePage which) const {
    return reinterpret_cast<float *>(sequence_.tables[rule_.layer.index].tokenPages[which]);
  }

  /// Where the state after so many tokens is. One that has tentative tokens is not kept.
  float *stateAt(int64_t position, int64_t head) const {
    if (position == 0 || position > state_.after)
      return spareStates_ + layout_.state(head - task_.heads.begin);
    return page(position == state_.before     ? kStateBefore
                : position == state_.snapshot ? kStateSnapshot
                                              : kStateAfter) +
           layout_.state(head);
  }

  /// Of a token of the block, among the step's.
  int64_t rowOf(int64_t token) const {
    return sequence_.firstToken + start_ + token - sequence_.firstPosition;
  }

  /// The first of the block's tokens that the journal after the step needs and does not have.
  int64_t firstToRecord() const {
    if (start_ < state_.after)
      return fresh_.end;
    return state_.after == state_.before ? fresh_.begin : 0;
  }

  /// Rows lie pages apart, so the processor would not foresee the next block's.
  void prefetchNextBlock(const Tensor &tensor, int64_t token, int64_t head) const {
    for (int64_t byte = 0; byte < rowLength(tensor) * int64_t{sizeof(float)}; byte += 64)
      prefetch(rowAt(tensor, rowOf(token), head),
               kStateBlock * tensor.strides[0] * int64_t{sizeof(float)} + byte);
  }

  bool hasNextBlock() const {
    return start_ + kStateBlock < sequence_.firstPosition + sequence_.tokenCount;
  }

  /// Fills probes_, keyColumns_ and products_.
  void prepareKeys() {
    const auto size = static_cast<float>(keyDim_);
    const auto normalise = [&](const Tensor &tensor, int64_t token, float divisor, float *out) {
      const float *row = rowAt(tensor, rowOf(token), keyHead_);
      copy(row, keyDim_, out, inverseRms(row, keyDim_, kLengthEpsilon / size) / divisor);
      if (hasNextBlock())
        prefetchNextBlock(tensor, token, keyHead_);
    };
    for (int64_t i = 0; i < fresh_.begin; ++i)
      copy(page(kStateBefore) + layout_.key(keyHead_, start_ - state_.before + i), keyDim_,
           probes_.from(2 * i).data);
    for (int64_t i = fresh_.begin; i < fresh_.end; ++i) {
      normalise(*rule_.keys, i, __builtin_sqrtf(size), probes_.from(2 * i).data);
      normalise(*rule_.queries, i, size, probes_.from(2 * i + 1).data);
    }
    if (task_.heads.begin % layout_.group() == 0)
      for (int64_t i = firstToRecord(); i < fresh_.end; ++i)
        copy(probes_.from(2 * i).data, keyDim_,
             page(kStateAfter) + layout_.key(keyHead_, start_ - state_.after + i));

    for (int64_t token = 0; token < kStateBlock; token += kLanes)
      for (int64_t entry = 0; entry < keyDim_; entry += kLanes) {
        F square[kLanes];
        ATTN_UNROLL
        for (int i = 0; i < kLanes; ++i)
          square[i] =
              token + i < fresh_.end ? load(probes_.from(2 * (token + i)).data + entry) : F{};
        transpose(square);
        ATTN_UNROLL
        for (int i = 0; i < kLanes; ++i)
          store(keyColumns_.from(entry + i).data + token, square[i]);
      }

    forEachStrip(kStateBlock, [&](int64_t column, auto vectors) ATTN_INLINE_LAMBDA {
      forEachTile(fresh_, [&](int64_t token, auto count) ATTN_INLINE_LAMBDA {
        F sums[2 * count()][vectors()] = {};
        accumulate(sums, probes_.from(2 * token), {keyColumns_.data + column, kStateBlock},
                   keyDim_);
        forEachSum(sums, [&](F &sum, int r, int lane) ATTN_INLINE_LAMBDA {
          store(products_.from(2 * token + r).data + column + lane, sum);
        });
      });
    });
  }

  void prepareGates(int64_t head, Gates &gates) const {
    for (int64_t i = fresh_.begin; i < fresh_.end; ++i) {
      gates.decays[i] = rowAt(*rule_.decay, rowOf(i))[head] + rule_.decayBias[head];
      gates.strengths[i] = rowAt(*rule_.strength, rowOf(i))[head];
    }
    const float rate = -kLog2E * __builtin_expf(rule_.logRate[head]);
    for (int i = 0; i < kStateBlock; i += kLanes) {
      const F decay = exp2(rate * softplus(load(gates.decays + i)));
      store(gates.decays + i, decay < kLeastDecay ? F{} : decay);
      const F logit = load(gates.strengths + i);
      store(gates.strengths + i, logit < -40.0F ? F{} : 1.0F / (1.0F + exp2(logit * -kLog2E)));
    }
    for (int64_t i = 0; i < fresh_.begin; ++i)
      gates.decays[i] = page(kStateBefore)[layout_.decay(head, start_ - state_.before + i)];

    F since[kBlockVectors] = {}; // d(i, j), by j
    float ofState = 1;
    for (int32_t i = 0; i < fresh_.end; ++i) {
      ofState *= gates.decays[i];
      gates.ofState[i] = ofState = ofState < kLeastDecay ? 0 : ofState;
      ATTN_UNROLL
      for (int v = 0; v < kBlockVectors; ++v) {
        const F decayed = since[v] * gates.decays[i];
        since[v] = laneIndex() == i - v * kLanes ? splat(1.0F)
                   : decayed < kLeastDecay       ? F{}
                                                 : decayed;
        store(gates.ofLast + v * kLanes, since[v]);
        for (int row = 2 * i; i >= fresh_.begin && row < 2 * i + 2; ++row)
          store(gates.weights[row] + v * kLanes,
                since[v] * load(products_.from(row).data + v * kLanes));
      }
    }
  }

  /// Fills some columns of updates_ and results_ for some tokens, from those before them.
  template <int Tokens, int Vectors>
  ATTN_INLINE void solve(int64_t head, Gates &gates, float *strip, int64_t first, int64_t column) {
    F sums[2 * Tokens][Vectors] = {};
    accumulate<true>(sums, probes_.from(2 * first), {strip, Vectors * kLanes}, keyDim_);
    forEachSum(sums,
               [&](F &sum, int r, int) ATTN_INLINE_LAMBDA { sum *= gates.ofState[first + r / 2]; });
    accumulate(sums, {gates.weights[2 * first], kStateBlock}, {updates_.data + column, valueDim_},
               first);
    repeat<Tokens>([&](auto index) ATTN_INLINE_LAMBDA {
      const int64_t token = first + index;
      const float *values = rowAt(*rule_.values, rowOf(token), head) + column;
      ATTN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const F update = (load(values + v * kLanes) - sums[2 * index][v]) * gates.strengths[token];
        ATTN_UNROLL
        for (int r = 2 * index + 1; r < 2 * Tokens; ++r)
          sums[r][v] = fma(update, splat(gates.weights[2 * first + r][token]), sums[r][v]);
        store(updates_.from(token).data + column + v * kLanes, update);
        store(results_.from(token).data + column + v * kLanes, sums[2 * index + 1][v]);
      }
    });
  }

  /// Writes a strip of the state after the block. `next` may be `strip`.
  template <int Vectors>
  ATTN_INLINE void fold(const Gates &gates, const float *strip, int64_t column, float *next) {
    constexpr int kWidth = Vectors * kLanes;
    float decayed[kStateBlock][kWidth];
    for (int i = 0; i < kStateBlock; ++i)
      copy(updates_.from(i).data + column, kWidth, decayed[i], gates.ofLast[i]);
    for (int64_t row = 0; row < keyDim_; row += kSumRows) {
      F sums[kSumRows][Vectors];
      forEachSum(sums, [&](F &sum, int r, int lane) ATTN_INLINE_LAMBDA {
        sum = load(strip + (row + r) * kWidth + lane) * gates.ofState[kStateBlock - 1];
      });
      accumulate(sums, keyColumns_.from(row), {decayed[0], kWidth}, kStateBlock);
      forEachSum(sums, [&](F &sum, int r, int lane)
                           ATTN_INLINE_LAMBDA { store(next + (row + r) * kWidth + lane, sum); });
    }
  }

  void runHead(int64_t head) {
    Gates gates;
    prepareGates(head, gates);
    if (fresh_.begin > 0)
      copy(page(kStateBefore) + layout_.update(head, start_ - state_.before),
           fresh_.begin * valueDim_, updates_.data);

    float *state = stateAt(start_, head);
    forEachStrip(valueDim_, [&](int64_t column, auto vectors) ATTN_INLINE_LAMBDA {
      float *strip = state + column * keyDim_;
      forEachTile(fresh_, [&](int64_t token, auto count) ATTN_INLINE_LAMBDA {
        solve<count(), vectors()>(head, gates, strip, token, column);
      });
      if (hasNextBlock())
        fold<vectors()>(gates, strip, column,
                        stateAt(start_ + kStateBlock, head) + column * keyDim_);
    });

    for (int64_t i = firstToRecord(); i < fresh_.end; ++i) {
      const int64_t entry = start_ - state_.after + i;
      copy(updates_.from(i).data, valueDim_, page(kStateAfter) + layout_.update(head, entry));
      page(kStateAfter)[layout_.decay(head, entry)] = gates.decays[i];
    }
    if (fresh_.begin < fresh_.end)
      writeResults(head);
  }

  void writeResults(int64_t head) const {
    for (int64_t token = fresh_.begin; token < fresh_.end; ++token) {
      float *result = results_.from(token).data;
      if (rule_.norm.gain != nullptr)
        normalise(result, valueDim_, rule_.norm, result);
      if (rule_.gate != nullptr) {
        const float *gate = rowAt(*rule_.gate, rowOf(token), head);
        for (int64_t i = 0; i < valueDim_; i += kLanes)
          store(result + i, load(result + i) * silu(load(gate + i)));
      }
      copy(result, valueDim_, rowAt(*rule_.out, rowOf(token), head));
      if (hasNextBlock())
        prefetchNextBlock(*rule_.values, token, head);
      if (hasNextBlock() && rule_.gate != nullptr)
        prefetchNextBlock(*rule_.gate, token, head);
    }
    if (task_.sink != nullptr)
      encodeColumns(results_.from(fresh_.begin), *task_.sink,
                    {rowOf(fresh_.begin), rowOf(fresh_.end)},
                    {head * valueDim_, (head + 1) * valueDim_});
  }

  const DeltaTask &task_;
  const kernel::DeltaRule &rule_;
  const StepSequence &sequence_;
  const StatePositions state_;
  const DeltaPage layout_;
  const int64_t keyDim_;
  const int64_t valueDim_;
  const int64_t keyHead_;

  const Rows probes_;     // [tokens][key, query][keyDim], normalised
  const Rows keyColumns_; // [keyDim][tokens]
  const Rows products_;   // [tokens][key, query][keys]
  const Rows updates_;    // [tokens][valueDim]
  const Rows results_;
  float *const spareStates_;

  int64_t start_ = 0; // the block's first position
  /// The block's tokens that are the step's. Those before them are in the journal.
  Range fresh_ = {};
};

} // namespace

void deltaRule(const DeltaTask &task) { Recurrence(task).run(); }

} // namespace attnrt::cpu::ATTN_TARGET
