#include "compiler/emit/tables.h"

#include "dialects/attn/names.h"
#include "runtime/format/panels.h"

namespace attnc::emit {
namespace {

namespace fb = attnrt::fb;

std::vector<fb::Extent> toExtents(llvm::ArrayRef<attn::Extent> extents) {
  std::vector<fb::Extent> converted;
  converted.reserve(extents.size());
  for (const attn::Extent extent : extents)
    converted.emplace_back(extent.factor, extent.tokens, extent.outputs, extent.keys);
  return converted;
}

/// Returns the entry's index.
template <class Entry>
int32_t append(std::vector<std::unique_ptr<Entry>> &table, Entry entry) {
  table.push_back(std::make_unique<Entry>(std::move(entry)));
  return static_cast<int32_t>(table.size() - 1);
}

} // namespace

fb::WeightT describeWeight(mlir::Value value) {
  const attn::ParameterType type = attn::weightTypeOf(value);
  fb::WeightT weight;
  weight.name = attn::weightName(value);
  weight.shape = type.getShape().vec();
  if (const std::optional<attn::WeightType> packing = type.getPacking()) {
    weight.type = static_cast<fb::WeightType>(*packing);
    attn::PackOp pack = attn::packOf(value);
    weight.layout = pack && pack.getByRows() ? fb::WeightLayout::Rows : fb::WeightLayout::Panels;
    weight.bytes =
        type.getCount() * attnrt::format::matrixBytes(static_cast<attnrt::WeightType>(*packing),
                                                      type.getRows(), type.getColumns());
  } else {
    weight.type = fb::WeightType::F32;
    weight.layout = fb::WeightLayout::Dense;
    weight.bytes = sizeof(float) * llvm::product_of(type.getShape());
  }
  return weight;
}

std::optional<Tables::Source> Tables::sourceOf(mlir::Value weight) {
  attn::PackOp pack = attn::packOf(weight);
  auto tensor = pack ? pack.getInput().getDefiningOp<attn::WeightOp>() : nullptr;
  if (!tensor || pack.getByRows())
    return std::nullopt;
  auto part = weight.getDefiningOp<attn::PartOp>();
  return Source(tensor.getNameAttr(), tensor.getFileAttr(), weight.getType(),
                part ? part.getBoundsAttr() : nullptr);
}

Tables::Tables(plan::ProgramOp program, fb::EntryT &entry, Program &out)
    : entry_(entry), out_(out), symbols_(program->getParentOp()) {
  for (const auto [index, weight] : llvm::enumerate(out.weights))
    if (const std::optional<Source> source = sourceOf(weight))
      earlierMatrices_.try_emplace(*source, static_cast<int32_t>(index));
  for (plan::SlotOp op : program.getOps<plan::SlotOp>()) {
    fb::SlotT slot;
    slot.sizes = toExtents(op.getSizes().getExtents());
    slots_[op] = append(entry_.slots, std::move(slot));
  }
}

int32_t Tables::view(mlir::Value tensor) {
  return tensor ? repeatedView(tensor, attn::tensorTypeOf(tensor)) : -1;
}

int32_t Tables::repeatedView(mlir::Value tensor, attn::ActivationType target) {
  const attn::ActivationType type = attn::tensorTypeOf(tensor);
  if (type.getShape() == target.getShape())
    target = type;
  auto op = tensor.getDefiningOp<plan::ViewOp>();
  fb::ViewT view;
  view.slot = slots_.at(plan::producerOf(tensor).getSlot());
  view.offset = op ? op.getOffsetAttr().getInt() : 0;
  const auto [known, isNew] = views_.try_emplace({view.slot, view.offset, type, target});
  if (!isNew)
    return known->second;

  view.shape = toExtents(target.getShape());
  view.strides = toExtents(type.getStrides());
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.getDim(dim) != target.getDim(dim))
      view.strides[dim] = fb::Extent(0, 0, 0, 0);
  return known->second = append(entry_.views, std::move(view));
}

int32_t Tables::weight(mlir::Value weight) {
  if (!weight)
    return -1;
  if (const std::optional<Source> source = sourceOf(weight);
      source && earlierMatrices_.contains(*source))
    return earlierMatrices_.at(*source);
  const auto [known, isNew] = weights_.try_emplace(weight);
  if (isNew) {
    known->second = append(out_.plan.weights, describeWeight(weight));
    out_.weights.push_back(weight);
  }
  return known->second;
}

int32_t Tables::addLayer(plan::CacheAppendOp op) {
  auto declared = symbols_.lookup<attn::CacheLayerOp>(op.getLayerAttr().getAttr());
  fb::CacheLayerT layer;
  layer.type = static_cast<fb::CacheType>(declared.getCacheType());
  layer.heads = declared.getHeads();
  layer.key_dim = declared.getKeyDim();
  layer.value_dim = declared.getValueDim();
  layer.window = declared.getWindow().value_or(0);
  layer.sketch_bits = declared.getSketchBits().value_or(0);
  layer.summary_block = declared.getSummaryBlock().value_or(0);
  layer.latent = declared.getLatent();
  layer.tied = declared.getTied();
  layer.stride = declared.getStride().value_or(1);
  layer.summary_gate_weight = weight(op.getGate());
  return layers_[op.getLayerAttr()] = append(entry_.cache_layers, layer);
}

int32_t Tables::addState(int64_t stateSize, int64_t entrySize) {
  return append(entry_.cache_layers,
                fb::CacheLayerT{.state_size = stateSize, .entry_size = entrySize});
}

} // namespace attnc::emit
