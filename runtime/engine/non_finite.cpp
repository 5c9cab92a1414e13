#include "runtime/engine/non_finite.h"

#include "runtime/backend/operands.h"
#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace attnrt {

bool allFinite(std::span<const float> values) {
  // Adding 1 to an exponent of all ones carries into the sign bit. This runs on every token's
  // logits, so it is written in vectors that any compiler and processor has.
  using Lanes = uint32_t __attribute__((vector_size(16)));
  constexpr size_t kLanes = sizeof(Lanes) / sizeof(float);
  constexpr size_t kUnroll = 4;
  Lanes carries = {};
  for (; values.size() >= kUnroll * kLanes; values = values.subspan(kUnroll * kLanes)) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kUnroll; ++i) {
      Lanes bits;
      std::memcpy(&bits, &values[i * kLanes], sizeof bits);
      carries |= (bits & 0x7F800000U) + 0x00800000U;
    }
  }
  return (carries[0] | carries[1] | carries[2] | carries[3]) >> 31 == 0 &&
         std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

bool allFinite(const Tensor &tensor) {
  for (int64_t row = 0; row < rowCount(tensor); ++row)
    if (!allFinite(std::span(rowAt(tensor, row), rowLength(tensor))))
      return false;
  return true;
}

void NonFiniteFinder::after(const LaunchEvent &event) {
  if (culprit_ != nullptr || event.output == nullptr)
    return;
  const Launch &launch = program_.launches[event.index];
  const Kernel &kernel = program_.kernels[event.index];
  const auto isMasked = [&](int view) -> bool { return masked_[program_.views[view].slot]; };
  const bool masked = std::holds_alternative<kernel::Mask>(kernel) ||
                      (!std::holds_alternative<kernel::Softmax>(kernel) &&
                       std::ranges::any_of(launch.inputs, isMasked));
  masked_[program_.views[launch.output].slot] = masked;

  const auto isFault = [&](float value) {
    return masked ? std::isnan(value) || value == INFINITY : !std::isfinite(value);
  };
  const Tensor &output = *event.output;
  for (int64_t row = 0; row < rowCount(output) && culprit_ == nullptr; ++row) {
    if (std::ranges::any_of(std::span(rowAt(output, row), rowLength(output)), isFault)) {
      culprit_ = &launch;
      culpritsLayer_ = layerOf(kernel);
    }
  }
}

Error NonFiniteFinder::error() const {
  constexpr std::string_view kCheck =
      "the weights are as they were compiled, so check the checkpoint and its config";
  if (culprit_ == nullptr)
    return fail("the model produced a non-finite value that no kernel wrote; {}", kCheck);
  const bool cacheMayOverflow = culpritsLayer_ != nullptr &&
                                culpritsLayer_->type != CacheType::F32 &&
                                culpritsLayer_->type != CacheType::BF16;
  return fail("the model produced a non-finite value, first in the {} kernel {}; {}",
              culprit_->kind, culprit_->name,
              cacheMayOverflow ? "its keys or values may be too large for the cache's type, so "
                                 "compile with --kv-type bf16"
                               : kCheck);
}

} // namespace attnrt
