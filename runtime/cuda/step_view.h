#pragma once

#include "runtime/backend/step.h"

#include <cuda_runtime_api.h>

// A step as kernels see it. Whatever changes from one decode step to the next is in device memory,
// at addresses that do not change, so that a captured graph serves all steps of its shape.
namespace attnrt::cuda {

struct DeviceSequence {
  int32_t firstToken = 0; // its first row among the step's tokens
  int32_t tokenCount = 0;
  int32_t firstPosition = 0;
  Phase phase = Phase::Prefill;
  bool wasCutBack = false;
  StatePositions state;
  int64_t layers = 0;
  // [pages][layers], so that a step's new entries are adjacent. Those behind a window, or past the
  // sequence's end, hold garbage.
  std::byte *const *tokenPages = nullptr;
  std::byte *const *summaryPages = nullptr;

  __host__ __device__ std::byte *tokenPage(int layer, int page) const {
    return tokenPages[page * layers + layer];
  }
  __host__ __device__ std::byte *summaryPage(int layer, int page) const {
    return summaryPages[page * layers + layer];
  }
};

/// A kernel's parameter: its pointers are the device's.
struct DeviceStep {
  int32_t tokenCount = 0;
  int32_t sequenceCount = 0;
  const int32_t *tokens = nullptr;           // [T]
  const int32_t *positions = nullptr;        // [T]
  const int32_t *sequenceOfToken = nullptr;  // [T]
  const int32_t *outputRows = nullptr;       // [R]
  const DeviceSequence *sequences = nullptr; // [sequenceCount]
};

/// A launcher's parameter.
struct StepView {
  Step host;
  DeviceStep device;
  StepLimits limits;
};

} // namespace attnrt::cuda
