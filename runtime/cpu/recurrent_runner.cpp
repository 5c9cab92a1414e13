#include "runtime/cpu/recurrent_runner.h"

#include "runtime/backend/delta_page.h"
#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

namespace attnrt::cpu {
namespace {

/// A task of a convolution. Its filter and the rows that it spans stay in the L1 cache.
constexpr int64_t kStretchTokens = 64;
constexpr int64_t kStretchChannels = 1024;

/// With fewer key heads for a thread, each value head is a task and prepares the keys for itself.
constexpr int64_t kLeastTasksPerThread = 4;

} // namespace

Status RecurrentRunner::begin(std::span<const Kernel> program, const Step &step) {
  step_ = step;
  stretches_.clear();
  stretches_.reserve(step.tokens.size());
  for (const StepSequence &sequence : step.sequences)
    for (int64_t i = 0; i * kStretchTokens < sequence.tokenCount; ++i)
      stretches_.push_back({&sequence, Workers::part(i, kStretchTokens, sequence.tokenCount)});

  scratchFloats_ = 0;
  for (const Kernel &kernel : program)
    if (const auto *rule = std::get_if<kernel::DeltaRule>(&kernel)) {
      const DeltaPage page = pageOf(*rule);
      scratchFloats_ =
          greater(scratchFloats_, deltaScratchFloats(page.group(), page.keyDim, page.valueDim));
    }
  return scratch_.reserve(workers_.pool.threads() * scratchFloats_ * int64_t{sizeof(float)});
}

void RecurrentRunner::run(const kernel::CausalConv &conv) {
  const int64_t channels = rowLength(*conv.out);
  const int64_t stretches = std::ssize(stretches_);
  workers_.pool.run(ceilDiv(channels, kStretchChannels) * stretches, [&](int64_t task, int) {
    const Stretch &stretch = stretches_[task % stretches];
    workers_.kernels.convolve(conv, *stretch.sequence, stretch.tokens,
                              Workers::part(task / stretches, kStretchChannels, channels));
  });
}

void RecurrentRunner::run(const kernel::DeltaRule &rule, const Operand *sink) {
  const DeltaPage page = pageOf(rule);
  const int64_t sequences = std::ssize(step_.sequences);
  const int64_t taskHeads =
      page.keyHeads >= kLeastTasksPerThread * workers_.pool.threads() ? page.group() : 1;
  auto *scratch = reinterpret_cast<float *>(scratch_.data());
  // By head first, so that every thread's share has as much of a long sequence.
  workers_.pool.run(page.heads / taskHeads * sequences, [&](int64_t task, int thread) {
    workers_.kernels.deltaRule({.rule = &rule,
                                .sequence = &step_.sequences[task % sequences],
                                .heads = Workers::part(task / sequences, taskHeads, page.heads),
                                .sink = sink,
                                .scratch = scratch + thread * scratchFloats_});
  });
}

} // namespace attnrt::cpu
