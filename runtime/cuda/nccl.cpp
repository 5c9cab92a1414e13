#include "runtime/cuda/nccl.h"

#include "runtime/support/errors.h"

#include <dlfcn.h>

namespace attnrt::cuda {

Result<Nccl> loadNccl() {
  void *library = dlopen("libnccl.so.2", RTLD_NOW);
  const auto find = [&]<class Function>(Function *&function, const char *name) {
    function = reinterpret_cast<Function *>(dlsym(library, name));
    return function != nullptr;
  };
  Nccl nccl;
  if (library == nullptr || !find(nccl.newId, "ncclGetUniqueId") ||
      !find(nccl.join, "ncclCommInitRank") || !find(nccl.leave, "ncclCommAbort") ||
      !find(nccl.allReduce, "ncclAllReduce") || !find(nccl.send, "ncclSend") ||
      !find(nccl.receive, "ncclRecv") || !find(nccl.describe, "ncclGetErrorString"))
    return fail("cannot load NCCL: {}", dlerror()); // NOLINT(concurrency-mt-unsafe): per thread
  return nccl;
}

} // namespace attnrt::cuda
