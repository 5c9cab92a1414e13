// The causal convolution. Its page is a run of inputs: the state's `taps - 1`, then the journal's.

#include "runtime/backend/rows.h"
#include "runtime/cuda/block_math.cuh"
#include "runtime/cuda/recurrent/recurrent.h"

namespace attnrt::cuda::recurrent {
namespace {

/// A thread for each channel of each token.
struct Convolve {
  static constexpr int kMaxThreads = 256;
  DeviceStep step;
  int layer;
  int taps;
  int channels;
  bool activates;
  const float *filter;
  const float *input;
  int64_t inputStride;
  float *out;
  int64_t outStride;

  __device__ void run() const {
    const int token = blockIdx.x;
    const int channel = blockIdx.y * blockDim.x + threadIdx.x;
    if (channel >= channels)
      return;
    const DeviceSequence &sequence = step.sequences[step.sequenceOfToken[token]];
    const int position = sequence.firstPosition + token - sequence.firstToken;
    const auto before = static_cast<int>(sequence.state.before);
    const auto after = static_cast<int>(sequence.state.after);
    const auto snapshot = static_cast<int>(sequence.state.snapshot);
    const int reach = taps - 1;
    const auto inPage = [&](StatePage which, int base, int at) {
      return reinterpret_cast<float *>(sequence.tokenPage(layer, which)) +
             int64_t{at - base + reach} * channels + channel;
    };
    const auto inputAt = [&](int at) {
      return at < sequence.firstPosition ? *inPage(kStateBefore, before, at)
                                         : input[(token + at - position) * inputStride + channel];
    };

    float sum = 0;
    for (int tap = max(reach - position, 0); tap < taps; ++tap)
      sum = fmaf(filter[tap * channels + channel], inputAt(position - reach + tap), sum);
    out[token * outStride + channel] = activates ? silu(sum) : sum;

    // The first token also carries over what a new page needs of the old one.
    const bool carries = position == sequence.firstPosition && after != before;
    for (int at = carries ? max(before - reach, 0) : position; at <= position; ++at) {
      if (at >= after - reach)
        *inPage(kStateAfter, after, at) = inputAt(at);
      if (at >= snapshot - reach && at < snapshot)
        *inPage(kStateSnapshot, snapshot, at) = inputAt(at);
    }
  }
};

} // namespace

void run(const kernel::CausalConv &conv, const StepView &step, Queue &queue) {
  const int64_t channels = rowLength(*conv.out);
  const unsigned threads = threadsFor(channels, Convolve::kMaxThreads);
  queue.run({.grid = dim3(static_cast<unsigned>(conv.out->shape[0]),
                          static_cast<unsigned>(ceilDiv(channels, threads))),
             .block = threads},
            Convolve{.step = step.device,
                     .layer = conv.layer.index,
                     .taps = static_cast<int>(conv.taps),
                     .channels = static_cast<int>(channels),
                     .activates = conv.silu,
                     .filter = conv.filter,
                     .input = conv.input->data,
                     .inputStride = conv.input->strides[0],
                     .out = conv.out->data,
                     .outStride = conv.out->strides[0]});
}

} // namespace attnrt::cuda::recurrent
