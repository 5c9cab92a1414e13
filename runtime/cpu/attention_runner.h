#pragma once

#include "runtime/cpu/attention_workspace.h"
#include "runtime/cpu/workers.h"
#include "runtime/support/memory.h"

#include <span>
#include <vector>

namespace attnrt::cpu {

/// Cuts the launches that use the cache into tasks, and owns their working memory.
///
/// A group of a long chunk is one task. For a short chunk each segment of a group's keys is a task,
/// and the results are merged afterwards.
class AttentionRunner {
public:
  explicit AttentionRunner(const Workers &workers) : workers_(workers) {}

  /// Makes room for the program's launches in this step, which must outlive them.
  Status begin(std::span<const Kernel> program, const Step &step);

  void run(const kernel::CacheAppend &append);
  void run(const kernel::CacheRead &read);
  void run(const kernel::MobaSelect &select);
  void run(const kernel::SketchSelect &select);
  /// `sink` needs `fillsWholeBlocks`.
  void run(const kernel::Attention &attention, const Operand *sink);
  void run(const kernel::LatentAttention &latent);
  void run(const kernel::TiedAttention &tied);
  void run(const kernel::Pool &pool);

  /// Whether each group's output is whole blocks of an operand.
  static bool fillsWholeBlocks(const kernel::Attention &attention);

private:
  /// The tokens of a sequence that one task appends.
  struct Stretch {
    const StepSequence *sequence;
    Range tokens;
  };
  struct SplitGroup {
    QueryGroup group;
    float *states; // [segments][rows][stateStride]
    int64_t segments;
  };
  struct Segment {
    const SplitGroup *split;
    int64_t index;
  };

  AttentionWorkspace workspaceFor(const AttentionJob &job) const;
  void listGroups(const AttentionWorkspace &workspace, bool splitsShort);
  void prepare(const AttentionJob &job, const QueryGroup &group,
               const AttentionScratch &scratch) const;
  /// Writes the keys that each query would see, as `mask[heads][T][S]`.
  void markKeys(const AttentionJob &job, const Tensor &mask);
  void attend(const AttentionJob &job);
  void shareScans(const AttentionJob &job);
  void runSplitGroups(const AttentionWorkspace &workspace);

  Workers workers_;
  Step step_;
  StepSizes sizes_;

  Memory memory_;
  Memory absorbed_; // see AttentionJob
  std::vector<Stretch> stretches_;
  std::vector<QueryGroup> groups_;
  std::vector<SplitGroup> splits_;
  std::vector<Segment> segments_;
};

} // namespace attnrt::cpu
