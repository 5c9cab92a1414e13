// What the host would otherwise copy whole tensors to find out.

#include "runtime/cuda/tensors/strided.cuh"

namespace attnrt::cuda::tensors {
namespace {

struct FindNonFinite {
  static constexpr int kMaxThreads = kRowThreads;
  Strided tensor;
  int32_t *found;

  __device__ void run() const {
    for (int i = threadIdx.x; i < tensor.length; i += blockDim.x)
      if (!(fabsf(tensor.row()[i]) < INFINITY))
        atomicOr(found, 1);
  }
};

} // namespace

void findNonFinite(const Tensor &tensor, int32_t *found, Queue &queue) {
  runOnRows(tensor, FindNonFinite{&tensor, found}, queue);
}

} // namespace attnrt::cuda::tensors
