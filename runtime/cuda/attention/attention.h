#pragma once

#include "runtime/backend/backend.h"
#include "runtime/cuda/queue.h"
#include "runtime/cuda/step_view.h"

// The kernels that use the cache. Their tensors, weights and pages are in device memory.
namespace attnrt::cuda::attention {

PageSizes pageSizes(const CacheLayer &layer);

/// The most scratch memory that the kernel takes in any step within the limits, or 0 if it is none
/// of those below. Its tensors have their largest shapes, and nothing has its data yet.
int64_t scratchBytes(const Kernel &kernel, const StepLimits &limits, const Hardware &hardware);

/// Steps in which every sequence decodes one token share a graph if they have as many sequences
/// and the same value here. So it stands for all else that run() reads of `StepView::host`.
int64_t decodeGeometry(const Step &step);

void run(const kernel::CacheAppend &append, const StepView &step, Queue &queue);
void run(const kernel::CacheRead &read, const StepView &step, Queue &queue);
void run(const kernel::MobaSelect &select, const StepView &step, Queue &queue);
void run(const kernel::SketchSelect &select, const StepView &step, Queue &queue);
void run(const kernel::DsaSelect &select, const StepView &step, Queue &queue);
void run(const kernel::Attention &attention, const StepView &step, Queue &queue);
void run(const kernel::LatentAttention &latent, const StepView &step, Queue &queue);
void run(const kernel::TiedAttention &tied, const StepView &step, Queue &queue);
void run(const kernel::Pool &pool, const StepView &step, Queue &queue);

} // namespace attnrt::cuda::attention
