// Takes tokens to their experts' Linears, and the results back.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/plan/limits.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

template <OperandFormat Kind>
ATTN_INLINE void copyBlocks(OperandRow from, OperandRow to, int64_t blocks) {
  for (int64_t block = 0; block < blocks; ++block)
    __builtin_memcpy(to.first + block * to.stride, from.first + block * from.stride,
                     blockBytes(Kind));
}

/// Each seat has its own multiple of the token's input, which is made where its result will be.
void scatterWeighted(const ExpertJob &job, int64_t token) {
  const float *input = rowAt(*job.experts->input, token);
  const int64_t width = rowLength(*job.experts->input);
  const int64_t active = rowLength(*job.experts->routes);
  for (int64_t i = 0; i < active; ++i) {
    const ExpertSeat seat = job.seats[token * active + i];
    if (seat.batch < 0)
      continue;
    const ExpertBatch &batch = job.batches[seat.batch];
    const float weight = rowAt(*job.experts->routes, token, 1)[i];
    float *weighted = batch.results + seat.row * job.resultStride;
    forEachVector(width, [&](int64_t column, int64_t count) {
      store(weighted + column, load(input + column, count) * weight, count);
    });
    encodeColumns({weighted, 0}, batch.input, {seat.row, seat.row + 1}, {0, width});
  }
}

} // namespace

void scatterTokens(const ExpertJob &job, Range tokens) {
  const Tensor &input = *job.experts->input;
  const int64_t active = rowLength(*job.experts->routes);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    if (job.experts->weighsInput) {
      scatterWeighted(job, token);
      continue;
    }
    const ExpertSeat *seats = job.seats + token * active;
    const ExpertSeat *end = seats + active;
    while (seats != end && seats->batch < 0)
      ++seats;
    if (seats == end)
      continue;
    const Operand &first = job.batches[seats[0].batch].input;
    encodeColumns({rowAt(input, token), 0}, first, {seats[0].row, seats[0].row + 1},
                  {0, rowLength(input)});
    withEnum<OperandFormat::Int8>(first.kind, [&](auto kind) {
      for (const ExpertSeat *seat = seats + 1; seat != end; ++seat)
        if (seat->batch >= 0)
          copyBlocks<kind>(rowAt(first, seats[0].row),
                           rowAt(job.batches[seat->batch].input, seat->row), first.blocks);
    });
  }
}

void mixExperts(const ExpertJob &job, Range tokens) {
  const kernel::Experts &experts = *job.experts;
  const int64_t active = rowLength(*experts.routes);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const float *results[limits::kActiveExperts];
    float weights[limits::kActiveExperts];
    int64_t own = 0;
    for (int64_t i = 0; i < active; ++i) {
      const ExpertSeat seat = job.seats[token * active + i];
      if (seat.batch < 0)
        continue;
      results[own] = job.batches[seat.batch].results + seat.row * job.resultStride;
      weights[own++] = experts.weighsInput ? 1 : rowAt(*experts.routes, token, 1)[i];
    }
    const float *residual = experts.residual != nullptr ? rowAt(*experts.residual, token) : nullptr;
    float *out = rowAt(*experts.out, token);
    forEachVector(rowLength(*experts.out), [&](int64_t column, int64_t count) {
      F sum = residual != nullptr ? load(residual + column, count) : F{};
      for (int64_t i = 0; i < own; ++i)
        sum = fma(load(results[i] + column, count), splat(weights[i]), sum);
      store(out + column, sum, count);
    });
  }
}

} // namespace attnrt::cpu::ATTN_TARGET
