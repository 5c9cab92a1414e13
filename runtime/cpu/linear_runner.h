#pragma once

#include "runtime/cpu/workers.h"
#include "runtime/support/memory.h"

#include <array>
#include <span>

namespace attnrt::cpu {

/// A task has at least this many groups of tokens, so that a small batch reads each weight once.
/// With more, converting 16-bit weights first pays.
inline constexpr int64_t kLeastTaskGroups = 8;
/// The pairs whose outputs make one block of a sink, with SwiGLU.
inline constexpr int64_t kGatedPairs = format::kBlockColumns / format::kPanelRows;

inline int64_t bytesOf(const Operand &operand) {
  return operand.rows * operand.blocks * blockBytes(operand.kind);
}

/// The fewest pairs of the matrix that are worth a task, in multiples of `unit`.
int64_t stripPairsFor(const Matrix &matrix, int64_t unit);

/// The size of LinearTask::widened for so many rows; 0 if the weights are multiplied as they are.
int64_t widenedFloatsFor(const Matrix &matrix, const Operand &input, int64_t rows);

/// Cuts Linear launches into tasks, and owns their operands.
class LinearRunner {
public:
  explicit LinearRunner(const Workers &workers) : workers_(workers) {}

  /// Makes room for the program's launches as they are bound.
  Status begin(std::span<const Kernel> program);

  /// The operand that the launch about to run must fill for `consumer`, which then skips converting
  /// its input. Valid until the next call.
  const Operand *sinkFor(const kernel::Linear &consumer);

  /// `consumer` is the next launch if that takes this one's output as it is, or null.
  void run(const kernel::Linear &linear, const kernel::Linear *consumer);

  /// Heads that are so wide run one after another, each as a Linear.
  static bool takes(const kernel::HeadLinear &heads) {
    return heads.matrices.first.columns > kMaxHeadDim;
  }
  void run(const kernel::HeadLinear &heads);

private:
  /// A task keeps a strip of weights in its cache while groups of tokens pass. With too few strips
  /// to go round, the groups are split as well. Tasks are [shares][strips][splits of a share].
  struct Cut {
    int64_t pairs;
    int64_t stripPairs;
    int64_t groups;
    int64_t shares;
    int64_t splits;
    int64_t taskGroups;
    int64_t widenedFloats; // for each thread
  };

  Operand operandOf(const kernel::Linear &linear) const;
  Cut cut(const kernel::Linear &linear, const Operand &input, bool hasSink) const;

  Workers workers_;
  /// A launch reads one while it fills the other.
  std::array<Memory, 2> operands_;
  int newest_ = 0;
  Memory widened_;
  Operand sink_ = {};
  const kernel::Linear *sinkOwner_ = nullptr;
};

} // namespace attnrt::cpu
