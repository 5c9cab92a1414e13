#include "runtime/cuda/inspector.h"

#include "runtime/support/errors.h"

#include <algorithm>

namespace attnrt::cuda {
namespace {

constexpr int64_t kMostBannedIds = 4096;
constexpr int64_t kIdBytes = sizeof(int32_t);

int64_t questionBytes(const StepLimits &limits) {
  return limits.outputs * int64_t{sizeof(tensors::Pick)} + kMostBannedIds * kIdBytes;
}

int64_t answerBytes(const StepLimits &limits) { return greater(limits.outputs, 1) * kIdBytes; }

} // namespace

int64_t Inspector::bytesFor(const StepLimits &limits) {
  return Allocator::charge(questionBytes(limits)) + Allocator::charge(answerBytes(limits));
}

Status Inspector::load(const StepLimits &limits, Allocator &allocator) {
  ATTN_TRY(questions_.resize(questionBytes(limits), allocator));
  return answers_.resize(answerBytes(limits), allocator);
}

std::span<const int32_t> Inspector::pickTokens(const Tensor &logits,
                                               std::span<const WantedPick> rows, Queue &queue) {
  const int64_t count = std::ssize(rows);
  if (count * kIdBytes > answers_.size())
    return {};
  auto *picks = questions_.host<tensors::Pick>();
  auto *banned = reinterpret_cast<int32_t *>(picks + count);
  int64_t used = 0;
  for (int64_t i = 0; i < count; ++i) {
    const std::span<const int32_t> ids = rows[i].banned;
    const bool repeats = i > 0 && std::ranges::equal(ids, rows[i - 1].banned);
    if (!repeats) {
      if (used + std::ssize(ids) > kMostBannedIds)
        return {};
      used = std::ranges::copy(ids, banned + used).out - banned;
    }
    picks[i] = {.row = static_cast<int32_t>(rows[i].row),
                .limit = static_cast<int32_t>(rows[i].limit),
                .firstBanned = static_cast<int32_t>(used - std::ssize(ids)),
                .bannedCount = static_cast<int32_t>(ids.size()),
                .draw = rows[i].draw};
  }
  auto *ids = answers_.host<int32_t>();
  queue.copy(questions_.onDevice(picks), picks, count * int64_t{sizeof *picks} + used * kIdBytes,
             cudaMemcpyHostToDevice);
  tensors::pickTokens(logits,
                      {.picks = questions_.onDevice(picks),
                       .count = count,
                       .banned = questions_.onDevice(banned),
                       .results = answers_.onDevice(ids)},
                      queue);
  queue.copy(ids, answers_.onDevice(ids), count * kIdBytes, cudaMemcpyDeviceToHost);
  return {ids, rows.size()};
}

const int32_t &Inspector::findNonFinite(const Tensor &tensor, Queue &queue) {
  auto *found = answers_.host<int32_t>();
  queue.check(cudaMemsetAsync(answers_.onDevice(found), 0, kIdBytes, queue.stream),
              "cudaMemsetAsync");
  tensors::findNonFinite(tensor, answers_.onDevice(found), queue);
  queue.copy(found, answers_.onDevice(found), kIdBytes, cudaMemcpyDeviceToHost);
  return *found;
}

} // namespace attnrt::cuda
