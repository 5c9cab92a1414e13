// The causal convolution. Its page is a run of inputs: the state's `taps - 1`, then the journal's.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/math.h"
#include "runtime/plan/limits.h"

namespace attnrt::cpu::ATTN_TARGET {

void convolve(const kernel::CausalConv &conv, const StepSequence &sequence, Range tokens,
              Range channels) {
  constexpr int kVectorsAtOnce = 8;
  const bool activates = conv.silu;
  const int64_t stride = rowLength(*conv.input);
  const int64_t width = channels.end - channels.begin;
  const int64_t reach = conv.taps - 1;
  const int64_t first = sequence.firstPosition;
  const StatePositions &state = sequence.state;
  const auto inPage = [&](StatePage which, int64_t base, int64_t position) {
    return reinterpret_cast<float *>(sequence.tables[conv.layer.index].tokenPages[which]) +
           (position - base + reach) * stride + channels.begin;
  };
  const auto inputAt = [&](int64_t position) -> const float * {
    if (position < first)
      return inPage(kStateBefore, state.before, position);
    return rowAt(*conv.input, sequence.firstToken + position - first) + channels.begin;
  };

  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const int64_t position = first + token;
    const int64_t taps = lesser(conv.taps, position + 1);
    const float *filter = conv.filter + (conv.taps - taps) * stride + channels.begin;
    const float *inputs[limits::kTaps];
    for (int64_t tap = 0; tap < taps; ++tap)
      inputs[tap] = inputAt(position + 1 - taps + tap);
    // Rows lie pages apart, so the processor would not foresee the next.
    const float *ahead = inputAt(first + lesser(token + 2, sequence.tokenCount - 1));
    float *out = rowAt(*conv.out, sequence.firstToken + token) + channels.begin;
    const auto filterVectors = [&](auto vectors, int64_t i, int64_t count) ATTN_INLINE_LAMBDA {
      F sums[vectors()] = {};
      for (int64_t tap = 0; tap < taps; ++tap)
        repeat<vectors()>([&](auto v) ATTN_INLINE_LAMBDA {
          sums[v] = fma(load(filter + tap * stride + i + v * kLanes, count),
                        load(inputs[tap] + i + v * kLanes, count), sums[v]);
        });
      repeat<vectors()>([&](auto v) ATTN_INLINE_LAMBDA {
        prefetch(ahead + i + v * kLanes, 0);
        store(out + i + v * kLanes, activates ? silu(sums[v]) : sums[v], count);
      });
    };
    int64_t i = 0;
    for (; i + kVectorsAtOnce * kLanes <= width; i += kVectorsAtOnce * kLanes)
      filterVectors(std::integral_constant<int, kVectorsAtOnce>{}, i, kLanes);
    for (; i < width; i += kLanes)
      filterVectors(std::integral_constant<int, 1>{}, i, width - i);
  }

  // The task of the first token also carries over what a new page needs of the old one.
  const bool carries = tokens.begin == 0 && state.after != state.before;
  const auto keep = [&](StatePage which, int64_t base, int64_t end) {
    const int64_t begin = greater(base - reach, carries ? 0 : first + tokens.begin);
    for (int64_t position = begin; position < lesser(end, first + tokens.end); ++position)
      __builtin_memcpy(inPage(which, base, position), inputAt(position), width * sizeof(float));
  };
  keep(kStateAfter, state.after, first + sequence.tokenCount);
  keep(kStateSnapshot, state.snapshot, state.snapshot);
}

} // namespace attnrt::cpu::ATTN_TARGET
