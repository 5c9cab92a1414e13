#include "runtime/plan/fields.h"

namespace attnrt {
namespace {

std::string shapeText(std::span<const int64_t> shape) {
  std::vector<Extent> extents;
  for (const int64_t size : shape)
    extents.push_back({size});
  return toString(extents);
}

} // namespace

Result<const PlanWeight *> findWeight(const PlanInfo &info, std::string_view field, int index,
                                      bool packed) {
  ATTN_TRY(checkIndex(field, index, std::ssize(info.weights), "weights"));
  const PlanWeight &weight = info.weights[index];
  if (weight.packed != packed)
    return fail("`{}` ({}) must have the {} layout", field, weight.name,
                packed ? "Panels" : "Dense");
  return &weight;
}

Status checkShape(std::string_view field, const PlanWeight &weight,
                  std::initializer_list<int64_t> shape) {
  if (!std::ranges::equal(weight.shape, shape))
    return fail("`{}` ({}) has shape {}, expected {}", field, weight.name, shapeText(weight.shape),
                shapeText(shape));
  return {};
}

} // namespace attnrt
