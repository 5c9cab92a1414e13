#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/cuda/queue.h"
#include "runtime/cuda/step_view.h"

// The kernels that use neither matrices nor the cache. Their operands are in device memory.
namespace attnrt::cuda::tensors {

void run(const kernel::RmsNorm &norm, Queue &queue);
void run(const kernel::LayerNorm &norm, Queue &queue);
void run(const kernel::Gemm &gemm, Queue &queue);
void run(const kernel::Copy &copy, Queue &queue);
void run(const kernel::Unary &unary, Queue &queue);
void run(const kernel::Binary &binary, Queue &queue);
void run(const kernel::Gate &gate, Queue &queue);
void run(const kernel::ScaleBy &scale, Queue &queue);
void run(const kernel::BiasAdd &add, Queue &queue);
void run(const kernel::Rope &rope, Queue &queue);
void run(const kernel::Softmax &softmax, Queue &queue);
void run(const kernel::MergeStreams &merge, Queue &queue);
void run(const kernel::UpdateStreams &update, Queue &queue);
void run(const kernel::SelectRows &select, const StepView &step, Queue &queue);
void run(const kernel::RopeTable &table, const StepView &step, Queue &queue);
void run(const kernel::ScaleByPosition &scale, const StepView &step, Queue &queue);
void run(const kernel::Mask &mask, const StepView &step, Queue &queue);

/// A WantedPick in device memory.
struct Pick {
  int32_t row = 0;
  int32_t limit = 0;
  int32_t firstBanned = 0;
  int32_t bannedCount = 0;
  RandomDraw draw;
};

struct Picks {
  const Pick *picks = nullptr;
  int64_t count = 0;
  const int32_t *banned = nullptr;
  int32_t *results = nullptr; // [count]; -1 for a row that is not all finite
};

void pickTokens(const Tensor &logits, const Picks &picks, Queue &queue);

/// Sets `*found` to 1 if any value is not finite.
void findNonFinite(const Tensor &tensor, int32_t *found, Queue &queue);

} // namespace attnrt::cuda::tensors
