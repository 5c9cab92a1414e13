// Made from dialects/attn/*.td by `cmake --build build -t generated`. Do not edit.

/// A query's keys: all so far, the last `window`, `moba`'s or `positions`.
enum class AttentionKernel : uint8_t { Dense, Swa, Moba, Dsa };
enum class CacheStream : uint8_t { Keys, Values };
enum class CacheType : uint8_t { F32, F16, BF16, Q8, Q4 };
enum class ExpertScore : uint8_t { Softmax, Sigmoid };
enum class WeightType : uint8_t { F32, F16, BF16, Q8, Q6, Q5, Q4 };
enum class BinaryKind : uint8_t { Add, Mul };
/// A group's rank is that of its best expert, or the sum of its best two.
enum class GroupScore : uint8_t { Best, BestTwo };
enum class UnaryKind : uint8_t { Scale, Silu };

inline constexpr CacheType kLastCacheType = CacheType::Q4;

[[gnu::always_inline]] constexpr Encoding encodingOf(CacheType type) {
  switch (type) {
  case CacheType::F32:
    return {"f32", 32, false, 1};
  case CacheType::F16:
    return {"f16", 16, false, 1};
  case CacheType::BF16:
    return {"bf16", 16, false, 1};
  case CacheType::Q8:
    return {"q8", 8, true, 1};
  case CacheType::Q4:
    return {"q4", 4, true, 1};
  }
  return {};
}

inline constexpr WeightType kLastWeightType = WeightType::Q4;

[[gnu::always_inline]] constexpr Encoding encodingOf(WeightType type) {
  switch (type) {
  case WeightType::F32:
    return {"f32", 32, false, 1};
  case WeightType::F16:
    return {"f16", 16, false, 1};
  case WeightType::BF16:
    return {"bf16", 16, false, 2};
  case WeightType::Q8:
    return {"q8", 8, true, 64};
  case WeightType::Q6:
    return {"q6", 6, true, 64};
  case WeightType::Q5:
    return {"q5", 5, true, 64};
  case WeightType::Q4:
    return {"q4", 4, true, 64};
  }
  return {};
}
