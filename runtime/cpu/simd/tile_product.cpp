// The product behind attention scores, weighted values, block scores and the generic Gemm.

#include "runtime/cpu/simd/kernels.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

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

template <CacheType Type, int Rows, int Vectors>
[[gnu::noinline]] void multiplyColumns(const TileProduct &product, int64_t column) {
  constexpr int64_t kVectorBytes = tileOffset(Type, 0, kLanes, 0);
  F sums[Rows][Vectors];
  const float *a[Rows];
  ATTN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    a[r] = product.a[r];
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      sums[r][v] = product.accumulate ? load(product.c[r] + column + v * kLanes) : F{};
  }

  // The passes over b are strided, but together they fetch `ahead` in order, which is faster.
  const std::byte *ahead = product.ahead != nullptr ? product.ahead : product.b;
  const int64_t fetched = tileOffset(Type, product.depth.end, 0, column);
  for (int64_t k = product.depth.begin; k < product.depth.end; ++k) {
    ATTN_UNROLL
    for (int64_t line = 0; line < Vectors * kVectorBytes; line += 64)
      prefetch(ahead, fetched + tileOffset(Type, k, 0, Vectors * kLanes) + line);
    const std::byte *b = product.b + tileOffset(Type, k, column, product.stride);
    outerProduct(
        sums, [&](int v) { return loadElements<Type>(b + v * kVectorBytes, k); },
        [&](int r) { return splat(a[r][k]); }, [](F sum, F w, F x) { return fma(w, x, sum); });
  }

  ATTN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float *c = product.c[r] + column;
    ATTN_UNROLL
    for (int v = 0; v < Vectors; ++v)
      store(c + v * kLanes, sums[r][v]);
  }
}

template <CacheType Type, int Rows>
void multiplyRows(const TileProduct &product) {
  int64_t column = roundDown(product.columns.begin, kLanes);
  const int64_t end = roundUp(product.columns.end, kLanes);
  if constexpr (Rows * 4 + 4 <= kRegisters)
    for (; column + 4 * kLanes <= end; column += 4 * kLanes)
      multiplyColumns<Type, Rows, 4>(product, column);
  for (; column + 2 * kLanes <= end; column += 2 * kLanes)
    multiplyColumns<Type, Rows, 2>(product, column);
  if (column < end)
    multiplyColumns<Type, Rows, 1>(product, column);
}

} // namespace

void multiplyTile(const TileProduct &product) {
  withEnum<kLastCacheType>(product.type, [&](auto type) {
    withConstant<kProductRows>(
        product.rows, [&](auto rows) { multiplyRows<decltype(type)::value, rows>(product); });
  });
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
