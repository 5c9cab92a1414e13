#include "runtime/jinja/budget.h"

#include "runtime/jinja/failure.h"

#include <utility>

namespace attnrt::jinja {
namespace {

thread_local Budget *current = nullptr;

} // namespace

Budget::Budget(const Limits &limits) : limits_(limits) { current = this; }
Budget::~Budget() { current = nullptr; }

void Budget::spend(size_t steps) {
  if (current == nullptr)
    return;
  if (std::cmp_greater(steps, current->limits_.steps - current->steps_))
    overLimit("steps", current->limits_.steps);
  current->steps_ += static_cast<int64_t>(steps);
}

void Budget::checkTextSize(size_t bytes) {
  if (current != nullptr && std::cmp_greater(bytes, current->limits_.textBytes))
    overLimit("bytes of text", current->limits_.textBytes);
}

Allocation::Allocation() : budget_(current) {}

Allocation::~Allocation() {
  if (budget_ != nullptr)
    budget_->memoryBytes_ -= bytes_;
}

void Allocation::grow(size_t bytes) {
  if (budget_ == nullptr)
    return;
  if (std::cmp_greater(bytes, budget_->limits_.memoryBytes - budget_->memoryBytes_))
    overLimit("bytes of memory", budget_->limits_.memoryBytes);
  budget_->memoryBytes_ += static_cast<int64_t>(bytes);
  bytes_ += static_cast<int64_t>(bytes);
}

Nesting::Nesting() {
  Budget::spend(1);
  if (current->depth_ == kMaxRenderDepth)
    overLimit("levels of recursion", kMaxRenderDepth);
  ++current->depth_;
}

Nesting::~Nesting() { --current->depth_; }

} // namespace attnrt::jinja
