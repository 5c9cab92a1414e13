#include "runtime/cpu/cpu_backend.h"

#include "runtime/cpu/reference/reference.h"
#include "runtime/cpu/vector_backend.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>

#include <algorithm>

namespace attnrt::cpu {

std::vector<std::string> supportedInstructionSets() {
  std::vector<std::string> names;
  for (const InstructionSet &set : detectInstructionSets())
    names.emplace_back(set.name);
  names.emplace_back("reference");
  return names;
}

Result<std::vector<std::unique_ptr<Backend>>> createBackends(const BackendOptions &options,
                                                             int count) {
  if (options.threads < 1 || options.threads > kMaxThreads)
    return fail("the thread count is {}; expected 1 to {}", options.threads, kMaxThreads);
  const std::string &wanted = options.instructionSet;
  std::vector<std::unique_ptr<Backend>> backends(count);
  for (const InstructionSet &set : detectInstructionSets()) {
    if (wanted.empty() || wanted == set.name) {
      ATTN_ASSIGN(const std::shared_ptr<ThreadPool> pool, ThreadPool::create(options.threads));
      std::ranges::generate(backends, [&] { return createVectorBackend(set, pool); });
      return backends;
    }
  }
  if (!wanted.empty() && wanted != "reference")
    return fail("this processor has no instruction set '{}'; it has {}", wanted,
                fmt::join(supportedInstructionSets(), ", "));
  std::ranges::generate(backends, reference::createBackend);
  return backends;
}

Result<std::unique_ptr<Backend>> createBackend(const BackendOptions &options) {
  ATTN_ASSIGN(auto backends, createBackends(options, 1));
  return std::move(backends[0]);
}

} // namespace attnrt::cpu
