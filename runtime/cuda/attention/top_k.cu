// An exact top-k with ties to the earlier. A radix selection finds the rank of the last that is
// kept, a byte at a time, and a compaction then lists those kept in order.

#include "runtime/cuda/attention/batch.cuh"

namespace attnrt::cuda::attention {
namespace {

constexpr int kDigits = 4;
constexpr int kBins = 256;

__device__ int inclusiveSum(int value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(kFullWarp, value, distance);
    value += laneIndex() >= distance ? earlier : 0;
  }
  return value;
}

/// One row's scores as unsigned numbers of the same order. One that is not finite ranks as
/// infinity, forced blocks above all others, and what is past the end below them.
struct Ranks {
  const float *scores;
  int count;
  int firstFree;
  int endFree;

  struct Four {
    uint32_t rank[4];
  };

  __device__ Four from(int first) const {
    const float4 loaded = first < count ? loadAs<float4>(scores + first) : float4{};
    const float values[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
    Four four;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // Adding 0 makes -0 positive.
      const uint32_t bits =
          __float_as_uint(fabsf(values[i]) < INFINITY ? __fadd_rn(values[i], 0) : INFINITY);
      const uint32_t rank = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
      const bool isForced = first + i < firstFree || first + i >= endFree;
      four.rank[i] = first + i >= count ? 0 : isForced ? ~0U : rank;
    }
    return four;
  }

  /// Calls visit(first, four) in every lane, for a warp's share of the row in order. Loads are
  /// issued several at a time, since one block has to hide their latency.
  template <class Visit>
  __device__ __forceinline__ void forEach(Visit visit) const {
    constexpr int kStep = 4 * kWarpSize;
    constexpr int kLoads = 4;
    const int perStep = blockDim.x / kWarpSize * kStep;
    const int share = (count + perStep - 1) / perStep * kStep;
    const int end = min((warpIndex() + 1) * share, count);
    for (int base = warpIndex() * share; base < end; base += kLoads * kStep) {
      Four loaded[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        loaded[i] = base + i * kStep < end ? from(base + i * kStep + 4 * laneIndex()) : Four{};
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        if (base + i * kStep < end)
          visit(base + i * kStep + 4 * laneIndex(), loaded[i]);
    }
  }
};

/// All above `rank` are kept, and the first `equals` of those that have it.
struct Threshold {
  uint32_t rank;
  int equals;
};

/// A block for each selector of each token.
struct TopK {
  static constexpr int kMaxThreads = 1024;
  TopKTask task;

  struct Shared {
    int histograms[kDigits][kBins];
    Threshold threshold;
    int above[kWarpSize]; // in each warp's share
    int equal[kWarpSize];
  };

  __device__ void run() const {
    const BlockLists &lists = task.out;
    const int token = blockIdx.x / lists.selectors;
    const int position = task.positions[token];
    if (position < lists.sparseFrom)
      return;
    const int count = ((((position + 1) >> task.strideShift) - 1) >> lists.shift) + 1;
    float *out = lists.lists.at(token, blockIdx.x % lists.selectors);
    const int wanted = lists.lengthAt(position);
    if (count <= wanted) {
      for (int i = threadIdx.x; i < lists.length; i += blockDim.x)
        out[i] = static_cast<float>(i < count ? i : -1);
      return;
    }
    const Ranks ranks = {task.scores + int64_t{blockIdx.x} * task.stride, count, task.keepFirst,
                         count - task.keepRecent};
    list(ranks, findThreshold(ranks, wanted), out);
    // The last bin of the first digit has the scores from 2^127 on.
    if (task.marksOverflow && sharedMemory<Shared>()->histograms[kDigits - 1][kBins - 1] > 0) {
      __syncthreads();
      if (threadIdx.x == 0)
        out[0] = NAN;
    }
  }

  __device__ Threshold findThreshold(const Ranks &ranks, int wanted) const {
    Shared &shared = *sharedMemory<Shared>();
    for (int i = threadIdx.x; i < kDigits * kBins; i += blockDim.x)
      shared.histograms[i / kBins][i % kBins] = 0;
    __syncthreads();
    Threshold threshold = {0, wanted};
#pragma unroll 1
    for (int digit = kDigits - 1; digit >= 0; --digit) {
      int *histogram = shared.histograms[digit];
      const uint32_t known = 0xFFFFFF00U << (8 * digit);
      ranks.forEach([&](int first, const Ranks::Four &four) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          if (first + i < ranks.count && (four.rank[i] & known) == threshold.rank)
            atomicAdd(histogram + (four.rank[i] >> (8 * digit) & 0xFF), 1);
      });
      __syncthreads();
      if (warpIndex() == 0)
        narrow(histogram, threshold, digit, shared.threshold);
      __syncthreads();
      threshold = shared.threshold;
    }
    return threshold;
  }

  /// Finds the bin, from the top, in which the count reaches `threshold.equals`.
  __device__ static void narrow(const int *histogram, Threshold threshold, int digit,
                                Threshold &out) {
    constexpr int kLaneBins = kBins / kWarpSize;
    const int top = kBins - 1 - laneIndex() * kLaneBins;
    int counts[kLaneBins];
    int own = 0;
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i)
      own += counts[i] = histogram[top - i];
    int left = threshold.equals - (inclusiveSum(own) - own);
#pragma unroll
    for (int i = 0; i < kLaneBins; ++i) {
      if (left > 0 && left <= counts[i])
        out = {threshold.rank | static_cast<uint32_t>(top - i) << (8 * digit), left};
      left -= counts[i];
    }
  }

  __device__ static void list(const Ranks &ranks, Threshold threshold, float *out) {
    Shared &shared = *sharedMemory<Shared>();
    // How many are above the threshold, and in the high half how many are at it.
    const auto tally = [&](const Ranks::Four &four) {
      int counts = 0;
#pragma unroll
      for (const auto rank : four.rank)
        counts += (rank > threshold.rank) + ((rank == threshold.rank) << 16);
      return counts;
    };
    int above = 0;
    int equal = 0;
    const auto add = [&](int counts) {
      above += counts & 0xFFFF;
      equal += counts >> 16;
    };
    if (blockDim.x > kWarpSize) {
      ranks.forEach([&](int, const Ranks::Four &four) { add(tally(four)); });
      above = __reduce_add_sync(kFullWarp, above);
      equal = __reduce_add_sync(kFullWarp, equal);
      if (laneIndex() == 0) {
        shared.above[warpIndex()] = above;
        shared.equal[warpIndex()] = equal;
      }
      __syncthreads();
      const bool isEarlier = laneIndex() < warpIndex();
      above = __reduce_add_sync(kFullWarp, isEarlier ? shared.above[laneIndex()] : 0);
      equal = __reduce_add_sync(kFullWarp, isEarlier ? shared.equal[laneIndex()] : 0);
    }
    ranks.forEach([&](int first, const Ranks::Four &four) {
      const int own = tally(four);
      const int upToHere = inclusiveSum(own);
      int equalBefore = equal + ((upToHere - own) >> 16);
      int slot = above + ((upToHere - own) & 0xFFFF) + min(equalBefore, threshold.equals);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (four.rank[i] > threshold.rank ||
            (four.rank[i] == threshold.rank && equalBefore++ < threshold.equals))
          out[slot++] = static_cast<float>(first + i);
      add(__shfl_sync(kFullWarp, upToHere, kWarpSize - 1));
    });
  }
};

} // namespace

void enqueue(const TopKTask &task, Queue &queue) {
  const int64_t rows = int64_t{task.tokens} * task.out.selectors;
  // Few rows are spread thin, for latency.
  const int64_t laneScores = rows <= queue.hardware.multiprocessors ? 4 : 32;
  const int64_t threads = roundUp(ceilDiv(greater(task.stride, 1), laneScores), kWarpSize);
  queue.run({.grid = blocksFor(rows),
             .block = static_cast<unsigned>(lesser(threads, TopK::kMaxThreads)),
             .sharedBytes = sizeof(TopK::Shared)},
            TopK{task});
}

} // namespace attnrt::cuda::attention
