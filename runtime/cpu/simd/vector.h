#pragma once

// The vector wrapper. Everything in this folder is compiled once per instruction set, into the
// namespace ATTN_TARGET. It must not instantiate inline library code: the linker could pick that
// copy for a processor that cannot run it.

#include "runtime/support/arithmetic.h"

#include <cstddef>
#include <cstdint>
#include <utility>

#if defined(ATTN_EMULATED_INTRINSICS)
#include ATTN_EMULATED_INTRINSICS
#elif defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

/// Whether there are dot products of both int16 and bf16, and conversions to them.
#define ATTN_PAIR_DOTS (ATTN_BF16_DOT && ATTN_VECTOR_BITS == 512)

#define ATTN_INLINE [[gnu::always_inline]] inline
#define ATTN_INLINE_LAMBDA __attribute__((always_inline))
/// For a loop over an array that has to stay in registers.
#define ATTN_UNROLL _Pragma("GCC unroll 16")

namespace attnrt::cpu::ATTN_TARGET {

inline constexpr int kLanes = ATTN_VECTOR_BITS / 32;

using F = float __attribute__((vector_size(kLanes * 4)));
using I = int32_t __attribute__((vector_size(kLanes * 4)));
using U = uint32_t __attribute__((vector_size(kLanes * 4)));
using Shorts = int16_t __attribute__((vector_size(kLanes * 4)));
using Halves = uint16_t __attribute__((vector_size(kLanes * 2)));

template <class T = F>
ATTN_INLINE T load(const void *source) {
  T value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
ATTN_INLINE void store(void *target, T value) {
  __builtin_memcpy(target, &value, sizeof value);
}

} // namespace attnrt::cpu::ATTN_TARGET

#if ATTN_VECTOR_BITS == 128
#include "runtime/cpu/simd/native_neon.h"
#else
#include "runtime/cpu/simd/native_x86.h"
#endif

namespace attnrt::cpu::ATTN_TARGET {

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kNan = __builtin_nanf("");

/// Calls body(std::integral_constant<int, i>) for each i below N.
template <int N, class Body>
ATTN_INLINE void repeat(Body body) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) ATTN_INLINE_LAMBDA {
    (body(std::integral_constant<int, Index>{}), ...);
  }(std::make_integer_sequence<int, N>{});
}

/// Calls body(std::integral_constant<int, count>), for a count from 1 to Most.
template <int Most, class Body>
ATTN_INLINE void withConstant(int64_t count, Body body) {
  repeat<Most>([&](auto index) ATTN_INLINE_LAMBDA {
    if (count == index + 1)
      body(std::integral_constant<int, index + 1>{});
  });
}

/// The same for a value of an enum that runs from 0 to Last.
template <auto Last, class Body>
ATTN_INLINE void withEnum(decltype(Last) value, Body body) {
  using Enum = decltype(Last);
  repeat<static_cast<int>(Last) + 1>([&](auto index) ATTN_INLINE_LAMBDA {
    if (static_cast<int>(value) == index)
      body(std::integral_constant<Enum, static_cast<Enum>(index())>{});
  });
}

/// Calls body(first, count) for each vector of a row; only the last has a count below kLanes.
template <class Body>
ATTN_INLINE void forEachVector(int64_t size, Body body) {
  int64_t first = 0;
  for (; first + kLanes <= size; first += kLanes)
    body(first, int64_t{kLanes});
  if (first < size)
    body(first, size - first);
}

/// Lanes from `count` on are 0, and their memory is not read.
ATTN_INLINE F load(const float *source, int64_t count) {
  if (count >= kLanes)
    return load(source);
  F value = {};
  __builtin_memcpy(&value, source, count * sizeof(float));
  return value;
}

ATTN_INLINE void store(float *target, F value, int64_t count) {
  if (count >= kLanes)
    store(target, value);
  else
    __builtin_memcpy(target, &value, count * sizeof(float));
}

/// Stops the compiler from regrouping or reordering a run of sums, which spills them.
template <class V>
ATTN_INLINE V inRegister(V x) {
#if defined(__x86_64__) && !defined(ATTN_EMULATED_INTRINSICS)
  asm volatile("" : "+v"(x));
#endif
  return x;
}

/// Stops the compiler from keeping copies of what this points to, which it would only spill.
ATTN_INLINE float *inMemory(float *pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// sums[r][v] = add(sums[r][v], weights(v), input(r)). It holds all the weights in registers, or
/// all the inputs if only those fit beside the sums.
template <class Sum, int Rows, int Vectors, class Weights, class Input, class Add>
ATTN_INLINE void outerProduct(Sum (&sums)[Rows][Vectors], Weights weights, Input input, Add add) {
  if constexpr (Rows < Vectors && (Rows + 1) * Vectors >= kRegisters) {
    decltype(input(0)) x[Rows];
    ATTN_UNROLL
    for (int r = 0; r < Rows; ++r)
      x[r] = input(r);
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const auto w = weights(v);
      ATTN_UNROLL
      for (int r = 0; r < Rows; ++r)
        sums[r][v] = inRegister(add(sums[r][v], w, x[r]));
    }
  } else {
    decltype(weights(0)) w[Vectors];
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      w[v] = weights(v);
    ATTN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const auto x = input(r);
      ATTN_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = add(sums[r][v], w[v], x);
    }
  }
}

ATTN_INLINE F toFloat(I x) { return __builtin_convertvector(x, F); }
ATTN_INLINE F abs(F x) { return F(U(x) & 0x7FFFFFFFU); }

ATTN_INLINE I laneIndex() {
  return []<int... Lane>(std::integer_sequence<int, Lane...>)
             ATTN_INLINE_LAMBDA { return I{Lane...}; }(std::make_integer_sequence<int, kLanes>{});
}

/// Exchanges lane i with lane i ^ Distance.
template <int Distance, class V>
ATTN_INLINE V swapLanes(V x) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) ATTN_INLINE_LAMBDA {
    return __builtin_shufflevector(x, x, (Lane ^ Distance)...);
  }(std::make_integer_sequence<int, kLanes>{});
}

inline constexpr int kLaneBits = __builtin_ctz(kLanes);

/// Transposes a square of vectors, by swapping ever larger blocks across its diagonal.
ATTN_INLINE void transpose(F (&rows)[kLanes]) {
  repeat<kLaneBits>([&](auto bit) ATTN_INLINE_LAMBDA {
    constexpr int kBlock = 1 << bit;
    const auto swapBlocks =
        [&]<int... Lane>(F &a, F &b, std::integer_sequence<int, Lane...>) ATTN_INLINE_LAMBDA {
          const F upper =
              __builtin_shufflevector(a, b, (Lane & kBlock ? kLanes + Lane - kBlock : Lane)...);
          b = __builtin_shufflevector(a, b, (Lane & kBlock ? kLanes + Lane : Lane + kBlock)...);
          a = upper;
        };
    ATTN_UNROLL
    for (int i = 0; i < kLanes; ++i)
      if ((i & kBlock) == 0)
        swapBlocks(rows[i], rows[i | kBlock], std::make_integer_sequence<int, kLanes>{});
  });
}

template <class V>
ATTN_INLINE auto sumOf(V x) {
  repeat<kLaneBits>([&](auto bit) ATTN_INLINE_LAMBDA { x += swapLanes<(1 << bit)>(x); });
  return +x[0];
}

ATTN_INLINE float maxOf(F x) {
  repeat<kLaneBits>([&](auto bit) ATTN_INLINE_LAMBDA { x = max(x, swapLanes<(1 << bit)>(x)); });
  return x[0];
}

ATTN_INLINE float fromF16(uint16_t value) {
  const uint16_t bits[kLanes] = {value};
  return loadF16(bits)[0];
}

ATTN_INLINE F loadBf16(const void *source) { return F(loadU16(source) << 16); }

ATTN_INLINE void storeBf16(void *target, F x) {
  const U bits = U(x);
  const U rounded = (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
  const U quietNan = (bits >> 16) | 0x40U;
  store(target, __builtin_convertvector(I(abs(x)) > 0x7F800000 ? quietNan : rounded, Halves));
}

#if ATTN_PAIR_DOTS
/// Each lane has the low half of `even`'s, and then of `odd`'s.
ATTN_INLINE U pairLowHalves(U even, U odd) {
  return [&]<int... Half>(std::integer_sequence<int, Half...>) ATTN_INLINE_LAMBDA {
    return U(__builtin_shufflevector(Shorts(even), Shorts(odd),
                                     (Half % 2 == 0 ? Half : 2 * kLanes + Half - 1)...));
  }(std::make_integer_sequence<int, 2 * kLanes>{});
}

/// Each lane has `even`'s and then `odd`'s, in bf16.
ATTN_INLINE U pairBf16(F even, F odd) {
  const Shorts both = joinAsBf16(even, odd);
  return [&]<int... Half>(std::integer_sequence<int, Half...>) ATTN_INLINE_LAMBDA {
    return U(__builtin_shufflevector(both, both, (Half % 2 * kLanes + Half / 2)...));
  }(std::make_integer_sequence<int, 2 * kLanes>{});
}
#endif

/// Stores the low byte of each lane.
ATTN_INLINE void storeBytes(void *target, I x) {
  using Bytes = int8_t __attribute__((vector_size(kLanes)));
  store(target, __builtin_convertvector(x, Bytes));
}

/// Into the L2 cache, which can have more misses in flight than the L1. The address may be past any
/// buffer, hence an integer.
ATTN_INLINE void prefetch(const void *base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void *>(reinterpret_cast<uintptr_t>(base) + offset), 0,
                     2);
}

enum class Access : uint8_t { Read, Write };

/// Into the L1 cache, for rows that lie too far apart for the processor to foresee.
template <Access Kind>
ATTN_INLINE void prefetchRow(const void *row, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += 64)
    __builtin_prefetch(static_cast<const std::byte *>(row) + offset, Kind == Access::Write ? 1 : 0);
}

} // namespace attnrt::cpu::ATTN_TARGET
