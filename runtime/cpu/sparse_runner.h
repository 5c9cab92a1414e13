#pragma once

#include "runtime/cpu/workers.h"
#include "runtime/support/memory.h"

#include <span>

namespace attnrt::cpu {

/// Runs SparseFfn launches. Threads first share out segments of neurons, to find those that fire.
/// For a few tokens each then adds those neurons' rows itself; for more, they share out columns.
class SparseRunner {
public:
  explicit SparseRunner(const Workers &workers) : workers_(workers) {}

  /// Makes room for the program's launches as they are bound.
  Status begin(std::span<const Kernel> program);

  void run(const kernel::SparseFfn &ffn);

private:
  /// Where everything lies in `memory_`, which has `bytes`.
  struct Layout {
    SparseJob job;
    SparseScratch scratch; // the first thread's
    int64_t scratchBytes;
    int64_t bytes;
  };

  Layout layOut(const kernel::SparseFfn &ffn) const;

  Workers workers_;
  Memory memory_;
};

} // namespace attnrt::cpu
