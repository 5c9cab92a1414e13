#pragma once

#include "runtime/cuda/attention/launches.h"

// Lists the keys that MoBA, DSA and sketches keep.
namespace attnrt::cuda::attention {

/// What a layer's MoBA selects from, for queries of `heads` heads.
struct MobaLayer {
  CacheLayer layer;
  Moba moba;
  int heads = 0;

  /// The shape of one phase's lists, with no memory yet. If no sequence of up to `longest` tokens
  /// has a choice, their length is 0.
  BlockLists lists(Phase phase, int64_t longest) const;

  /// The scratch memory that select() and unite() take for a token of either phase.
  int64_t tokenBytes(int64_t longest) const;

  BlockLists select(const QuerySource &queries, const Batch &batch, const StepView &step,
                    Queue &queue) const;
};

/// The same for sketch attention.
struct SketchLayer {
  CacheLayer layer;
  Sketch sketch;
  int heads = 0;

  BlockLists lists(Phase phase, int64_t longest) const;
  int64_t tokenBytes(int64_t longest) const;
  BlockLists select(const QuerySource &queries, const Batch &batch, const StepView &step,
                    Queue &queue) const;
};

/// Gives each tile one list, unless all its rows have the same already.
UnitedLists unite(const BlockLists &choice, const Tiling &tiling, const Batch &batch, Queue &queue);

int64_t scratchBytes(const kernel::MobaSelect &select, const StepLimits &limits,
                     const Hardware &hardware);
int64_t scratchBytes(const kernel::SketchSelect &select, const StepLimits &limits,
                     const Hardware &hardware);
int64_t scratchBytes(const kernel::DsaSelect &select, const StepLimits &limits,
                     const Hardware &hardware);

} // namespace attnrt::cuda::attention
