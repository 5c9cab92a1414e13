#include "runtime/cpu/index_runner.h"

#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace attnrt::cpu {
namespace {

constexpr int64_t kJobTokens = 8;
constexpr int64_t kTaskPages = 8;

/// Orders as the score does.
uint32_t rankOf(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

/// Lists the positions of the `count` best scores, ascending. A radix select finds the least rank
/// among them, 11 bits at a time, and how many of the scores with that rank are wanted.
void listBest(std::span<const float> scores, int64_t count, float *out) {
  uint32_t least = 0;
  int64_t ties = count;
  uint32_t known = 0;
  for (const int shift : {21, 10, 0}) {
    std::array<int32_t, 2048> histogram = {};
    const uint32_t digits = ~known >> shift;
    for (const float score : scores)
      if (const uint32_t rank = rankOf(score); (rank & known) == least)
        ++histogram[(rank >> shift) & digits];
    uint32_t digit = digits;
    for (; histogram[digit] < ties; --digit)
      ties -= histogram[digit];
    least |= digit << shift;
    known |= digits << shift;
  }
  float *next = out;
  bool finite = true;
  for (size_t position = 0; position < scores.size(); ++position) {
    const uint32_t rank = rankOf(scores[position]);
    if (rank > least || (rank == least && ties-- > 0))
      *next++ = static_cast<float>(position);
    finite &= std::isfinite(scores[position]);
  }
  if (!finite)
    out[0] = NAN;
}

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
  const Tensor &out = *job.select->out;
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
    listBest(std::span(job.scores.data + token * job.scores.stride,
                       layer.entriesUpTo(firstPosition + token)),
             rowLength(out), rowAt(out, job.sequence->firstToken + job.tokens.begin + token));
  });
}

} // namespace attnrt::cpu
