#pragma once

#include "runtime/backend/backend.h"
#include "runtime/cpu/instruction_sets.h"
#include "runtime/cpu/thread_pool.h"

#include <memory>

namespace attnrt::cpu {

/// The backend that runs one instruction set's kernels on a pool of threads.
std::unique_ptr<Backend> createVectorBackend(const InstructionSet &set,
                                             std::shared_ptr<ThreadPool> pool);

} // namespace attnrt::cpu
