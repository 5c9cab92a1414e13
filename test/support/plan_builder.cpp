#include "test/support/plan_builder.h"

#include "runtime/format/container.h"
#include "runtime/format/half.h"
#include "runtime/format/panels.h"
#include "runtime/plan/checksum.h"
#include "test/support/plan_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace attnrt::test {
namespace {

using namespace format;

/// One step of a panel, from `values[16][stepColumns]`.
void packStep(WeightType type, std::span<float> values, std::byte *step) {
  if (type == WeightType::F32) {
    std::memcpy(step, values.data(), values.size_bytes());
    return;
  }
  if (!isQuantised(type)) {
    for (size_t i = 0; i < values.size(); ++i) {
      const uint16_t bits = type == WeightType::F16 ? toF16(values[i]) : toBf16(values[i]);
      std::memcpy(step + i * sizeof bits, &bits, sizeof bits);
    }
    return;
  }
  std::array<uint16_t, kPanelRows> scales;
  std::array<int8_t, kPanelRows * kBlockColumns> codes;
  for (int64_t row = 0; row < kPanelRows; ++row) {
    const std::span<float> block = values.subspan(row * kBlockColumns, kBlockColumns);
    hadamard(block.data(), kBlockColumns);
    float largest = 1e-3F;
    for (const float value : block)
      largest = std::max(largest, std::abs(value));
    const float scale = largest / static_cast<float>((1 << (bitsOf(type) - 1)) - 1);
    scales[row] = toF16(scale);
    for (int64_t i = 0; i < kBlockColumns; ++i)
      codes[row * kBlockColumns + i] = static_cast<int8_t>(std::lround(block[i] / scale));
  }
  writeBlock(type, scales.data(), codes.data(), step);
}

} // namespace

Dim::operator fb::Extent() const {
  return {factor, static_cast<uint8_t>(tokens), static_cast<uint8_t>(outputs),
          static_cast<uint8_t>(keys)};
}

Dim operator*(Dim a, Dim b) {
  return {a.factor * b.factor, a.tokens + b.tokens, a.outputs + b.outputs, a.keys + b.keys};
}

int PlanBuilder::buffer(const std::vector<Dim> &shape) {
  auto &view = *plan.views.emplace_back(std::make_unique<fb::ViewT>());
  view.slot = static_cast<int>(plan.slots.size());
  view.shape.assign(shape.begin(), shape.end());
  view.strides.resize(shape.size());
  Dim size;
  for (size_t i = shape.size(); i-- > 0; size = size * shape[i])
    view.strides[i] = size;
  plan.slots.emplace_back(std::make_unique<fb::SlotT>())->sizes = {size};
  return static_cast<int>(plan.views.size()) - 1;
}

int PlanBuilder::view(int base, const std::vector<Dim> &shape, const std::vector<Dim> &strides,
                      int64_t offset) {
  auto &view = *plan.views.emplace_back(std::make_unique<fb::ViewT>());
  view.slot = plan.views[base]->slot;
  view.offset = offset;
  view.shape.assign(shape.begin(), shape.end());
  view.strides.assign(strides.begin(), strides.end());
  return static_cast<int>(plan.views.size()) - 1;
}

int PlanBuilder::addWeight(fb::WeightType type, fb::WeightLayout layout,
                           const std::vector<int64_t> &shape, std::span<const std::byte> data) {
  const auto index = static_cast<int>(plan.weights.size());
  auto &weight = *plan.weights.emplace_back(std::make_unique<fb::WeightT>());
  weight.name = "w" + std::to_string(index);
  weight.type = type;
  weight.layout = layout;
  weight.shape = shape;
  weight.offset = roundUp(weightSection.size(), kWeightAlignment);
  weight.bytes = data.size();
  weight.checksum = checksum(data);
  weightSection.resize(weight.offset + data.size());
  std::ranges::copy(data, weightSection.data() + weight.offset);
  return index;
}

int PlanBuilder::dense(const std::vector<int64_t> &shape, std::span<const float> values) {
  return addWeight(fb::WeightType::F32, fb::WeightLayout::Dense, shape, std::as_bytes(values));
}

int PlanBuilder::matrix(int64_t rows, int64_t columns, std::span<const float> values,
                        fb::WeightType type) {
  const auto packing = static_cast<WeightType>(type);
  const int64_t width = stepColumns(packing);
  std::vector<std::byte> packed(matrixBytes(packing, rows, columns));
  std::byte *step = packed.data();
  for (int64_t row = 0; row < rows; row += kPanelRows)
    for (int64_t column = 0; column < columns; column += width, step += stepBytes(packing)) {
      std::vector<float> tile(kPanelRows * width);
      for (int64_t i = 0; i < lesser(kPanelRows, rows - row); ++i)
        std::copy_n(&values[(row + i) * columns + column], lesser(width, columns - column),
                    &tile[i * width]);
      packStep(packing, tile, step);
    }
  return addWeight(type, fb::WeightLayout::Panels, {rows, columns}, packed);
}

void PlanBuilder::reseal(bool inPieces) {
  for (const auto &weight : plan.weights) {
    const auto data = std::span(weightSection).subspan(weight->offset, weight->bytes);
    weight->checksum = inPieces ? 0 : checksum(data);
    weight->piece_checksums.clear();
    for (int64_t first = 0; inPieces && first < std::ssize(data); first += kPieceBytes)
      weight->piece_checksums.push_back(
          checksum(data.subspan(first, lesser(kPieceBytes, std::ssize(data) - first))));
  }
}

fb::LaunchT &PlanBuilder::find(std::string_view suffix) {
  for (const auto &launch : plan.launches)
    if (launch->name.ends_with(suffix))
      return *launch;
  throw std::invalid_argument("no launch is named " + std::string(suffix));
}

std::vector<std::byte> PlanBuilder::program() const {
  flatbuffers::FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  fb::FinishPlanBuffer(builder, fb::Plan::Pack(builder, &plan));
  const auto bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

std::vector<std::byte> PlanBuilder::bytes() const { return assemblePlan(program(), weightSection); }

} // namespace attnrt::test
