#pragma once

#include "runtime/backend/kernels.h"

namespace attnrt {

/// Runs the collective kernels of a sharded plan, on tensors in the host's memory. After a failure
/// it does nothing, and the step's end reports that.
class Collectives {
public:
  virtual void run(const kernel::AllReduce &sum) = 0;
  virtual void run(const kernel::Gather &gather) = 0;

protected:
  ~Collectives() = default;
};

} // namespace attnrt
