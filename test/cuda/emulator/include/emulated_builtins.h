// The names that nvcc predefines, for kernels compiled as C++.

#pragma once

#include "test/cuda/emulator/intrinsics.h"

#include <cuda_runtime_api.h>
#include <vector_functions.h>

#include <bit>
#include <climits>
#include <cstring>
#include <math.h> // NOLINT(modernize-deprecated-headers): kernels call these without std::
#include <type_traits>

// NOLINTBEGIN(bugprone-reserved-identifier)

// Inlining everything would only slow the build.
#undef __forceinline__
#define __forceinline__ inline
// Static shared memory would escape the checks.
#undef __shared__
#define __shared__ use_sharedMemory_instead

#define threadIdx (::attnrt::emulator::threadIndex())
#define blockIdx (::attnrt::emulator::blockIndex())
#define blockDim (::attnrt::emulator::blockSize())
#define gridDim (::attnrt::emulator::gridSize())

namespace attnrt::emulator {

template <class T>
uint64_t bitsOf(T value) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
T shuffled(Shuffle mode, unsigned mask, T value, int operand, int width) {
  const uint64_t bits = shuffle(mode, mask, bitsOf(value), operand, width);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

// The host's atomic accesses are not instrumented, so they do not count as plain ones.
template <class T, class Update>
T atomically(T *address, Update update) {
  noteAtomic(address, sizeof(T));
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  T updated = update(old);
  __atomic_store(address, &updated, __ATOMIC_RELAXED);
  return old;
}

template <class T>
void checkAligned(const void *address) {
  if (reinterpret_cast<uintptr_t>(address) % alignof(T) != 0)
    misaligned(address, alignof(T));
}

using Site = std::source_location;
template <class T>
using Same = std::type_identity_t<T>;

namespace builtins {

inline void __syncthreads(Site site = Site::current()) { syncBlock(false, site); }
inline int __syncthreads_count(int p, Site site = Site::current()) { return syncBlock(p, site); }
inline int __syncthreads_and(int p, Site site = Site::current()) { return !syncBlock(!p, site); }
inline void __syncwarp(unsigned mask = ~0U) { syncWarp(mask); }
inline void __threadfence() { fence(); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return shuffled(Shuffle::Index, mask, value, lane, width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  return shuffled(Shuffle::Up, mask, value, distance, width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  return shuffled(Shuffle::Down, mask, value, distance, width);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  return shuffled(Shuffle::Xor, mask, value, bits, width);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) { return ballot(mask, predicate); }
inline int __any_sync(unsigned mask, int predicate) { return ballot(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return ballot(mask, !predicate) == 0; }
template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return matchAny(mask, bitsOf(value));
}
template <std::integral T>
T __reduce_add_sync(unsigned mask, T value) {
  return static_cast<T>(reduce(Reduction::Add, mask, value));
}
template <std::integral T>
T __reduce_min_sync(unsigned mask, T value) {
  return static_cast<T>(reduce(Reduction::Min, mask, value));
}

template <class T>
T atomicAdd(T *address, Same<T> value) {
  return atomically(address, [=](T old) { return old + value; });
}
template <std::integral T>
T atomicOr(T *address, Same<T> value) {
  return atomically(address, [=](T old) { return old | value; });
}
template <class T>
T atomicExch(T *address, Same<T> value) {
  return atomically(address, [=](T) { return value; });
}

template <class T>
T __ldcg(const T *address) {
  checkAligned<T>(address);
  return *address;
}
template <class T>
T __ldg(const T *address) {
  noteReadOnly(address, sizeof(T));
  return __ldcg(address);
}

template <std::integral T>
T __dp4a(T a, Same<T> b, Same<T> c) {
  using Byte = std::conditional_t<std::is_signed_v<T>, int8_t, uint8_t>;
  for (int shift = 0; shift < 32; shift += 8)
    c += static_cast<Byte>(a >> shift) * static_cast<Byte>(b >> shift);
  return c;
}

// CUDA Math API, "Integer Intrinsics": only three bits of each selector count.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= static_cast<unsigned>(bytes >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }

inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline int __float2int_rn(float x) {
  return x != x ? 0 : x >= 0x1p31F ? INT_MAX : x <= -0x1p31F ? INT_MIN : static_cast<int>(rintf(x));
}

// These are never contracted with their neighbours.
[[gnu::noinline]] inline float __fmul_rn(float a, float b) { return a * b; }
[[gnu::noinline]] inline float __fadd_rn(float a, float b) { return a + b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// The C library declares a function of this name, but does not export it.
#define __expf expf

template <class A, class B, class T = decltype(A{} + B{})>
T min(A a, B b) {
  if constexpr (std::is_floating_point_v<T>)
    return fmin(a, b);
  else
    return T(a) < T(b) ? a : b;
}
template <class A, class B, class T = decltype(A{} + B{})>
T max(A a, B b) {
  if constexpr (std::is_floating_point_v<T>)
    return fmax(a, b);
  else
    return T(a) > T(b) ? a : b;
}

} // namespace builtins
} // namespace attnrt::emulator

using namespace attnrt::emulator::builtins;

// NOLINTEND(bugprone-reserved-identifier)
