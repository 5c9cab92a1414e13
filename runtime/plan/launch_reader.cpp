#include "runtime/plan/launch_reader.h"

#include <cmath>

namespace attnrt {
namespace {

/// Whether the dimensions nest, in some order: each one's stride steps over all of those inside it.
/// Then no two elements share an address, in any step.
bool stridesNest(const View &view) {
  std::array<int, kMaxRank> order = {0, 1, 2, 3};
  const auto dimensions = std::span(order).first(view.rank);
  const auto nestInThisOrder = [&] {
    Extent inside;
    for (size_t level = dimensions.size(); level-- > 0;) {
      const int axis = dimensions[level];
      if (view.shape[axis] == Extent{1})
        continue;
      if (!view.strides[axis].covers(inside))
        return false;
      inside = view.strides[axis] * view.shape[axis];
    }
    return true;
  };
  while (!nestInThisOrder())
    if (!std::ranges::next_permutation(dimensions).found)
      return false;
  return true;
}

Matrix firstMatrix(const PlanWeight &packed) {
  return {packed.data.data(), packed.type, packed.shape[packed.shape.size() - 2],
          packed.shape.back(), packed.byRows};
}

} // namespace

void LaunchReader::check(const Status &status) {
  if (status_)
    status_ = status;
}

bool LaunchReader::tensor(std::string_view field, int index, const Tensor *&member) {
  check(checkIndex(field, index, std::ssize(program_.views), "views"));
  if (failed())
    return false;
  member = &program_.tensors[index];
  fields_.push_back({.member = keyOf(member), .field = field, .view = &program_.views[index]});
  return true;
}

void LaunchReader::expectUnitStride(std::string_view field, int index) {
  const View &view = program_.views[index];
  require(view.strides[view.rank - 1] == Extent{1}, "the last stride of `{}` is not 1", field);
}

void LaunchReader::stridedInput(std::string_view field, int index, const Tensor *&member) {
  if (!tensor(field, index, member))
    return;
  const int slot = program_.views[index].slot;
  require(written_.slots[slot], "`{}` is in slot {}, which nothing has written yet", field, slot);
  launch_.inputs.push_back(index);
}

void LaunchReader::input(std::string_view field, int index, const Tensor *&member) {
  stridedInput(field, index, member);
  if (!failed())
    expectUnitStride(field, index);
}

void LaunchReader::output(std::string_view field, int index, const Tensor *&member) {
  if (!tensor(field, index, member))
    return;
  const View &out = program_.views[index];
  expectUnitStride(field, index);
  require(stridesNest(out), "the strides of `out` make it overlap itself");
  for (const int input : launch_.inputs) {
    const View &view = program_.views[input];
    require(view.slot != out.slot, "`out` shares slot {} with an input", view.slot);
    // A launch with an empty output is skipped, so that no kernel meets an empty tensor.
    require(!usesOutputs(view.shape) || usesOutputs(out.shape),
            "an input's shape uses R, which may be 0, but that of `out` does not");
  }
  launch_.output = index;
}

void LaunchReader::residual(std::string_view field, int index, const Tensor *&member) {
  input(field, index, member);
  if (failed() || program_.views[index].slot != program_.views[launch_.output].slot)
    return;
  require(program_.views[index] == program_.views[launch_.output],
          "`{}` shares a slot with `out` but is not the same view", field);
  member = &program_.tensors[launch_.output];
}

bool LaunchReader::layer(std::string_view field, int index, CacheLayer &member, bool isRecurrent) {
  check(checkIndex(field, index, std::ssize(program_.layers), "cache layers"));
  if (!failed())
    member = program_.layers[index];
  require(member.isRecurrent() == isRecurrent, "cache layer {} is {}recurrent", index,
          isRecurrent ? "not " : "");
  return !failed();
}

void LaunchReader::layerToAppend(std::string_view field, int index, CacheLayer &member) {
  if (!layer(field, index, member))
    return;
  require(!written_.layers[index], "cache layer {} already has a CacheAppend", index);
  written_.layers[index] = true;
}

void LaunchReader::layerToRead(std::string_view field, int index, CacheLayer &member) {
  if (layer(field, index, member))
    require(written_.layers[index], "it reads cache layer {} before any CacheAppend to it", index);
}

void LaunchReader::recurrentLayer(std::string_view field, int index, CacheLayer &member) {
  if (!layer(field, index, member, true))
    return;
  require(!written_.layers[index], "cache layer {} is the state of an earlier launch", index);
  written_.layers[index] = true;
}

const PlanWeight *LaunchReader::weightAt(std::string_view field, int index, bool packed,
                                         const void *member) {
  const Result<const PlanWeight *> weight = findWeight(info_, field, index, packed);
  if (!weight) {
    check(weight.error());
    return nullptr;
  }
  fields_.push_back({.member = member, .field = field, .weight = *weight});
  return *weight;
}

void LaunchReader::weight(std::string_view field, int index, const float *&member) {
  if (const PlanWeight *weight = weightAt(field, index, false, keyOf(member)))
    member = reinterpret_cast<const float *>(weight->data.data());
}

void LaunchReader::neurons(std::string_view field, int index, Matrix &member) {
  if (const PlanWeight *weight = weightAt(field, index, true, keyOf(member)))
    member = firstMatrix(*weight);
}

void LaunchReader::weight(std::string_view field, int index, Matrix &member) {
  neurons(field, index, member);
  require(!member.byRows, "`{}` must have the Panels layout", field);
}

void LaunchReader::weight(std::string_view field, int index, MatrixStack &member) {
  if (const PlanWeight *weight = weightAt(field, index, true, keyOf(member)))
    member = {firstMatrix(*weight), weight->shape.front()};
  require(!member.first.byRows, "`{}` must have the Panels layout", field);
}

void LaunchReader::number(std::string_view field, float value, float &member) {
  require(std::isfinite(value), "`{}` is not finite", field);
  member = value;
}

void LaunchReader::epsilon(std::string_view field, float value, float &member) {
  number(field, value, member);
  require(value >= 0, "`{}` is negative", field);
}

void LaunchReader::numbers(std::string_view field, const flatbuffers::Vector<float> *values,
                           const float *&member) {
  fields_.push_back({.member = keyOf(member), .field = field, .length = sizeOf(values)});
  if (values == nullptr)
    return;
  member = values->data();
  require(std::all_of(values->begin(), values->end(), [](float x) { return std::isfinite(x); }),
          "`{}` is not finite", field);
}

void LaunchReader::sketch(std::string_view, const fb::Sketch *entry, Sketch &member) {
  if (entry != nullptr)
    member = {.keys = entry->keys(),
              .prefillKeys = entry->prefill_keys(),
              .oneIn = entry->one_in(),
              .denseBelow = entry->dense_below(),
              .prefillDenseBelow = entry->prefill_dense_below(),
              .keepFirst = entry->keep_first(),
              .keepRecent = entry->keep_recent()};
}

void LaunchReader::moba(std::string_view field, const fb::Moba *entry, Moba &member) {
  if (entry == nullptr)
    return;
  const auto budget = [&](std::string_view phase, const fb::MobaBudget *stored) {
    require(stored != nullptr, "`{}` has no `{}` budget", field, phase);
    return stored == nullptr ? MobaBudget() : MobaBudget{stored->top_k(), stored->dense_below()};
  };
  member = {.prefill = budget("prefill", entry->prefill()),
            .decode = budget("decode", entry->decode()),
            .keepFirst = entry->keep_first(),
            .keepRecent = entry->keep_recent(),
            .perHead = entry->per_head()};
  fields_.push_back({.member = keyOf(member), .field = field, .checked = true});
}

LaunchReader::Resolved LaunchReader::find(const void *member) {
  const auto found = std::ranges::find(fields_, member, &Resolved::member);
  if (found == fields_.end())
    return {};
  found->checked = true;
  return *found;
}

int64_t LaunchReader::constant(TensorMember tensor, int dimension) {
  const Extent size = view(tensor).shape[dimension];
  require(size.degree() == 0, "dimension {} of `{}` must be the same in every step", dimension,
          fieldOf(tensor));
  return size.factor;
}

void LaunchReader::expectRank(TensorMember tensor, int least, int most) {
  const int rank = view(tensor).rank;
  require(tensor == nullptr || (rank >= least && rank <= most), "`{}` has rank {}, expected {}",
          fieldOf(tensor), rank, std::clamp(rank, least, most));
}

void LaunchReader::expectShape(TensorMember tensor, std::span<const Extent> expected) {
  if (tensor != nullptr && !std::ranges::equal(shape(tensor), expected))
    check(fail("`{}` has shape {}, expected {}", fieldOf(tensor), toString(shape(tensor)),
               toString(expected)));
}

void LaunchReader::expectWeight(const void *member, std::initializer_list<int64_t> expected) {
  if (const Resolved resolved = find(member); resolved.weight != nullptr)
    check(checkShape(resolved.field, *resolved.weight, expected));
}

Status LaunchReader::finish() {
  for (const Resolved &resolved : fields_)
    require(resolved.checked, "this runtime has no rule for the shape of `{}`", resolved.field);
  if (status_ && launch_.output != kAbsent)
    written_.slots[program_.views[launch_.output].slot] = true;
  return status_;
}

} // namespace attnrt
