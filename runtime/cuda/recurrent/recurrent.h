#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/cuda/queue.h"
#include "runtime/cuda/step_view.h"

// The kernels that have a recurrent state. Their grids depend only on the numbers of tokens and of
// sequences, so a captured graph serves whether or not a step moves the state to a new page.
namespace attnrt::cuda::recurrent {

void run(const kernel::CausalConv &conv, const StepView &step, Queue &queue);
void run(const kernel::DeltaRule &rule, const StepView &step, Queue &queue);

} // namespace attnrt::cuda::recurrent
