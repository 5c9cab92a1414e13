#pragma once

#include "runtime/cpu/workers.h"
#include "runtime/support/memory.h"

#include <span>

namespace attnrt::cpu {

/// Runs DsaSelect a few tokens at a time, so that their scores stay in the cache until the best are
/// picked. Threads share out the keys, which gives even one token enough tasks.
class IndexRunner {
public:
  explicit IndexRunner(const Workers &workers) : workers_(workers) {}

  /// Makes room for the program's launches in this step, which must outlive them.
  Status begin(std::span<const Kernel> program, const Step &step);

  void run(const kernel::DsaSelect &select);

private:
  void runJob(const IndexJob &job);

  Workers workers_;
  Step step_;
  int64_t scoreStride_ = 0;
  Memory queries_;
  Memory scores_;
  Memory listed_;
  Memory widened_; // [threads][key_dim][kPageEntries]
};

} // namespace attnrt::cpu
