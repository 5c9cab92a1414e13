#include "runtime/cpu/linear_runner.h"

#include "runtime/support/errors.h"

#include <algorithm>

namespace attnrt::cpu {
namespace {

/// Enough that the threads finish close together.
constexpr int64_t kTasksPerThread = 16;
/// Enough to repay the start of a task.
constexpr int64_t kLeastStripBytes = 16 << 10;

/// Enough to hide the reading of each weight.
constexpr int64_t kLeastShareRows = 48;
/// A byte that moves between cores stalls them for as long as this many prefetched ones.
constexpr int64_t kCostOfSharedByte = 4;

/// Whether each thread should take its own tokens through all the weights, rather than all tokens
/// through its own weights. Then activations stay in one core's caches from launch to launch, but
/// every thread reads every weight.
bool sharesTokensOut(const kernel::Linear &linear, const Operand &input, int64_t threads) {
  const Matrix &matrix = linear.matrix;
  const int64_t weightBytes = format::matrixBytes(matrix.type, matrix.rows, matrix.columns);
  const int64_t activationBytes =
      bytesOf(input) + input.rows * linear.out->shape[1] * int64_t{sizeof(float)};
  return input.rows >= threads * kLeastShareRows &&
         (threads - 1) * weightBytes <= kCostOfSharedByte * activationBytes;
}

/// Calls `use` with the Linear of one head.
void withHead(const kernel::HeadLinear &heads, int64_t head, const auto &use) {
  const auto rowsOf = [&](const Tensor &all) {
    return Tensor{
        all.data + head * all.strides[1], 2, {all.shape[0], all.shape[2]}, {all.strides[0], 1}};
  };
  const Tensor input = rowsOf(*heads.input);
  const Tensor out = rowsOf(*heads.out);
  use(kernel::Linear{.input = &input, .matrix = heads.matrices[head], .out = &out});
}

} // namespace

int64_t stripPairsFor(const Matrix &matrix, int64_t unit) {
  const int64_t pairBytes = format::matrixBytes(matrix.type, kPairRows, matrix.columns);
  return roundUp(ceilDiv(kLeastStripBytes, pairBytes), unit);
}

int64_t widenedFloatsFor(const Matrix &matrix, const Operand &input, int64_t rows) {
  const bool converts = matrix.type == WeightType::F16 ||
                        (matrix.type == WeightType::BF16 && input.kind == OperandFormat::F32);
  return converts ? (kWidenedColumns + rows) * kPairRows : 0;
}

Operand LinearRunner::operandOf(const kernel::Linear &linear) const {
  Operand operand = operandFor(linear.matrix, linear.input->shape[0], workers_.kernels.operands);
  operand.data = operands_[newest_].data();
  return operand;
}

LinearRunner::Cut LinearRunner::cut(const kernel::Linear &linear, const Operand &input,
                                    bool hasSink) const {
  const Matrix &matrix = linear.matrix;
  const int64_t pairsInBlock = linear.swiglu ? kGatedPairs : format::kBlockColumns / kPairRows;
  Cut cut = {.pairs = ceilDiv(matrix.rows, kPairRows),
             .stripPairs = stripPairsFor(matrix, hasSink ? pairsInBlock : 1),
             .groups = ceilDiv(input.rows, input.groupRows)};
  const int64_t threads = workers_.pool.threads();
  cut.shares = sharesTokensOut(linear, input, threads) ? threads : 1;
  const int64_t shareGroups = ceilDiv(cut.groups, cut.shares);
  const int64_t strips = ceilDiv(cut.pairs, cut.stripPairs);
  cut.taskGroups =
      greater(kLeastTaskGroups,
              ceilDiv(shareGroups, ceilDiv(kTasksPerThread * threads, cut.shares * strips)));
  cut.splits = ceilDiv(shareGroups, cut.taskGroups);
  if (cut.taskGroups > kLeastTaskGroups)
    cut.widenedFloats = widenedFloatsFor(matrix, input, cut.taskGroups * input.groupRows);
  return cut;
}

Status LinearRunner::begin(std::span<const Kernel> program) {
  sinkOwner_ = nullptr;
  int64_t bytes = 0;
  int64_t widenedFloats = 0;
  const auto include = [&](const kernel::Linear &linear) {
    const Operand operand = operandOf(linear);
    bytes = greater(bytes, bytesOf(operand));
    if (operand.rows > operand.groupRows)
      widenedFloats = std::max({widenedFloats, cut(linear, operand, false).widenedFloats,
                                cut(linear, operand, true).widenedFloats});
  };
  for (const Kernel &kernel : program) {
    if (const auto *linear = std::get_if<kernel::Linear>(&kernel))
      include(*linear);
    if (const auto *heads = std::get_if<kernel::HeadLinear>(&kernel); heads && takes(*heads))
      withHead(*heads, 0, include);
  }
  for (Memory &operand : operands_)
    ATTN_TRY(operand.reserve(bytes));
  return widened_.reserve(workers_.pool.threads() * widenedFloats * int64_t{sizeof(float)});
}

const Operand *LinearRunner::sinkFor(const kernel::Linear &consumer) {
  newest_ ^= 1;
  sink_ = operandOf(consumer);
  sinkOwner_ = &consumer;
  return &sink_;
}

void LinearRunner::run(const kernel::Linear &linear, const kernel::Linear *consumer) {
  const Operand input = operandOf(linear);
  if (sinkOwner_ != &linear)
    workers_.forRows(input.rows, linear.matrix.columns,
                     [&](Range rows) { workers_.kernels.encodeRows(linear, input, rows); });
  const Operand *sink = consumer != nullptr ? sinkFor(*consumer) : nullptr;

  const Cut cut = this->cut(linear, input, sink != nullptr);
  const int64_t strips = ceilDiv(cut.pairs, cut.stripPairs);
  auto *widened = reinterpret_cast<float *>(widened_.data());
  workers_.pool.run(cut.shares * strips * cut.splits, [&](int64_t task, int thread) {
    const int64_t share = task / (strips * cut.splits);
    const int64_t first = share * cut.groups / cut.shares + task % cut.splits * cut.taskGroups;
    const Range groups = {first,
                          lesser(first + cut.taskGroups, (share + 1) * cut.groups / cut.shares)};
    if (groups.begin >= groups.end)
      return;
    const Range pairs = Workers::part(task / cut.splits % strips, cut.stripPairs, cut.pairs);
    workers_.kernels.linear(
        {.linear = &linear,
         .input = &input,
         .sink = sink,
         .pairs = pairs,
         .groups = groups,
         .widened = cut.widenedFloats > 0 ? widened + thread * cut.widenedFloats : nullptr});
    if (groups.begin == 0)
      workers_.justRead(linear.matrix, pairs);
  });
}

void LinearRunner::run(const kernel::HeadLinear &heads) {
  for (int64_t head = 0; head < heads.matrices.count; ++head)
    withHead(heads, head, [&](const kernel::Linear &linear) { run(linear, nullptr); });
}

} // namespace attnrt::cpu
