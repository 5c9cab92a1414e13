#pragma once

#include "attnrt/result.h"
#include "runtime/backend/kernels.h"
#include "runtime/backend/step.h"
#include "runtime/backend/weight_watcher.h"

#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace attnrt {

/// The layout inside a page is the backend's own; the cache only hands pages out, 64-byte aligned.
struct PageSizes {
  int64_t tokenPageBytes = 0;
  int64_t summaryPageBytes = 0;
};

/// Of a recurrent layer whose numbers have so many bytes.
inline PageSizes statePageSizes(const CacheLayer &layer, int64_t numberBytes = sizeof(float)) {
  return {.tokenPageBytes = (layer.stateSize + kJournalEntries * layer.entrySize) * numberBytes};
}

/// Memory for pages that the host cannot touch.
struct PageMemory {
  /// What it gives lasts as long as the backend.
  std::function<Result<std::byte *>(int64_t bytes)> allocate;
  int64_t limitBytes = 0;
  /// The most that one sequence takes.
  int64_t sequenceBytes = 0;
};

/// One of a layer's pages was copied over another; or with no `to`, the cache had no pages left.
struct PageCopy {
  int32_t layer = 0;
  bool ofSummaries = false;
  std::byte *from = nullptr;
  std::byte *to = nullptr;
};

class Device;

/// Runs the kernel vocabulary. The program's tensors are in the host's memory.
class Backend {
public:
  virtual ~Backend() = default;

  /// Such as "cpu/avx2".
  virtual std::string name() const = 0;

  virtual PageSizes pageSizes(const CacheLayer &layer) const = 0;

  /// Null for the host's.
  virtual const PageMemory *pageMemory(const CacheLayer &) const { return nullptr; }

  /// Copies one of a layer's pages over another of its kind, between steps.
  virtual void copyPage(const CacheLayer & /*layer*/, const std::byte *from, std::byte *to,
                        int64_t bytes) const {
    std::memcpy(to, from, static_cast<size_t>(bytes));
  }

  /// Where whoever copies a page notes that, for other ranks to do the same; or null.
  std::vector<PageCopy> *copyLog = nullptr;

  /// Takes the program to run, which must outlive the backend.
  virtual void load(std::span<const Kernel> program) = 0;

  /// Starts a step, once its tensors are bound. Only this may allocate, and only for a step larger
  /// than all before it. `step` must outlive the step's last launch.
  virtual Status begin(const Step &step) = 0;

  /// Runs one kernel of the program. A step runs them in order, from the first.
  virtual void launch(size_t index) = 0;
  virtual void launchRange(size_t first, size_t end) {
    for (size_t index = first; index < end; ++index)
      launch(index);
  }

  /// Who hears of the weights that the next launches read on the host; null for nobody.
  virtual void watchWeights(WeightWatcher *) {}

  /// Calls task(i) for every i below `count` on the backend's threads, between launches.
  virtual void runTasks(int64_t count, const std::function<void(int64_t)> &task) {
    for (int64_t i = 0; i < count; ++i)
      task(i);
  }

  // The rest is for a backend that queues its work, or computes in a memory of its own.

  virtual Device *device() { return nullptr; }

  /// Waits for all that was asked, and reports the first failure. Every step ends with it.
  virtual Status finish() { return {}; }

  /// Fails, for good, once the backend can run nothing more. Any thread may ask.
  virtual Status health() const { return {}; }

  /// Gives one of the program's tensors its latest values, by the next finish().
  virtual void fetch(const Tensor &) {}
  /// The same for some rows of a contiguous one of rank 2.
  virtual void fetchRows(const Tensor &, int64_t /*first*/, int64_t /*count*/) {}
  /// The caller has set one's values, in place of a kernel.
  virtual void noteWritten(const Tensor &) {}

  /// False if it knows, without fetching them, that the tensor's values are all finite.
  virtual Result<bool> mayBeNonFinite(const Tensor &) { return true; }

  /// Picks an id from each of those rows of the logits, or -1 if the row is not all finite. The ids
  /// are set by finish() and last until the next step, and the rows' values are lost. Empty if the
  /// caller has to pick.
  virtual std::span<const int32_t> pickTokens(const Tensor &, std::span<const WantedPick>) {
    return {};
  }
};

} // namespace attnrt
