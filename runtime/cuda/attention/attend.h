#pragma once

#include "runtime/cuda/attention/launches.h"

namespace attnrt::cuda::attention {

/// A pass of the attention loop: all of Attention, and the middle of LatentAttention.
struct AttentionPass {
  /// For its scale and its choice of keys.
  const kernel::Attention &attention;
  const Tensor *positions = nullptr;
  LayerView layer;
  UnpagedKeys unpaged;
  int heads = 0;

  /// The scratch memory that run() takes for each token,
  int64_t tokenBytes(int64_t longest) const;
  /// and what it may take besides.
  int64_t splitBytes(const StepLimits &limits, const Hardware &hardware) const;

  /// Rows are numbered from the strip's first token.
  struct Rows {
    HeadRows queryLeads;
    HeadSource queryKeys;
    HeadRows out;
  };
  void run(const Rows &rows, const Batch &strip, const StepView &step, Queue &queue) const;
  /// Enqueues all that comes before the loop, and plans that.
  FlashTask prepare(const Rows &rows, const Batch &strip, const StepView &step, Queue &queue) const;
};

/// Runs loops of the same queries over different keys as one softmax.
void runAndMerge(std::span<FlashTask> tasks, Queue &queue);

int64_t scratchBytes(const kernel::Attention &attention, const StepLimits &limits,
                     const Hardware &hardware);
int64_t scratchBytes(const kernel::LatentAttention &latent, const StepLimits &limits,
                     const Hardware &hardware);
int64_t scratchBytes(const kernel::TiedAttention &tied, const StepLimits &limits,
                     const Hardware &hardware);

} // namespace attnrt::cuda::attention
