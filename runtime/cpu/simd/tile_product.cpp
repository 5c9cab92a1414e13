// The product behind attention scores, weighted values, block scores and the generic Gemm.

#include "runtime/cpu/simd/tile_product.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

template <CacheType Type>
struct Floats {
  using Sum = F;
  ATTN_INLINE static F add(F sum, F b, F a) { return fma(b, a, sum); }

  template <int Vectors, class Step>
  ATTN_INLINE static void forEachRow(const TileProduct &product, int64_t column, Step step) {
    constexpr int64_t kVectorBytes = tileOffset(Type, 0, kLanes, 0);
    // The passes over b are strided, but together they fetch `ahead` in order, which is faster.
    const std::byte *ahead = product.ahead != nullptr ? product.ahead : product.b;
    const int64_t fetched = tileOffset(Type, product.depth.end, 0, column);
    for (int64_t k = product.depth.begin; k < product.depth.end; ++k) {
      ATTN_UNROLL
      for (int64_t line = 0; line < Vectors * kVectorBytes; line += 64)
        prefetch(ahead, fetched + tileOffset(Type, k, 0, Vectors * kLanes) + line);
      const std::byte *b = product.b + tileOffset(Type, k, column, product.stride);
      step(k, [&](int v) { return loadElements<Type>(b + v * kVectorBytes, k); });
    }
  }
};

} // namespace

void multiplyTile(const TileProduct &product) {
  withEnum<kLastCacheType>(product.type, [&](auto type) { multiplyWith<Floats<type>>(product); });
}

void widenTile(CacheType type, const std::byte *b, int64_t rows, int64_t stride,
               const std::byte *ahead, float *out) {
  withEnum<kLastCacheType>(type, [&](auto constant) {
    constexpr CacheType kType = decltype(constant)::value;
    for (int64_t k = 0; k < rows; ++k)
      for (int64_t column = 0; column < stride; column += kLanes) {
        const int64_t offset = tileOffset(kType, k, column, stride);
        prefetch(ahead, offset);
        store(out + k * stride + column, loadElements<kType>(b + offset, k));
      }
  });
}

void widenRow(CacheType type, const std::byte *b, int64_t row, int64_t stride, Affine affine,
              const std::byte *ahead, float *out) {
  withEnum<kLastCacheType>(type, [&](auto constant) {
    constexpr CacheType kType = decltype(constant)::value;
    const std::byte *elements = b + tileOffset(kType, row, 0, stride);
    for (int64_t first = 0; first < stride; first += kRowPadding) {
      prefetch(ahead, tileOffset(kType, 0, first, 0));
      ATTN_UNROLL
      for (int64_t column = first; column < first + kRowPadding; column += kLanes) {
        const F x = loadElements<kType>(elements + tileOffset(kType, 0, column, 0), row);
        store(out + column,
              isQuantised(kType) ? fma(x, splat(affine.scale), splat(affine.zero)) : x);
      }
    }
  });
}

} // namespace attnrt::cpu::ATTN_TARGET
