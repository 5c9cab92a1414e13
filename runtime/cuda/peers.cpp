#include "runtime/cuda/peers.h"

#include "runtime/cuda/tensors/tensors.h"
#include "runtime/format/shares.h"
#include "runtime/support/errors.h"

#include <utility>

namespace attnrt::cuda {
namespace {

size_t countOf(const Tensor &rows) { return rows.shape[0] * rows.shape[1]; }

} // namespace

Status Peers::check(int status, std::string_view call) const {
  return status == 0 ? Status() : fail("{} failed ({})", call, nccl_.describe(status));
}

void Peers::check(int status, std::string_view call, Queue &queue) const {
  if (const Status checked = check(status, call); !checked)
    queue.fail(checked.error().message);
}

Result<std::string> Peers::invitation() {
  ATTN_ASSIGN(nccl_, loadNccl());
  Nccl::Id id = {};
  ATTN_TRY(check(nccl_.newId(&id), "ncclGetUniqueId"));
  return std::string(id.bytes, sizeof id.bytes);
}

Status Peers::join(std::string_view invitation, int rank, int ranks) {
  Nccl::Id id = {};
  invitation.copy(id.bytes, sizeof id.bytes);
  Nccl::Group group = nullptr;
  ATTN_TRY(check(nccl_.join(&group, ranks, id, rank), "ncclCommInitRank"));
  group_ = group;
  rank_ = rank;
  ranks_ = ranks;
  return {};
}

void Peers::leave() {
  if (joined())
    nccl_.leave(std::exchange(group_, nullptr));
}

int64_t Peers::scratchBytes(const kernel::Gather &gather) {
  return scratchBytesOf<float>(static_cast<int64_t>(countOf(*gather.input)));
}

void Peers::run(const kernel::AllReduce &sum, Queue &queue) const {
  check(nccl_.allReduce(sum.input->data, sum.out->data, countOf(*sum.out), Nccl::kFloat, Nccl::kSum,
                        group_, queue.stream),
        "ncclAllReduce", queue);
}

void Peers::run(const kernel::Gather &gather, Queue &queue) const {
  const Tensor &own = *gather.input;
  if (rank_ != 0)
    return check(nccl_.send(own.data, countOf(own), Nccl::kFloat, 0, group_, queue.stream),
                 "ncclSend", queue);
  // No share is larger than the first.
  auto *received = queue.scratch<float>(static_cast<int64_t>(countOf(own)));
  const int64_t width = gather.out->shape[1];
  for (int rank = 0; rank < ranks_; ++rank) {
    const int64_t start = format::shareStart(width, gather.unit, rank, ranks_);
    const int64_t columns = format::shareStart(width, gather.unit, rank + 1, ranks_) - start;
    const Tensor from = {rank == 0 ? own.data : received, 2, {own.shape[0], columns}, {columns, 1}};
    const Tensor to = {gather.out->data + start, 2, {own.shape[0], columns}, {width, 1}};
    if (rank > 0)
      check(nccl_.receive(received, countOf(from), Nccl::kFloat, rank, group_, queue.stream),
            "ncclRecv", queue);
    tensors::run(kernel::Copy{&from, &to}, queue);
  }
}

} // namespace attnrt::cuda
