#include "runtime/plan/program.h"

#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"

#include <cmath>

namespace attnrt {
namespace {

/// Shapes `tensor`, and returns the elements that its slot must have; nothing on overflow.
std::optional<int64_t> evaluateView(const View &view, const StepShape &shape, Tensor &tensor) {
  tensor.rank = view.rank;
  int64_t end = view.offset + 1;
  bool empty = false;
  for (int i = 0; i < view.rank; ++i) {
    const auto size = view.shape[i].evaluate(shape);
    const auto stride = view.strides[i].evaluate(shape);
    int64_t reach = 0;
    if (!size || !stride || __builtin_mul_overflow(*size - 1, *stride, &reach) ||
        __builtin_add_overflow(end, reach, &end))
      return std::nullopt;
    tensor.shape[i] = *size;
    tensor.strides[i] = *stride;
    empty |= *size == 0;
  }
  return empty ? 0 : end;
}

} // namespace

std::optional<int64_t> Program::shortContext() const {
  std::optional<int64_t> least;
  for (const Kernel &kernel : kernels)
    if (const auto *table = std::get_if<kernel::RopeTable>(&kernel);
        table != nullptr && table->shortContext > 0)
      least = lesser(least.value_or(table->shortContext), table->shortContext);
  return least;
}

void Program::fitRope(int64_t context) {
  for (size_t index = 0; index < kernels.size(); ++index) {
    auto *table = std::get_if<kernel::RopeTable>(&kernels[index]);
    if (table == nullptr || table->shortContext == 0 || context <= table->shortContext)
      continue;
    if (table->longFrequencies != nullptr) {
      table->frequencies = table->longFrequencies;
      continue;
    }
    const int64_t pairs = views[launches[index].output].shape[1].factor / 2;
    const double growth = 1 + double{table->stretch} *
                                  static_cast<double>(context - table->shortContext) /
                                  static_cast<double>(table->shortContext);
    std::vector<float> &stretched =
        stretchedFrequencies.emplace_back(table->frequencies, table->frequencies + pairs);
    for (int64_t pair = 1; pair < pairs; ++pair)
      stretched[pair] = static_cast<float>(
          stretched[pair] /
          std::pow(growth, static_cast<double>(pair) / static_cast<double>(pairs - 1)));
    table->frequencies = stretched.data();
  }
}

Status Program::evaluate(const StepShape &shape, std::span<int64_t> slotElements) {
  for (size_t i = 0; i < slots.size(); ++i) {
    slotElements[i] = 0;
    for (const Extent &size : slots[i]) {
      const auto elements = size.evaluate(shape);
      if (!elements)
        return fail("slot {}: its size overflows when {}", i, toString(shape));
      slotElements[i] = greater(slotElements[i], *elements);
    }
  }
  for (size_t i = 0; i < views.size(); ++i) {
    const View &view = views[i];
    const auto needed = evaluateView(view, shape, tensors[i]);
    if (!needed)
      return fail("view {}: its size overflows when {}", i, toString(shape));
    if (*needed > slotElements[view.slot])
      return fail("view {}: it needs {} elements but slot {} has {} when {}", i, *needed, view.slot,
                  slotElements[view.slot], toString(shape));
  }
  return {};
}

} // namespace attnrt
