// Picks tokens from logits as the host's sampler would, so that only their ids travel.

#include "runtime/cuda/tensors/strided.cuh"
#include "runtime/sampling/noise.h"

#include <cfloat>

namespace attnrt::cuda::tensors {
namespace {

/// Orders tokens by score, and then by lower id. Ids are below 2^24.
__device__ uint64_t rankOf(float score, int id) {
  const uint32_t bits = __float_as_uint(score + 0.0F);
  return uint64_t{bits >> 31 != 0 ? ~bits : bits | 0x80000000U} << 24 | (0xFFFFFF - id);
}

/// The lowest id among the block's threads with the largest value. f32 holds any id.
__device__ int idOfLargest(float value, int id) {
  const float largest = blockMax(value);
  return static_cast<int>(-blockMax(value == largest ? -static_cast<float>(id) : -INFINITY));
}

/// A random draw from one row, by a whole block. Tokens count from the rank `least` up.
struct Race {
  const float *scores;
  int count;
  RandomDraw draw;
  int bestId;

  template <class Term>
  __device__ float sumFrom(uint64_t least, Term term) const {
    float sum = 0;
#pragma unroll 4
    for (int id = threadIdx.x; id < count; id += blockDim.x)
      if (const float score = scores[id]; rankOf(score, id) >= least)
        sum += term(score);
    return blockSum(sum);
  }

  __device__ float weightFrom(uint64_t least) const {
    const float best = scores[bestId];
    return sumFrom(least, [&](float score) { return expf((score - best) / draw.temperature); });
  }

  /// By bisection, which ends as soon as a rank has just so many at or above it.
  __device__ uint64_t leastOfTopK() const {
    uint64_t low = 0, high = rankOf(scores[bestId], bestId) + 1;
    while (draw.topK > 0 && draw.topK < count && high - low > 1) {
      const uint64_t middle = low + (high - low) / 2;
      const int above = static_cast<int>(sumFrom(middle, [](float) { return 1.0F; }));
      if (above == draw.topK)
        return middle;
      (above > draw.topK ? low : high) = middle;
    }
    return low;
  }

  __device__ int winnerFrom(uint64_t least) const {
    const uint64_t key = noiseKey(draw.seed, draw.position);
    const double lightest = log(double{draw.minP});
    double leading = BlockNoise(key, bestId / kNoiseBlock).at(bestId % kNoiseBlock);
    int leader = bestId;
    const float best = scores[bestId];
    const double inverse = 1.0 / draw.temperature;
    // Few ids get past the tests in f32, and a GeForce is slow in f64.
    auto toBeat = static_cast<float>(leading);
    for (int id = threadIdx.x; id < count; id += blockDim.x) {
      const float score = scores[id];
      if (rankOf(score, id) < least)
        continue;
      const BlockNoise noise(key, id / kNoiseBlock);
      if ((score - best) / draw.temperature + noise.bound() <= toBeat)
        continue;
      const double logWeight = (double{score} - best) * inverse;
      if (const double value = logWeight + noise.at(id % kNoiseBlock);
          value > leading && logWeight >= lightest)
        leading = value, leader = id, toBeat = static_cast<float>(value);
    }
    return idOfLargest(static_cast<float>(leading), leader);
  }

  /// If top-p drops a winner it drops all below, and the rest race again.
  __device__ int run() const {
    const uint64_t least = leastOfTopK();
    int winner = winnerFrom(least);
    if (draw.topP == 1)
      return winner;
    const float kept = draw.topP * weightFrom(least);
    while (winner != bestId) {
      const uint64_t above = rankOf(scores[winner], winner) + 1;
      if (weightFrom(above) < kept)
        break;
      winner = winnerFrom(above);
    }
    return winner;
  }
};

/// A block for each row, in which it overwrites the banned logits.
struct PickTokens {
  static constexpr int kMaxThreads = 512;
  static constexpr int kLoads = 16; // in flight for each thread
  Strided logits;
  Picks picks;

  __device__ void run() const {
    const Pick pick = picks.picks[blockIdx.x];
    float *row = logits.row(pick.row);
    bool finite = true;
    for (int i = threadIdx.x; i < pick.bannedCount; i += blockDim.x) {
      const int32_t *id = picks.banned + pick.firstBanned + i;
      if (*id >= pick.limit || (i > 0 && *id == id[-1]))
        continue;
      float &banned = row[*id];
      finite &= fabsf(banned) < INFINITY;
      banned = -FLT_MAX;
    }
    __syncthreads();
    float best = -INFINITY;
    int bestId = 0;
    for (int first = threadIdx.x; first < logits.length; first += kLoads * blockDim.x) {
      float values[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        values[i] = row[min(static_cast<int>(first + i * blockDim.x), logits.length - 1)];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int id = first + i * blockDim.x;
        finite &= fabsf(values[i]) < INFINITY;
        if (values[i] > best && id < pick.limit)
          best = values[i], bestId = id;
      }
    }
    int id = idOfLargest(best, bestId);
    if (__syncthreads_and(finite) == 0)
      id = -1;
    else if (pick.draw.temperature > 0)
      id = Race{row, pick.limit, pick.draw, id}.run();
    if (threadIdx.x == 0)
      picks.results[blockIdx.x] = id;
  }
};

} // namespace

void pickTokens(const Tensor &logits, const Picks &picks, Queue &queue) {
  queue.run(
      {.grid = static_cast<unsigned>(picks.count),
       .block = threadsFor(ceilDiv(rowLength(logits), PickTokens::kLoads), PickTokens::kMaxThreads),
       .sharedBytes = kReductionBytes},
      PickTokens{&logits, picks});
}

} // namespace attnrt::cuda::tensors
