#pragma once

#include "runtime/cpu/workers.h"
#include "runtime/support/memory.h"

#include <span>
#include <vector>

namespace attnrt::cpu {

/// Cuts the launches that have a recurrent state into tasks.
class RecurrentRunner {
public:
  explicit RecurrentRunner(const Workers &workers) : workers_(workers) {}

  /// Makes room for the program's launches as they are bound.
  Status begin(std::span<const Kernel> program, const Step &step);

  void run(const kernel::CausalConv &conv);
  /// `sink` is as in DeltaTask, or null.
  void run(const kernel::DeltaRule &rule, const Operand *sink);

private:
  struct Stretch {
    const StepSequence *sequence;
    Range tokens;
  };

  Workers workers_;
  Step step_;
  std::vector<Stretch> stretches_;
  Memory scratch_;
  int64_t scratchFloats_ = 0; // for each thread
};

} // namespace attnrt::cpu
