#pragma once

#include "attnrt/result.h"
#include "runtime/backend/collectives.h"
#include "runtime/backend/step.h"

namespace attnrt {

/// Which of a program's launches a step runs.
enum class Reach : uint8_t {
  Cache,  // up to the last that writes the cache
  All,    // but for those without rows
  Filler, // only those that write the cache, on random inputs
};

/// What a rank needs to run its part of a step.
struct StepOrder {
  Step step;
  Reach reach = Reach::All;
  std::span<const float> givenStates;
};

/// The other ranks of a sharded plan, as the executor of rank 0 sees them.
class OtherRanks {
public:
  virtual ~OtherRanks() = default;

  virtual Collectives &collectives() = 0;
  /// They start on the step.
  virtual void announce(const StepOrder &order) = 0;
  /// Waits until they have finished it. A failure, of theirs or of `own`, ends health(): ranks that
  /// are in different places cannot go on.
  virtual Status collect(const Status &own) = 0;
  /// For any thread.
  virtual Status health() const = 0;
};

} // namespace attnrt
