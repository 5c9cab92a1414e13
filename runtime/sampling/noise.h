#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define ATTN_ALSO_ON_GPU __host__ __device__
#else
#define ATTN_ALSO_ON_GPU
#endif

// The Gumbel noise of a random draw, which a GPU and the host must agree on.
namespace attnrt {

/// Ids have their noise in blocks of so many.
inline constexpr uint64_t kNoiseBlock = 64;

/// SplitMix64's output for the `index`th state after `key`.
ATTN_ALSO_ON_GPU inline uint64_t randomBits(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

ATTN_ALSO_ON_GPU inline uint64_t noiseKey(uint64_t seed, int64_t position) {
  return randomBits(randomBits(seed, 0), position);
}

/// The noise of one block at one position: minus the logarithms of independent waiting times.
///
/// The shortest of those is drawn first, with its place, and the others as what they wait beyond
/// it. One hash thus bounds a whole block, and few blocks need any more.
class BlockNoise {
public:
  ATTN_ALSO_ON_GPU BlockNoise(uint64_t key, uint64_t block) : bits_(randomBits(key, block)) {}

  /// No lane has more. With z leading zeros, the shortest wait is above 2^-(z + 1) / 64.
  ATTN_ALSO_ON_GPU float bound() const {
#ifdef __CUDA_ARCH__
    const int zeros = __clzll(static_cast<long long>(bits_));
#else
    const int zeros = bits_ == 0 ? 64 : __builtin_clzll(bits_);
#endif
    return static_cast<float>(zeros + 7) * 0.6932F; // a little more than ln 2
  }

  ATTN_ALSO_ON_GPU double at(uint64_t lane) const {
    const double beyond = lane == bits_ % kNoiseBlock ? 0 : waitingTime(randomBits(bits_, lane));
    return -log(waitingTime(bits_) / kNoiseBlock + beyond);
  }

private:
  /// Exponential with mean 1, and above `bits` as a fraction of 2^64.
  ATTN_ALSO_ON_GPU static double waitingTime(uint64_t bits) {
    return -log1p(-(static_cast<double>(bits >> 12) + 0.5) * 0x1p-52);
  }

  uint64_t bits_;
};

} // namespace attnrt
