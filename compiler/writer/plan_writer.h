#pragma once

#include "compiler/weights/encoder.h"
#include "runtime/format/plan_generated.h"
#include "runtime/support/output_file.h"

#include <functional>

namespace attnc {

struct WriteOptions {
  /// The most that may work; fewer do if their buffers would be too large. The bytes are the same.
  int threads = 1;
  /// Called by one thread at a time, with bytes of the file.
  std::function<void(int64_t done, int64_t total)> progress;
};

/// Writes a plan file, but does not commit it, and fills in the weights' checksums. `recipes` has
/// one entry for each of `plan.weights` and then of the other ranks', which are in order of their
/// offsets.
attnrt::Status writePlan(attnrt::fb::PlanT &plan, std::span<const WeightRecipe> recipes,
                         attnrt::OutputFile &file, const WriteOptions &options);

} // namespace attnc
