#pragma once

#include "runtime/backend/attention_options.h"
#include "runtime/cuda/queue.h"
#include "runtime/cuda/step_view.h"
#include "runtime/support/arithmetic.h"

// The part of a step that one launch serves, and its operands.
namespace attnrt::cuda::attention {

/// Consecutive tokens of a step. The first and the last of their sequences may have others too.
/// Kernels number the tokens from the batch's first.
struct Batch {
  const DeviceSequence *sequences = nullptr; // the step's
  int firstSequence = 0;
  int sequenceCount = 0;
  int firstToken = 0;
  int tokenCount = 0;
  Phase phase = Phase::Prefill;
  int longest = 0; // no sequence is longer

  constexpr bool hasSingleTokens() const { return tokenCount == sequenceCount; }
  /// Enough indices for every sequence's tokens to be cut into runs of `length`.
  constexpr int runCount(int length) const {
    return static_cast<int>((tokenCount + int64_t{sequenceCount} * (length - 1)) / length);
  }
};

/// A power of two that no sequence's length exceeds. It is all that a graph knows of them.
int64_t lengthBucket(const Step &step);

/// The sequences from `first` up to `end`, with the first one's phase.
Batch batchOf(const StepView &step, int64_t first, int64_t end);

/// The end of the sequences from `first` on that have its phase, and have one token if it has.
/// Those that are alike want the same kernel and the same shape of tile.
int64_t endOfAlike(const Step &step, int64_t first);

template <class Visit>
void forEachBatch(const StepView &step, Visit visit) {
  for (int64_t first = 0, end = 0; first < std::ssize(step.host.sequences); first = end) {
    end = endOfAlike(step.host, first);
    visit(batchOf(step, first, end));
  }
}

/// The scratch memory that keeps a GPU busy. Batches that would take more are cut into strips.
constexpr int64_t workingBytes(const Hardware &hardware) {
  return int64_t{hardware.multiprocessors} << 20;
}

constexpr int64_t stripTokens(int64_t tokenBytes, const Hardware &hardware) {
  return greater(workingBytes(hardware) / greater(tokenBytes, 1), 1);
}

/// The most that a strip of up to `tokens` takes, at up to `tokenBytes` each.
constexpr int64_t stripBytes(int64_t tokens, int64_t tokenBytes, const Hardware &hardware) {
  constexpr int64_t kAlignments = 16 * 256; // of its buffers
  return lesser(tokens * tokenBytes, greater(workingBytes(hardware), tokenBytes)) + kAlignments;
}

/// `count` of the batch's tokens, from its `first`.
Batch stripOf(const Step &step, const Batch &batch, int64_t first, int64_t count);

/// Cuts evenly, and gives back each strip's scratch memory.
template <class Visit>
void forEachStrip(const StepView &step, const Batch &batch, int64_t tokenBytes, Queue &queue,
                  Visit visit) {
  const int64_t size =
      ceilDiv(batch.tokenCount, ceilDiv(batch.tokenCount, stripTokens(tokenBytes, queue.hardware)));
  for (int64_t first = 0; first < batch.tokenCount; first += size) {
    const ScratchScope scope(queue);
    visit(stripOf(step.host, batch, first, lesser(size, batch.tokenCount - first)));
  }
}

/// The rows of a tensor [tokens, heads, n], or [tokens, n].
struct HeadRows {
  float *data = nullptr;
  int64_t tokenStride = 0;
  int64_t headStride = 0;

  constexpr float *at(int64_t token, int64_t head = 0) const {
    return data + token * tokenStride + head * headStride;
  }
  constexpr HeadRows from(int64_t token, int64_t head = 0, int64_t column = 0) const {
    return {data != nullptr ? at(token, head) + column : nullptr, tokenStride, headStride};
  }
};

inline HeadRows rowsOf(const Tensor *tensor) {
  if (tensor == nullptr)
    return {};
  return {tensor->data, tensor->strides[0], tensor->strides[1]};
}

/// Of a tensor [heads, tokens, n].
inline HeadRows rowsOfHeadMajor(const Tensor *tensor) {
  return {tensor->data, tensor->strides[1], tensor->strides[0]};
}

constexpr HeadRows packedRows(float *data, int64_t heads, int64_t width) {
  return {data, heads * width, width};
}

inline HeadRows scratchRows(int64_t tokens, int64_t heads, int64_t width, Queue &queue) {
  return packedRows(queue.scratch<float>(tokens * heads * width), heads, width);
}

/// Rows that are normalised if there is a gain, and then rotated if there are angles.
struct HeadSource {
  HeadRows rows;
  Norm norm;
  HeadRows angles; // [tokens, cosines | sines]
  int pairs = 0;
  bool adjacent = false;
  bool trailing = false;

  constexpr HeadSource from(int64_t token, int64_t head = 0) const {
    return {rows.from(token, head), norm, angles.from(token), pairs, adjacent, trailing};
  }
};

inline HeadSource sourceOf(HeadRows rows, Norm norm, const Rotation &rotation) {
  const int64_t pairs = rotation.angles != nullptr ? rotation.angles->shape[1] / 2 : 0;
  return {rows,
          norm,
          rowsOf(rotation.angles),
          static_cast<int>(pairs),
          rotation.adjacent,
          rotation.trailing};
}

/// Queries, in the parts of a RowLayout.
struct QuerySource {
  HeadRows lead;
  HeadSource key;
  int heads = 0;

  constexpr QuerySource from(int64_t token) const {
    return {lead.from(token), key.from(token), heads};
  }
};

} // namespace attnrt::cuda::attention
