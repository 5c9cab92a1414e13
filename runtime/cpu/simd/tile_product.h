#pragma once

#include "runtime/cpu/simd/kernels.h"

// The loops of a TileProduct, for any Arithmetic. That has the type of a Sum, add(sum, b, a), and
// forEachRow<Vectors>(product, column, step), which calls step(k, vectors of b) down the depth.
namespace attnrt::cpu::ATTN_TARGET {

template <CacheType Type>
ATTN_INLINE F loadElements(const std::byte *source, int64_t row) {
  if constexpr (Type == CacheType::F32)
    return load(source);
  else if constexpr (Type == CacheType::F16)
    return loadF16(source);
  else if constexpr (Type == CacheType::BF16)
    return loadBf16(source);
  else if constexpr (Type == CacheType::Q8)
    return toFloat(loadI8(source));
  else {
    static_assert(Type == CacheType::Q4);
    return toFloat(I(U(loadI8(source)) << U(splat(28 - static_cast<int32_t>(row & 1) * 4))) >> 28);
  }
}

template <class Arithmetic, int Rows, int Vectors, class Product>
[[gnu::noinline]] void multiplyColumns(const Product &product, int64_t column) {
  using Sum = typename Arithmetic::Sum;
  Sum sums[Rows][Vectors];
  const float *a[Rows];
  ATTN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    a[r] = product.a[r];
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      sums[r][v] = product.accumulate ? load<Sum>(product.c[r] + column + v * kLanes) : Sum{};
  }

  Arithmetic::template forEachRow<Vectors>(
      product, column, [&](int64_t k, auto b) ATTN_INLINE_LAMBDA {
        outerProduct(
            sums, b, [&](int r) { return splat(load<float>(a[r] + k)); },
            [](Sum sum, F w, F x) { return Arithmetic::add(sum, w, x); });
      });

  ATTN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float *c = product.c[r] + column;
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      store(c + v * kLanes, sums[r][v]);
  }
}

template <class Arithmetic, class Product>
ATTN_INLINE void multiplyWith(const Product &product) {
  withConstant<kProductRows>(product.rows, [&](auto rows) {
    int64_t column = roundDown(product.columns.begin, kLanes);
    const int64_t end = roundUp(product.columns.end, kLanes);
    if constexpr (rows * 4 + 4 <= kRegisters)
      for (; column + 4 * kLanes <= end; column += 4 * kLanes)
        multiplyColumns<Arithmetic, rows, 4>(product, column);
    for (; column + 2 * kLanes <= end; column += 2 * kLanes)
      multiplyColumns<Arithmetic, rows, 2>(product, column);
    if (column < end)
      multiplyColumns<Arithmetic, rows, 1>(product, column);
  });
}

} // namespace attnrt::cpu::ATTN_TARGET
