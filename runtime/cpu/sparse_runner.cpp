#include "runtime/cpu/sparse_runner.h"

#include "runtime/cpu/linear_runner.h"
#include "runtime/support/errors.h"

namespace attnrt::cpu {
namespace {

/// Up to so many tokens wait for memory, which delivers whole rows fastest.
constexpr int64_t kMostRowWiseTokens = 8;
/// For those few, a task of the last stage takes this many columns.
constexpr int64_t kFewTokensColumns = 8 * kSparseColumns;

/// The address may be past any buffer while the size is worked out, hence an integer.
template <class T>
T *offsetBy(const void *base, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T *>(reinterpret_cast<uintptr_t>(base) + bytes);
}

int64_t gatheredBytes(const Matrix &matrix) {
  return matrix.byRows ? format::matrixBytes(matrix.type, kSegmentNeurons, matrix.columns) : 0;
}

} // namespace

SparseRunner::Layout SparseRunner::layOut(const kernel::SparseFfn &ffn) const {
  Layout layout = {};
  const auto take = [&]<class T>(T *&pointer, int64_t count) {
    pointer = offsetBy<T>(memory_.data(), layout.bytes);
    layout.bytes += roundUp(count * int64_t{sizeof(T)}, 128);
  };
  const int64_t tokens = ffn.out->shape[0];
  const int64_t segments = ceilDiv(ffn.gate.rows, kSegmentNeurons);
  SparseJob &job = layout.job;
  job = {.ffn = &ffn,
         .gateInput = operandFor(ffn.gate, tokens, workers_.kernels.operands),
         .upInput = operandFor(ffn.up, tokens, workers_.kernels.operands),
         .sumStride = roundUp(ffn.down.columns, kSparseColumns)};
  take(job.gateInput.data, bytesOf(job.gateInput));
  if (ffn.up.type == ffn.gate.type)
    job.upInput.data = job.gateInput.data;
  else
    take(job.upInput.data, bytesOf(job.upInput));
  take(job.masks, segments * kSegmentGroups * tokens);
  take(job.values, segments * kSegmentNeurons * tokens);
  if (tokens <= kMostRowWiseTokens)
    take(job.segmentSums, segments * tokens * job.sumStride);

  const int64_t shared = layout.bytes;
  take(layout.scratch.panels, greater(gatheredBytes(ffn.gate), gatheredBytes(ffn.up)));
  take(layout.scratch.first, tokens * kSegmentNeurons);
  take(layout.scratch.second, tokens * kSegmentNeurons);
  layout.scratchBytes = layout.bytes - shared;
  layout.bytes += (workers_.pool.threads() - 1) * layout.scratchBytes;
  return layout;
}

Status SparseRunner::begin(std::span<const Kernel> program) {
  for (const Kernel &kernel : program)
    if (const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel))
      ATTN_TRY(memory_.reserve(layOut(*ffn).bytes));
  return {};
}

void SparseRunner::run(const kernel::SparseFfn &ffn) {
  const Layout layout = layOut(ffn);
  const SparseJob &job = layout.job;
  const auto scratchOf = [&](int thread) {
    const int64_t offset = thread * layout.scratchBytes;
    return SparseScratch{layout.scratch.panels + offset,
                         offsetBy<float>(layout.scratch.first, offset),
                         offsetBy<float>(layout.scratch.second, offset)};
  };
  workers_.forRows(ffn.out->shape[0], ffn.gate.columns, [&](Range rows) {
    workers_.kernels.encodeRows({.input = ffn.input, .matrix = ffn.gate}, job.gateInput, rows);
    if (ffn.up.rows > 0 && job.upInput.data != job.gateInput.data)
      workers_.kernels.encodeRows({.input = ffn.input, .matrix = ffn.up}, job.upInput, rows);
  });
  workers_.pool.run(ceilDiv(ffn.gate.rows, kSegmentNeurons), [&](int64_t segment, int thread) {
    workers_.kernels.fireNeurons(job, segment, scratchOf(thread));
  });
  const int64_t step = job.segmentSums != nullptr ? kFewTokensColumns : kSparseColumns;
  workers_.pool.run(ceilDiv(job.sumStride, step), [&](int64_t task, int thread) {
    workers_.kernels.sumNeurons(job, Workers::part(task, step, job.sumStride), scratchOf(thread));
  });
}

} // namespace attnrt::cpu
