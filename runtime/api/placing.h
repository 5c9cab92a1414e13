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
  int64_t context = 0;
  Placed target;
  std::optional<Placed> draft;
  /// The plan's entries from 1 on; none without speculation.
  std::vector<Placed> predictors;
};

/// An engine's options, with its threads and its context resolved.
struct PlacingOptions : EngineOptions {
  bool mayShortenContext = false;
  /// So many ranks of a sharded plan share this machine's memory.
  int localRanks = 1;
};

/// Checks the options, and resolves all but the sizes, which depend on the device.
Result<PlacingOptions> resolve(const EngineOptions &given, const Plan &plan);

/// What so many tokens take in a program's cache.
double contextBytes(const Program &program, const Placed &placed, int64_t context);

/// Divides the device's memory between a plan, its prediction layers and its draft, which may be
/// null. They share their threads.
Result<PlacedPlans> place(const Plan &target, const Plan *draft, const PlacingOptions &options);

} // namespace attnrt
