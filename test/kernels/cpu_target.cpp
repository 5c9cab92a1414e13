#include "runtime/cpu/cpu_backend.h"
#include "runtime/cpu/vector_backend.h"
#include "test/kernels/target.h"

#ifdef ATTNC_EMULATED_KERNELS
// clang-format off
namespace attnrt::cpu::emulated_avxvnni { extern const VectorKernels kKernels; }
namespace attnrt::cpu::emulated_avx512 { extern const VectorKernels kKernels; }
namespace attnrt::cpu::emulated_avx512bf16 { extern const VectorKernels kKernels; }
// clang-format on
#endif

namespace attnrt::test {
namespace {

std::vector<cpu::InstructionSet> instructionSets() {
#ifdef ATTNC_EMULATED_KERNELS
  return {{"emulated_avxvnni", &cpu::emulated_avxvnni::kKernels},
          {"emulated_avx512", &cpu::emulated_avx512::kKernels},
          {"emulated_avx512bf16", &cpu::emulated_avx512bf16::kKernels}};
#else
  return cpu::detectInstructionSets();
#endif
}

} // namespace

std::vector<std::string> backendsUnderTest() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet &set : instructionSets())
    names.emplace_back(set.name);
  return names;
}

std::string absenceOfHardware() { return {}; }

std::unique_ptr<Target> createTarget(const std::string &backend, int threads) {
  for (const cpu::InstructionSet &set : instructionSets())
    if (backend == set.name)
      return onHost(cpu::createVectorBackend(set, *cpu::ThreadPool::create(threads)));
  return onHost(*cpu::createBackend({.threads = threads, .instructionSet = backend}));
}

} // namespace attnrt::test
