#pragma once

#include "attnrt/engine.h"
#include "runtime/backend/backend.h"
#include "runtime/plan/plan.h"

#include <memory>
#include <optional>
#include <vector>

namespace attnrt {

/// A plan's backend, and the sizes that it has room for.
struct Placed {
  std::unique_ptr<Backend> backend;
  int64_t chunk = 0;
  int64_t cacheBytes = 0;
  /// Nothing on the CPU.
  std::optional<Placement> placement;
};

struct PlacedPlans {
  Placed target;
  std::optional<Placed> draft;
  /// The plan's entries from 1 on; none without speculation.
  std::vector<Placed> predictors;
};

/// Divides the device's memory between a plan, its prediction layers and its draft, which may be
/// null. They share their threads. `options` have their threads and context resolved.
Result<PlacedPlans> place(const Plan &target, const Plan *draft, const EngineOptions &options);

} // namespace attnrt
