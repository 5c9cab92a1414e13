// What tests may set and ask of the emulated GPU. docs/cuda.md describes it.
//
// A call that CUDA refuses returns CUDA's status. What a GPU leaves undefined aborts the process.

#pragma once

#include <cstdint>

namespace attnrt::emulator {

/// They start out as the ATTNC_EMULATOR_* environment variables say.
struct Settings {
  bool hasDriver = true;
  int devices = 1;
  int architecture = 90;
  int multiprocessors = 4;
  int64_t memoryBytes = int64_t{4} << 30;
  uint32_t seed = 0;       ///< of the order in which blocks, warps and lanes run
  int64_t failingCall = 0; ///< The call that brings Counters::calls to this fails.
  int64_t fatalCall = 0;   ///< From that call on, all fail, as after a fault in a kernel.
};
Settings &settings();

struct Counters {
  int64_t calls = 0;       ///< that may fail on a GPU
  int64_t allocations = 0; ///< of device and pinned memory
  int64_t synchronisations = 0;
  int64_t kernelLaunches = 0; ///< those outside graphs, like `gemms`
  int64_t gemms = 0;
  int64_t graphInstantiations = 0;
  int64_t graphLaunches = 0;
  int64_t deviceBytes = 0;
  int64_t peakDeviceBytes = 0;
  int64_t fetchedBytes = 0; ///< copied from a device to the host
};
Counters &counters();

} // namespace attnrt::emulator
