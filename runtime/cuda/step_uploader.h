#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/cuda/allocator.h"
#include "runtime/cuda/queue.h"
#include "runtime/cuda/step_view.h"

#include <vector>

namespace attnrt::cuda {

/// Keeps the device's copy of the step. Of the block tables it sends only what has changed, which
/// for a decoding sequence is one row every 64 tokens.
class StepUploader {
public:
  /// What load() allocates.
  static int64_t bytesFor(std::span<const Kernel> program, const StepLimits &limits);

  Status load(std::span<const Kernel> program, const StepLimits &limits, Allocator &allocator);

  /// The last step must have finished. Steps with as many tokens, outputs and sequences get the
  /// same addresses.
  Result<DeviceStep> upload(const Step &step, Queue &queue);

  /// After a failure, when a copy may not have arrived, or may still be reading the host's tables.
  void forget() { forgotten_ = true; }

private:
  /// A cache layer that the program uses.
  struct Column {
    int index = 0;
    int64_t summaryBlock = 0;
    bool isRecurrent = false;
  };

  static std::vector<Column> columnsOf(std::span<const Kernel> program);
  static int64_t tableBytes(std::span<const Column> columns, const StepLimits &limits);

  /// Its tables start at entry `next`, which is moved past them.
  Result<DeviceSequence> uploadTables(const StepSequence &sequence, int64_t &next, Queue &queue);

  std::vector<Column> columns_; // by index
  StepLimits limits_;
  MirroredBuffer arrays_;
  MirroredBuffer tables_;
  bool forgotten_ = false;
};

} // namespace attnrt::cuda
