#pragma once

#include "runtime/backend/backend.h"
#include "runtime/plan/checksum.h"
#include "runtime/plan/plan.h"

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

namespace attnrt {

/// Verifies each piece of a plan's weights in the first step that reads it, before that step gives
/// a result. Kernels are safe on any weights, so the check can follow the use.
///
/// A second pass over memory would double a short prompt's time. So a matrix is checked as the
/// backend reports its parts, which are then in the cache. That is only a short cut: what must be
/// checked follows from the launches' operands, and settle() reads whatever was not reported.
class WeightChecker final : private WeightWatcher {
public:
  /// Both must outlive it. It works on the backend's threads.
  WeightChecker(const Plan &plan, Backend &backend, size_t entry = 0);

  /// Whether a launch may read a piece that has not passed. If so, it goes between the next two.
  bool watches(size_t launch) const;
  void before(size_t launch);
  /// `kernel` is the launch's, bound to `step`.
  void after(const Kernel &kernel, const Step &step);

  /// Adds the whole of the weight that has this address, if any has.
  void want(const void *address);

  /// Checks what was read or wanted since the last call, and that the plan's file has not changed.
  Status settle();

private:
  struct Piece {
    const WeightSeal *seal;
    int64_t index;
    auto operator<=>(const Piece &) const = default;
  };

  void justRead(std::span<const std::byte> bytes) override;
  void want(const WeightSeal &seal, std::span<const std::byte> part);
  void wantPart(std::span<const std::byte> part);
  void wantChosen(const kernel::Experts &experts);
  void justReadLong(int64_t first, int64_t end);
  void checkWanted();
  void check(Piece piece) const;
  void checkLong(const WeightSeal &seal);
  void reserveSums(int64_t count);
  std::span<StagedChecksum::Sum> sums(int64_t first, int64_t end) const;

  const Plan &plan_;
  const Program &program_;
  Backend &backend_;
  std::vector<std::vector<const WeightSeal *>> operands_; // [launches]
  std::vector<Piece> wanted_;
  int64_t revision_ = 0; // of the file, when the pieces that have passed were last read

  // Of the launch that is running.
  std::span<const WeightSeal *const> watched_;
  /// Its matrix, if that is one long piece. The thread that reports the next blocks in order mixes
  /// them at once; the others leave their sums for after().
  const WeightSeal *long_ = nullptr;
  int64_t longBlocks_ = 0;
  std::unique_ptr<StagedChecksum::Sum[]> sums_;
  int64_t sumsReserved_ = 0;
  // Different threads write these, so each has its own cache lines.
  alignas(128) std::optional<StagedChecksum> staged_;
  alignas(128) std::atomic<int64_t> nextBlock_ = 0;
  alignas(128) std::atomic<int64_t> summedBlocks_ = 0;
};

} // namespace attnrt
