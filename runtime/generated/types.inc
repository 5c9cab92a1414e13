// Made from dialects/attn/*.td by `cmake --build build -t generated`. Do not edit.

/// A query's keys: all so far, the last `window`, `moba`'s, `positions` or `sketch`'s.
enum class AttentionKernel : uint8_t { Dense, Swa, Moba, Dsa, Sketch };
enum class CacheStream : uint8_t { Keys, Values };
enum class CacheType : uint8_t { F32, F16, BF16, Q8, Q4 };
enum class ExpertScore : uint8_t { Softmax, Sigmoid, SqrtSoftplus };
enum class GateFunction : uint8_t { Silu, Gelu, Sigmoid, Relu, Drelu };
enum class WeightType : uint8_t { F32, F16, BF16, Q8, Q6, Q5, Q4, Q4N, Q3, Int4, Uint4, Nl4, Fp4, Int5, Uint5 };
enum class BinaryKind : uint8_t { Add, Mul };
/// A group's rank is that of its best expert, or the sum of its best two.
enum class GroupScore : uint8_t { Best, BestTwo };
enum class UnaryKind : uint8_t { Scale, Silu, SoftCap, Relu, Gelu };

inline constexpr CacheType kLastCacheType = CacheType::Q4;

[[gnu::always_inline]] constexpr Encoding encodingOf(CacheType type) {
  switch (type) {
  case CacheType::F32:
    return {"f32", 32, false, 1, false, 0, false, 32, false, {}};
  case CacheType::F16:
    return {"f16", 16, false, 1, false, 0, false, 16, false, {}};
  case CacheType::BF16:
    return {"bf16", 16, false, 1, false, 0, false, 16, false, {}};
  case CacheType::Q8:
    return {"q8", 8, true, 1, false, 0, false, 8, false, {}};
  case CacheType::Q4:
    return {"q4", 4, true, 1, false, 0, false, 4, false, {}};
  }
  return {};
}

inline constexpr WeightType kLastWeightType = WeightType::Uint5;

[[gnu::always_inline]] constexpr Encoding encodingOf(WeightType type) {
  switch (type) {
  case WeightType::F32:
    return {"f32", 32, false, 1, false, 0, false, 32, false, {}};
  case WeightType::F16:
    return {"f16", 16, false, 1, false, 0, false, 16, false, {}};
  case WeightType::BF16:
    return {"bf16", 16, false, 2, false, 0, false, 16, false, {}};
  case WeightType::Q8:
    return {"q8", 8, true, 64, true, 16, false, 8, false, {}};
  case WeightType::Q6:
    return {"q6", 6, true, 64, true, 16, false, 6, false, {}};
  case WeightType::Q5:
    return {"q5", 5, true, 64, true, 16, false, 5, false, {}};
  case WeightType::Q4:
    return {"q4", 4, true, 64, true, 16, false, 4, false, {}};
  case WeightType::Q4N:
    return {"q4n", 4, true, 64, true, 16, false, 6, true, {-32, -25, -20, -16, -12, -9, -6, -3, 0, 3, 6, 9, 12, 16, 20, 27}};
  case WeightType::Q3:
    return {"q3", 3, true, 64, true, 16, false, 6, true, {-32, -20, -12, -5, 1, 7, 15, 25}};
  case WeightType::Int4:
    return {"int4", 4, true, 64, false, 16, false, 4, false, {}};
  case WeightType::Uint4:
    return {"uint4", 4, true, 64, false, 16, true, 4, false, {}};
  case WeightType::Nl4:
    return {"nl4", 4, true, 64, false, 16, false, 8, true, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
  case WeightType::Fp4:
    return {"fp4", 4, true, 64, false, 8, false, 5, true, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};
  case WeightType::Int5:
    return {"int5", 5, true, 64, false, 16, false, 5, false, {}};
  case WeightType::Uint5:
    return {"uint5", 5, true, 64, false, 16, true, 5, false, {}};
  }
  return {};
}
