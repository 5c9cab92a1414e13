#include "runtime/cpu/expert_runner.h"

#include "runtime/backend/weight_parts.h"
#include "runtime/cpu/linear_runner.h"
#include "runtime/support/errors.h"

namespace attnrt::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

int64_t countSeats(const kernel::Experts &experts) {
  return experts.routes->shape[0] * rowLength(*experts.routes);
}

/// A row holds a seat's hidden values, and then its result. The extra cache line keeps the rows of
/// a tile out of each other's cache sets.
int64_t resultStride(const kernel::Experts &experts) {
  constexpr int64_t kLineFloats = 16;
  const Matrix &down = experts.down.first;
  return roundUp(greater(down.rows, down.columns), kLineFloats) + kLineFloats;
}

/// One expert may take every seat.
int64_t widenedFloats(const Matrix &matrix, int64_t seats, const VectorKernels &kernels) {
  return widenedFloatsFor(matrix, operandFor(matrix, seats, kernels.operands), seats);
}

} // namespace

Status ExpertRunner::begin(std::span<const Kernel> program) {
  for (const Kernel &kernel : program) {
    const auto *experts = std::get_if<kernel::Experts>(&kernel);
    if (experts == nullptr)
      continue;
    const Matrix &gateUp = experts->gateUp.first;
    const Matrix &down = experts->down.first;
    const int64_t seats = countSeats(*experts);
    if (seats > INT32_MAX)
      return fail("a step routes more than {} tokens to experts; use a smaller --chunk", INT32_MAX);
    ATTN_TRY(inputs_.reserve(bytesOf(operandFor(gateUp, seats, workers_.kernels.operands))));
    ATTN_TRY(hidden_.reserve(bytesOf(operandFor(down, seats, workers_.kernels.operands))));
    ATTN_TRY(results_.reserve(seats * resultStride(*experts) * kFloatBytes));
    ATTN_TRY(widened_.reserve(workers_.pool.threads() * kFloatBytes *
                              greater(widenedFloats(gateUp, seats, workers_.kernels),
                                      widenedFloats(down, seats, workers_.kernels))));
    batchOf_.reserve(experts->down.count);
    batches_.reserve(experts->down.count);
    seats_.reserve(seats);
  }
  return {};
}

void ExpertRunner::seatTokens(const kernel::Experts &experts) {
  const Tensor &routes = *experts.routes;
  const int64_t count = experts.down.count;

  // A counting sort. Until the batches are numbered, both tables go by expert, and one counts.
  batchOf_.assign(count, 0);
  seats_.clear();
  for (int64_t token = 0; token < routes.shape[0]; ++token)
    for (const float index : std::span(rowAt(routes, token, 0), rowLength(routes))) {
      const auto expert = static_cast<int32_t>(ownExpert(experts, index));
      seats_.push_back({.batch = expert, .row = expert < 0 ? 0 : batchOf_[expert]++});
    }

  batches_.clear();
  int64_t firstSeat = 0;
  for (int64_t expert = 0; expert < count; ++expert) {
    const int64_t rows = batchOf_[expert];
    if (rows == 0)
      continue;
    const auto operandIn = [&](const Memory &memory, const MatrixStack &stack) {
      Operand operand = operandFor(stack.first, rows, workers_.kernels.operands);
      operand.data = memory.data() + firstSeat * operand.blocks * blockBytes(operand.kind);
      return operand;
    };
    batchOf_[expert] = static_cast<int32_t>(batches_.size());
    batches_.push_back({.expert = expert,
                        .input = operandIn(inputs_, experts.gateUp),
                        .hidden = operandIn(hidden_, experts.down),
                        .results = reinterpret_cast<float *>(results_.data()) +
                                   firstSeat * resultStride(experts)});
    firstSeat += rows;
  }
  for (ExpertSeat &seat : seats_)
    seat.batch = seat.batch < 0 ? -1 : batchOf_[seat.batch];
}

void ExpertRunner::multiply(const ExpertJob &job, Stage stage) {
  const bool gated = stage == Stage::GateUp;
  const MatrixStack &stack = gated ? job.experts->gateUp : job.experts->down;
  const float *biases = gated ? job.experts->gateUpBias : job.experts->downBias;
  const Matrix &down = job.experts->down.first;
  const int64_t pairs = ceilDiv(stack.first.rows, kPairRows);
  const int64_t stripPairs = stripPairsFor(stack.first, gated ? kGatedPairs : 1);
  const int64_t strips = ceilDiv(pairs, stripPairs);
  const int64_t widened = widenedFloats(stack.first, countSeats(*job.experts), workers_.kernels);

  // Tasks are in the order of their weights, so each thread reads long runs of memory.
  workers_.pool.run(std::ssize(batches_) * strips, [&](int64_t task, int thread) {
    const ExpertBatch &batch = batches_[task / strips];
    const Operand &input = gated ? batch.input : batch.hidden;
    const Tensor out = {.data = batch.results,
                        .rank = 2,
                        .shape = {input.rows, gated ? down.columns : down.rows},
                        .strides = {job.resultStride, 1}};
    const kernel::Linear linear = {
        .matrix = stack[batch.expert],
        .out = &out,
        .bias = biases != nullptr ? biases + batch.expert * stack.first.rows : nullptr,
        .swiglu = gated,
        .gating = job.experts->gating};
    const int64_t groups = ceilDiv(input.rows, input.groupRows);
    workers_.kernels.linear(
        {.linear = &linear,
         .input = &input,
         .sink = gated ? &batch.hidden : nullptr,
         .pairs = Workers::part(task % strips, stripPairs, pairs),
         .groups = {0, groups},
         .widened = widened > 0 && groups > kLeastTaskGroups
                        ? reinterpret_cast<float *>(widened_.data()) + thread * widened
                        : nullptr});
    workers_.justRead(linear.matrix, Workers::part(task % strips, stripPairs, pairs));
  });
}

void ExpertRunner::run(const kernel::Experts &experts) {
  seatTokens(experts);
  const ExpertJob job = {.experts = &experts,
                         .batches = batches_.data(),
                         .seats = seats_.data(),
                         .resultStride = resultStride(experts)};
  const int64_t tokens = experts.out->shape[0];
  const int64_t width = rowLength(*experts.out);
  workers_.forRows(tokens, width, [&](Range rows) { workers_.kernels.scatterTokens(job, rows); });
  multiply(job, Stage::GateUp);
  multiply(job, Stage::Down);
  workers_.forRows(tokens, width, [&](Range rows) { workers_.kernels.mixExperts(job, rows); });
}

} // namespace attnrt::cpu
