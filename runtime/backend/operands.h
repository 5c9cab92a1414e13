#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/backend/rows.h"

// What can be asked of any kernel, without knowing which it is.
namespace attnrt {

#include "runtime/generated/operands.inc"

/// Calls, for each operand that is present, one of
///
///   visitor(const Tensor *&)    visitor(Matrix &)    visitor(MatrixStack &)
///   visitor(const float *&, int64_t count)
///
/// The last dimensions of the kernel's tensors must be set.
void visitOperands(Kernel &kernel, auto &&visitor) {
  const auto ifPresent = [&]<class Operand>(Operand &operand, auto... count) {
    if constexpr (std::is_same_v<Operand, CacheLayer>) {
      if (operand.summaryGate != nullptr)
        visitor(operand.summaryGate, operand.heads * operand.summaryBlock * operand.scoredDim());
    } else if constexpr (std::is_pointer_v<Operand>) {
      if (operand != nullptr)
        visitor(operand, count...);
    } else if constexpr (std::is_same_v<Operand, Matrix>) {
      if (operand.rows > 0)
        visitor(operand);
    } else {
      visitor(operand);
    }
  };
  std::visit([&](auto &each) { forEachOperand(each, ifPresent); }, kernel);
}

inline KernelTraits traitsOf(const Kernel &kernel) {
  return std::visit([]<class K>(const K &) { return K::kTraits; }, kernel);
}

/// The settings of a kernel that attends, or null.
inline const kernel::Attention *attentionOf(const Kernel &kernel) {
  return std::visit(
      []<class K>(const K &each) -> const kernel::Attention * {
        if constexpr (!K::kTraits.attends)
          return nullptr;
        else if constexpr (std::is_same_v<K, kernel::Attention>)
          return &each;
        else
          return &each.attention;
      },
      kernel);
}

/// The cache layer that a kernel uses, or null.
inline const CacheLayer *layerOf(const Kernel &kernel) {
  if (const kernel::Attention *attention = attentionOf(kernel))
    return &attention->layer;
  return std::visit(
      [](const auto &each) -> const CacheLayer * {
        if constexpr (requires { each.layer; })
          return &each.layer;
        else
          return nullptr;
      },
      kernel);
}

} // namespace attnrt
