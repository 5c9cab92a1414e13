#pragma once

#include "runtime/backend/kernels.h"
#include "runtime/cuda/nccl.h"
#include "runtime/cuda/queue.h"

namespace attnrt::cuda {

/// The GPUs of a sharded plan's other ranks, with which collectives run on the queue's stream.
class Peers {
public:
  Peers() = default;
  Peers(const Peers &) = delete;
  Peers &operator=(const Peers &) = delete;
  ~Peers() { leave(); }

  // As Device's.
  Result<std::string> invitation();
  Status join(std::string_view invitation, int rank, int ranks);
  void leave();
  bool joined() const { return group_ != nullptr; }

  static int64_t scratchBytes(const kernel::Gather &gather);
  void run(const kernel::AllReduce &sum, Queue &queue) const;
  void run(const kernel::Gather &gather, Queue &queue) const;

private:
  Status check(int status, std::string_view call) const;
  void check(int status, std::string_view call, Queue &queue) const;

  Nccl nccl_;
  Nccl::Group group_ = nullptr;
  int rank_ = 0;
  int ranks_ = 1;
};

} // namespace attnrt::cuda
