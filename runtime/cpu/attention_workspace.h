#pragma once

#include "runtime/cpu/tasks.h"

namespace attnrt::cpu {

/// Decoding, or verifying a guess, has too few groups of queries to occupy the threads.
inline constexpr int64_t kShortChunk = 16;

/// What attention's working memory depends on.
struct StepSizes {
  int64_t longestChunk = 0;
  int64_t longestSequence = 0;
  // Of the sequences with at most kShortChunk tokens in the step, for one head:
  int64_t shortTokens = 0;
  int64_t shortSegments = 0; // at most, over all those tokens
};

StepSizes sizesOf(const Step &step);

/// How one job's queries are grouped, and the layout of its working memory: a ThreadArea for each
/// thread, a SketchArea for each split group that may need one, then the SplitArea.
class AttentionWorkspace {
public:
  struct ThreadArea {
    AttentionScratch scratch;
    float *queries;
    KeyRange *ranges;
    float *totals;
    SketchArea sketch;

    QueryGroup adopt(QueryGroup group) const {
      group.queries = queries;
      group.ranges = ranges;
      group.sketch = sketch;
      return group;
    }
  };
  struct SplitArea {
    float *queries;   // [rows of all groups][queryStride]
    KeyRange *ranges; // [rows of all groups][rangeStride]
    float *states;    // [segments of all groups][rows][stateStride]
  };

  /// Works out the job's fields from `page` on. `memory` needs bytes() before any area is used.
  AttentionWorkspace(const AttentionJob &job, const StepSizes &sizes, int64_t threads,
                     std::byte *memory);

  const AttentionJob &job() const { return job_; }
  int64_t groupTokens() const { return groupTokens_; }
  int64_t bytes() const;
  ThreadArea threadArea(int thread) const;
  SplitArea splitArea() const;
  /// Whether the short chunks have so few tokens that threads share each one's scan of sketches.
  bool splitsSketches() const;
  /// For one of those groups.
  SketchArea splitSketchArea(int64_t index) const;
  /// At most, over the short chunks' tokens, for one head.
  int64_t shortSegments() const;

private:
  class Carver;

  int64_t chooseHeadGroups() const;
  int64_t chooseGroupTokens() const;
  ThreadArea threadArea(Carver &carver) const;
  SplitArea splitArea(Carver &carver) const;
  SketchArea sketchArea(Carver &carver) const;

  AttentionJob job_;
  StepSizes sizes_;
  int64_t threads_;
  std::byte *memory_;
  int64_t groupTokens_ = 0;
  int64_t threadBytes_ = 0;
  int64_t sketchBytes_ = 0;
  int64_t splitStart_ = 0;
};

} // namespace attnrt::cpu
