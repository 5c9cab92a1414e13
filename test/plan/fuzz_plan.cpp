// Fuzzes the plan reader, and the executor and kernels on what it accepts. It needs no corpus.

#include "test/plan/exercise.h"
#include "test/support/plan_file.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

using namespace attnrt::test;

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

/// Makes room for the seeds, unless the command line says otherwise.
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  static char maxLength[] = "-max_len=65536";
  static std::vector<char *> arguments(*argv, *argv + *argc + 1);
  arguments.insert(arguments.begin() + 1, maxLength);
  ++*argc;
  *argv = arguments.data();
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                                          unsigned seed) {
  static const auto programs = seedPrograms();
  if (seed % 64 == 0) {
    const auto &program = programs[seed / 64 % programs.size()];
    size = std::min(program.size(), maxSize);
    std::memcpy(data, program.data(), size);
    return size;
  }
  // Moving bytes breaks every offset of a FlatBuffer, so mostly change a few where they are.
  constexpr size_t kWindow = 8;
  if (seed % 8 == 0 || size < kWindow)
    return LLVMFuzzerMutate(data, size, maxSize);
  LLVMFuzzerMutate(data + seed / 8 % (size - kWindow + 1), kWindow, kWindow);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const auto input = std::as_bytes(std::span(data, size));
  exerciseProgram(input);

  // Also as a whole file, for the header's checks.
  std::vector<std::byte> file(input.begin(), input.end());
  repairChecksums(file);
  static_cast<void>(openPlan(file));
  return 0;
}
