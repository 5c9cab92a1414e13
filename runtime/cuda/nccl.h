#pragma once

#include "attnrt/result.h"

#include <cuda_runtime_api.h>

#include <cstddef>

namespace attnrt::cuda {

/// What is used of NCCL 2, whose interface is stable. Only a sharded plan needs it installed.
struct Nccl {
  struct Id {
    char bytes[128];
  };
  using Group = struct NcclGroup *;
  static constexpr int kFloat = 7;
  static constexpr int kSum = 0;

  // Each returns 0 for success.
  int (*newId)(Id *) = nullptr;
  int (*join)(Group *, int ranks, Id, int rank) = nullptr;
  int (*leave)(Group) = nullptr;
  int (*allReduce)(const void *from, void *to, size_t count, int type, int operation, Group,
                   cudaStream_t) = nullptr;
  int (*send)(const void *from, size_t count, int type, int peer, Group, cudaStream_t) = nullptr;
  int (*receive)(void *to, size_t count, int type, int peer, Group, cudaStream_t) = nullptr;
  const char *(*describe)(int status) = nullptr;
};

Result<Nccl> loadNccl();

} // namespace attnrt::cuda
