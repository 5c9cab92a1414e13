#include "runtime/cpu/index_runner.h"

#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace attnrt::cpu {
namespace {

constexpr int64_t kJobTokens = 8;
constexpr int64_t kTaskPages = 8;

float *floats(const Memory &memory) { return reinterpret_cast<float *>(memory.data()); }

} // namespace

Status IndexRunner::begin(std::span<const Kernel> program, const Step &step) {
  step_ = step;
  int64_t longest = 0;
  for (const StepSequence &sequence : step.sequences)
    longest = greater(longest, sequence.firstPosition + sequence.tokenCount);
  scoreStride_ = roundUp(longest, kPageEntries);
  constexpr int64_t kFloat = sizeof(float);
  for (const Kernel &kernel : program)
    if (const auto *select = std::get_if<kernel::DsaSelect>(&kernel)) {
      const int64_t width = roundUp(select->layer.keyDim, kRowPadding);
      ATTN_TRY(queries_.reserve(kJobTokens * select->queries->shape[1] * width * kFloat));
      ATTN_TRY(widened_.reserve(workers_.pool.threads() * width * kPageEntries * kFloat));
      // Doubling keeps a growing sequence from allocating at every page.
      ATTN_TRY(scores_.reserve(kJobTokens * std::bit_ceil<uint64_t>(scoreStride_) * kFloat));
      ATTN_TRY(listed_.reserve(
          kJobTokens * (std::bit_ceil<uint64_t>(scoreStride_) + kListOvershoot) * sizeof(int32_t)));
    }
  return {};
}

void IndexRunner::run(const kernel::DsaSelect &select) {
  const int64_t topK = rowLength(*select.out);
  for (const StepSequence &sequence : step_.sequences) {
    const int64_t keepingAll = std::clamp<int64_t>(
        select.layer.positionOf(topK) - sequence.firstPosition, 0, sequence.tokenCount);
    for (int64_t i = 0; i < keepingAll; ++i) {
      float *out = rowAt(*select.out, sequence.firstToken + i);
      const int64_t keys = select.layer.entriesUpTo(sequence.firstPosition + i);
      std::iota(out, out + keys, 0);
      std::fill(out + keys, out + topK, -1);
    }
    for (int64_t i = keepingAll; i < sequence.tokenCount; i += kJobTokens)
      runJob({.select = &select,
              .sequence = &sequence,
              .tokens = {i, lesser(i + kJobTokens, sequence.tokenCount)},
              .queries = {floats(queries_), roundUp(select.layer.keyDim, kRowPadding)},
              .scores = {floats(scores_), scoreStride_}});
  }
}

void IndexRunner::runJob(const IndexJob &job) {
  const int64_t tokens = job.tokens.end - job.tokens.begin;
  const int64_t firstPosition = job.sequence->firstPosition + job.tokens.begin;
  const CacheLayer &layer = job.select->layer;
  const int64_t pages = ceilDiv(layer.entriesUpTo(firstPosition + tokens - 1), kPageEntries);
  workers_.pool.run(tokens,
                    [&](int64_t token, int) { workers_.kernels.prepareIndexQueries(job, token); });
  workers_.pool.run(ceilDiv(pages, kTaskPages), [&](int64_t task, int thread) {
    workers_.kernels.scoreIndexKeys(job, Workers::part(task, kTaskPages, pages),
                                    floats(widened_) + thread * job.queries.stride * kPageEntries);
  });
  workers_.pool.run(tokens, [&](int64_t token, int) {
    workers_.kernels.listIndexedKeys(job, token,
                                     reinterpret_cast<int32_t *>(listed_.data()) +
                                         token * (scoreStride_ + kListOvershoot));
  });
}

} // namespace attnrt::cpu
