#include "runtime/engine/workspace.h"

#include "runtime/machine/system_memory.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>

namespace attnrt {
namespace {

constexpr int64_t kSlotAlignment = 64;
constexpr int64_t kReadableAfter = 64;
/// Follows those, so that AddressSanitizer sees a kernel leave its slot.
constexpr int64_t kGuardBytes = 64;
/// More than any machine has, and small enough that the sum over a plan's slots cannot overflow.
constexpr int64_t kImpossibleElements = int64_t{1} << 45;
/// A step this small is not worth asking the system about.
constexpr int64_t kSmallStepBytes = int64_t{16} << 20;

bool usesKeys(const Program &program) {
  const auto anyUsesKeys = [](std::span<const Extent> extents) {
    return std::ranges::any_of(extents, [](const Extent &extent) { return extent.keys > 0; });
  };
  return std::ranges::any_of(program.slots, anyUsesKeys);
}

} // namespace

Workspace::Workspace(Program &program, int64_t limitBytes)
    : program_(program), limitBytes_(limitBytes), slotElements_(program.slots.size()),
      slotOffsets_(program.slots.size() + 1) {}

Workspace::~Workspace() { placeGuards(false); }

void Workspace::placeGuards(bool poisoned) const {
  if (!bound_)
    return;
  for (const int64_t end : std::span(slotOffsets_).subspan(1)) {
    [[maybe_unused]] const std::byte *guard = memory_.data() + end - kGuardBytes;
    if (poisoned)
      ASAN_POISON_MEMORY_REGION(guard, kGuardBytes);
    else
      ASAN_UNPOISON_MEMORY_REGION(guard, kGuardBytes);
  }
}

Status Workspace::grow(int64_t bytes, const StepShape &shape) {
  int64_t limit = limitBytes_;
  if (limit == 0)
    limit =
        bytes <= kSmallStepBytes ? kSmallStepBytes : (availableMemory() + largestBytes_) / 10 * 9;
  if (bytes > limit)
    return fail("a step of {} tokens needs {} MiB of buffers, and there is room for {} MiB; use a "
                "smaller --chunk{}",
                shape.tokens, ceilDiv(bytes, 1 << 20), limit >> 20,
                usesKeys(program_) ? ", or compile with -O2, whose attention needs no buffers that "
                                     "grow with the context"
                                   : "");
  // Where sizes use S every step is the largest yet. Spare room costs nothing until it is touched.
  const int64_t spare = memory_.size() == 0 ? 0 : bytes / 2;
  return memory_.reserve(lesser(bytes + spare, limit));
}

Status Workspace::bind(const StepShape &shape) {
  if (bound_ == shape)
    return {};
  placeGuards(false);
  bound_.reset();
  if (const Status status = program_.evaluate(shape, slotElements_); !status)
    return fail("invalid plan: {}; compile it again with attnc", status.error().message);
  for (size_t i = 0; i < slotElements_.size(); ++i) {
    const int64_t bytes = lesser(slotElements_[i], kImpossibleElements) * int64_t{sizeof(float)};
    slotOffsets_[i + 1] =
        slotOffsets_[i] + roundUp(bytes, kSlotAlignment) + kReadableAfter + kGuardBytes;
  }
  if (slotOffsets_.back() > memory_.size())
    ATTN_TRY(grow(slotOffsets_.back(), shape));
  largestBytes_ = greater(largestBytes_, slotOffsets_.back());

  for (size_t i = 0; i < program_.views.size(); ++i) {
    const View &view = program_.views[i];
    program_.tensors[i].data =
        reinterpret_cast<float *>(memory_.data() + slotOffsets_[view.slot]) + view.offset;
  }
  bound_ = shape;
  placeGuards(true);
  return {};
}

} // namespace attnrt
