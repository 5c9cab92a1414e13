// XXH3's long form, from its specification. The library has no call for a part of it, and uses only
// the vectors that it is compiled for.

#include "runtime/plan/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

namespace attnrt {
namespace {

constexpr int64_t kStripeBytes = 64;
constexpr int64_t kBlockStripes = StagedChecksum::kBlockBytes / kStripeBytes;
// Where in the secret each stage finds its key.
constexpr int64_t kStripeKeyStep = 8;
constexpr int64_t kMixKey = 128;
constexpr int64_t kLastStripeKey = 121;
constexpr int64_t kMergeKey = 11;

constexpr uint64_t kPrime32 = 0x9E3779B1;
constexpr uint64_t kPrime64 = 0x9E3779B185EBCA87;
constexpr StagedChecksum::Sum kFirstState = {
    0xC2B2AE3D,         kPrime64,   0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
    0x85EBCA77C2B2AE63, 0x85EBCA77, 0x27D4EB2F165667C5, kPrime32};

const std::byte *secret() {
  static const auto kSecret = [] {
    std::array<std::byte, XXH3_SECRET_DEFAULT_SIZE> bytes = {};
    XXH3_generateSecret_fromSeed(bytes.data(), 0);
    return bytes;
  }();
  return kSecret.data();
}

/// In a struct, which is passed alike whatever vectors a function is compiled for.
struct Stripe {
  uint64_t lanes __attribute__((vector_size(kStripeBytes)));
};

[[gnu::always_inline]] inline Stripe stripeAt(const void *address) {
  Stripe stripe;
  std::memcpy(&stripe, address, sizeof stripe);
  return stripe;
}

/// A local copy, which stays in registers or is at least aligned.
using Keys = std::array<Stripe, kBlockStripes>;

[[gnu::always_inline]] inline Keys keysAt(const std::byte *secret) {
  Keys keys;
#pragma GCC unroll 16
  for (int64_t i = 0; i < kBlockStripes; ++i)
    keys[i] = stripeAt(secret + i * kStripeKeyStep);
  return keys;
}

[[gnu::always_inline]] inline Stripe sumOf(const std::byte *stripes, int64_t count,
                                           const Stripe *keys) {
  Stripe products = {};
  Stripe plain = {};
#pragma GCC unroll 16
  for (int64_t i = 0; i < count; ++i) {
    const Stripe data = stripeAt(stripes + i * kStripeBytes);
    const Stripe keyed = {data.lanes ^ keys[i].lanes};
    products.lanes += (keyed.lanes & 0xFFFFFFFF) * (keyed.lanes >> 32);
    plain.lanes += data.lanes;
  }
  return {products.lanes +
          __builtin_shufflevector(plain.lanes, plain.lanes, 1, 0, 3, 2, 5, 4, 7, 6)};
}

/// Calls take(index, sum) for each of `count` blocks.
[[gnu::always_inline]] inline void sumBlocks(const std::byte *blocks, int64_t count, auto take) {
  const Keys keys = keysAt(secret());
  for (int64_t i = 0; i < count; ++i)
    take(i, sumOf(blocks + i * StagedChecksum::kBlockBytes, kBlockStripes, keys.data()));
}

[[gnu::always_inline]] inline void mixInto(Stripe &state, const Stripe &sum, const Stripe &key) {
  state.lanes += sum.lanes;
  state.lanes = (state.lanes ^ (state.lanes >> 47) ^ key.lanes) * kPrime32;
}

#if defined(__x86_64__)
[[gnu::target("avx512f,avx512dq")]] void withAvx512(auto body) { body(); }
[[gnu::target("avx2")]] void withAvx2(auto body) { body(); }
#endif

/// `body` must be always_inline, so that it is compiled once for each width.
void withWidestVectors(auto body) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512dq"))
    return withAvx512(body);
  if (__builtin_cpu_supports("avx2"))
    return withAvx2(body);
#endif
  body();
}

} // namespace

StagedChecksum::StagedChecksum(std::span<const std::byte> bytes)
    : bytes_(bytes), state_(kFirstState) {}

void StagedChecksum::sum(int64_t first, std::span<Sum> sums) const {
  const std::byte *blocks = bytes_.data() + first * kBlockBytes;
  withWidestVectors([=]() __attribute__((always_inline)) {
    sumBlocks(blocks, std::ssize(sums),
              [&](int64_t i, const Stripe &sum) __attribute__((always_inline)) {
                std::memcpy(sums[i].data(), &sum, sizeof sum);
              });
  });
}

void StagedChecksum::sumAndMix(int64_t count) {
  withWidestVectors([&]() __attribute__((always_inline)) {
    const Stripe key = stripeAt(secret() + kMixKey);
    Stripe state = stripeAt(state_.data());
    sumBlocks(bytes_.data() + mixed_ * kBlockBytes, count,
              [&](int64_t, const Stripe &sum)
                  __attribute__((always_inline)) { mixInto(state, sum, key); });
    std::memcpy(state_.data(), &state, sizeof state);
  });
  mixed_ += count;
}

void StagedChecksum::mix(std::span<const Sum> sums) {
  withWidestVectors([&]() __attribute__((always_inline)) {
    const Stripe key = stripeAt(secret() + kMixKey);
    Stripe state = stripeAt(state_.data());
    for (const Sum &sum : sums)
      mixInto(state, stripeAt(sum.data()), key);
    std::memcpy(state_.data(), &state, sizeof state);
  });
  mixed_ += std::ssize(sums);
}

uint64_t StagedChecksum::finish() const {
  const std::span<const std::byte> rest = bytes_.subspan(blocks() * kBlockBytes);
  const Stripe lastKey = stripeAt(secret() + kLastStripeKey);
  const Stripe state = {
      stripeAt(state_.data()).lanes +
      sumOf(rest.data(), (std::ssize(rest) - 1) / kStripeBytes, keysAt(secret()).data()).lanes +
      sumOf(bytes_.last(kStripeBytes).data(), 1, &lastKey).lanes};
  const Stripe keyed = {state.lanes ^ stripeAt(secret() + kMergeKey).lanes};
  uint64_t hash = bytes_.size() * kPrime64;
  for (int lane = 0; lane < 8; lane += 2) {
    const __uint128_t product = __uint128_t{keyed.lanes[lane]} * keyed.lanes[lane + 1];
    hash += static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  hash = (hash ^ (hash >> 37)) * 0x165667919E3779F9;
  return hash ^ (hash >> 32);
}

uint64_t checksum(std::span<const std::byte> bytes) {
  if (std::ssize(bytes) <= StagedChecksum::kBlockBytes)
    return XXH3_64bits(bytes.data(), bytes.size());
  StagedChecksum staged(bytes);
  staged.sumAndMix(staged.blocks());
  return staged.finish();
}

} // namespace attnrt
