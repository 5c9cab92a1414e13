#pragma once

#include "runtime/backend/backend.h"

#include <memory>
#include <string>
#include <vector>

namespace attnrt::cpu {

inline constexpr int kMaxThreads = 1024;

struct BackendOptions {
  int threads = 1;
  /// One of supportedInstructionSets(); empty for the fastest.
  std::string instructionSet;
};

/// What this processor can run, fastest first. The last is always "reference".
std::vector<std::string> supportedInstructionSets();

Result<std::unique_ptr<Backend>> createBackend(const BackendOptions &options);
/// Backends that share their threads, and so must not run at the same time.
Result<std::vector<std::unique_ptr<Backend>>> createBackends(const BackendOptions &options,
                                                             int count);

} // namespace attnrt::cpu
