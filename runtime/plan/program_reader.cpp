#include "runtime/plan/program_reader.h"

#include "runtime/format/version1.h"
#include "runtime/plan/fields.h"
#include "runtime/plan/kernel_reader.h"
#include "runtime/plan/launch_reader.h"

#include <bit>

namespace attnrt {
namespace {

using Extents = flatbuffers::Vector<const fb::Extent *>;

/// Appends `read(entry)` for each entry to `results`.
template <class Entry, class Value, class Read>
Status readEach(std::string_view noun, const flatbuffers::Vector<Entry> *entries,
                std::vector<Value> &results, const Read &read) {
  results.reserve(sizeOf(entries));
  for (int64_t i = 0; i < sizeOf(entries); ++i) {
    Result<Value> result = read(*entries->Get(i));
    if (!result)
      return fail("{} {}: {}", noun, i, result.error().message);
    results.push_back(*std::move(result));
  }
  return {};
}

/// Its kernel's rules check the sizes.
Result<CacheLayer> readRecurrentLayer(const fb::CacheLayer &entry, int index) {
  ATTN_TRY(checkRange("entry_size", entry.entry_size(), 1, limits::kElements));
  if (entry.heads() != 0)
    return fail("it has both `heads` and a recurrent state");
  return CacheLayer{
      .index = index, .stateSize = entry.state_size(), .entrySize = entry.entry_size()};
}

Result<CacheLayer> readLayer(const fb::CacheLayer &entry, const PlanInfo &info, int index) {
  if (entry.state_size() != 0 || entry.entry_size() != 0)
    return readRecurrentLayer(entry, index);
  ATTN_TRY(checkEnum("type", entry.type()));
  CacheLayer layer = {.index = index,
                      .type = static_cast<CacheType>(entry.type()),
                      .heads = entry.heads(),
                      .keyDim = entry.key_dim(),
                      .valueDim = entry.value_dim(),
                      .window = entry.window(),
                      .summaryBlock = entry.summary_block(),
                      .latent = entry.latent(),
                      .tied = entry.tied(),
                      .stride = entry.stride(),
                      .sketchBits = entry.sketch_bits()};
  ATTN_TRY(checkRange("heads", layer.heads, 1, limits::kHeads));
  ATTN_TRY(checkRange("key_dim", layer.keyDim, 1, limits::kHeadDim));
  ATTN_TRY(checkRange("value_dim", layer.valueDim, layer.latent ? 1 : 0, limits::kHeadDim));
  if (layer.latent && (layer.heads != 1 || layer.scoredDim() > limits::kHeadDim))
    return fail(
        "it is latent, so expected one head, and `key_dim` and `value_dim` to sum to at most {}",
        limits::kHeadDim);
  ATTN_TRY(checkRange("window", layer.window, 0, INT32_MAX));
  ATTN_TRY(checkRange("stride", layer.stride, 1, layer.window == 0 ? limits::kLayerStride : 1));
  if (!std::has_single_bit(static_cast<uint64_t>(layer.stride)))
    return fail("`stride` is {}, expected a power of two", layer.stride);
  if ((layer.tied || layer.stride > 1) &&
      (layer.heads != 1 || layer.valueDim != 0 || layer.summaryBlock != 0))
    return fail("it is tied or has a stride, so expected one head, and no values or summaries");
  if (layer.sketchBits != 0 && !limits::isSketchBits(layer.sketchBits))
    return fail("`sketch_bits` is {}, expected 0, 1, 2 or 4", layer.sketchBits);
  if (layer.sketchBits != 0 &&
      (layer.window != 0 || layer.summaryBlock != 0 || layer.valueDim == 0))
    return fail(
        "it has `sketch_bits`, so expected values, and neither a `window` nor a `summary_block`");
  if (layer.summaryBlock == 0) {
    if (entry.summary_gate_weight() != kAbsent)
      return fail("it has a `summary_gate_weight` but no `summary_block`");
    return layer;
  }
  ATTN_TRY(checkRange("summary_block", layer.summaryBlock, limits::kSmallestSummaryBlock,
                      limits::kLargestSummaryBlock));
  if (!std::has_single_bit(static_cast<uint64_t>(layer.summaryBlock)))
    return fail("`summary_block` is {}, expected a power of two", layer.summaryBlock);
  if (layer.window != 0)
    return fail("it has both a `window` and a `summary_block`, whose blocks the window would free");
  if (entry.summary_gate_weight() != kAbsent) {
    constexpr std::string_view kField = "summary_gate_weight";
    ATTN_ASSIGN(const PlanWeight *gate,
                findWeight(info, kField, entry.summary_gate_weight(), false));
    ATTN_TRY(checkShape(kField, *gate, {layer.heads, layer.summaryBlock, layer.scoredDim()}));
    layer.summaryGate = reinterpret_cast<const float *>(gate->data.data());
  }
  return layer;
}

Status readExtents(std::string_view field, const Extents *entries, int64_t leastFactor,
                   int64_t mostFactor, bool ragged, std::span<Extent> extents) {
  for (int64_t i = 0; i < sizeOf(entries); ++i) {
    const auto entry = unalignedElement<fb::Extent>(entries, i);
    const Extent extent = {entry.factor(), entry.tokens(), entry.outputs(), entry.keys()};
    ATTN_TRY(checkRange(field, extent.factor, leastFactor, mostFactor));
    if (extent.degree() > limits::kDegree)
      return fail("`{}` has an extent of degree {}, expected at most {}", field, extent.degree(),
                  limits::kDegree);
    if (ragged && extent.keys > 0)
      return fail("`{}` uses S, which a ragged plan does not have", field);
    extents[i] = extent;
  }
  return {};
}

Result<std::vector<Extent>> readSlot(const fb::Slot &entry, bool ragged) {
  ATTN_TRY(checkRange("length of sizes", sizeOf(entry.sizes()), 1, limits::kSlotSizes));
  std::vector<Extent> sizes(sizeOf(entry.sizes()));
  ATTN_TRY(readExtents("sizes", entry.sizes(), 1, limits::kElements, ragged, sizes));
  return sizes;
}

Result<View> readView(const fb::View &entry, int64_t slots, bool ragged) {
  ATTN_TRY(checkIndex("slot", entry.slot(), slots, "slots"));
  ATTN_TRY(checkRange("offset", entry.offset(), 0, limits::kElements));
  ATTN_TRY(checkRange("rank", sizeOf(entry.shape()), 1, kMaxRank));
  View view = {.slot = entry.slot(),
               .offset = entry.offset(),
               .rank = static_cast<int>(sizeOf(entry.shape()))};
  if (sizeOf(entry.strides()) != view.rank)
    return fail("it has {} dimensions but {} strides", view.rank, sizeOf(entry.strides()));
  ATTN_TRY(readExtents("shape", entry.shape(), 1, limits::kDimension, ragged, view.shape));
  ATTN_TRY(readExtents("strides", entry.strides(), 0, limits::kElements, ragged, view.strides));
  if (usesOutputs(view.strides) && !usesOutputs(view.shape))
    return fail("its strides use R, which may be 0, but its shape does not");
  return view;
}

Status readLaunch(const fb::Launch &entry, const PlanInfo &info, Program &program,
                  Written &written) {
  Launch &launch = program.launches.emplace_back();
  ATTN_ASSIGN(launch.name, readName("name", entry.name()));
  ATTN_ASSIGN(launch.part, readName("part", entry.part()));
  ATTN_TRY(checkRange("model_layer", entry.model_layer(), -1, INT32_MAX));
  launch.layer = entry.model_layer();
  if (info.formatVersion == 1)
    if (const auto found = format::version1::findLayer(launch.name)) {
      launch.layer = found->layer;
      launch.part = found->part;
    }
  ATTN_TRY(checkEnum("kernel", entry.kernel_type()));
  if (entry.kernel_type() == fb::Kernel::NONE || entry.kernel() == nullptr)
    return fail("it has no `kernel`");
  launch.kind = fb::EnumNameKernel(entry.kernel_type());
  LaunchReader reader(info, program, written, launch);
  program.kernels.push_back(readKernel(entry, reader));
  return reader.finish();
}

/// Of a view that the executor reads or writes: [R, width] or [T, width]. A width of 0 is any.
Status checkRows(std::string_view field, int index, const Program &program, int64_t width) {
  ATTN_TRY(checkIndex(field, index, std::ssize(program.views), "views"));
  const View &view = program.views[index];
  if (width == 0)
    width = view.shape[view.rank - 1].factor;
  if (view.rank != 2 || (view.shape[0] != kTokens && view.shape[0] != kOutputs) ||
      view.shape[1] != Extent{width})
    return fail("`{0}` has shape {1}, expected [R, {2}] or [T, {2}]", field,
                toString(view.dimensions()), width);
  if (view.strides[0] != Extent{width} || view.strides[1] != Extent{1})
    return fail("`{}` is not contiguous", field);
  return {};
}

Status checkResult(std::string_view field, int index, const Program &program,
                   const Written &written, int64_t width) {
  ATTN_TRY(checkRows(field, index, program, width));
  if (!written.slots[program.views[index].slot])
    return fail("no launch writes `{}`", field);
  return {};
}

/// `root` is the plan, or one of its predictors.
template <class Entry>
Result<Program> readEntry(const Entry &root, const PlanInfo &info) {
  ATTN_TRY(
      checkRange("length of cache_layers", sizeOf(root.cache_layers()), 0, limits::kCacheLayers));
  ATTN_TRY(checkRange("length of slots", sizeOf(root.slots()), 1, limits::kSlots));
  Program program;
  ATTN_TRY(readEach("cache layer", root.cache_layers(), program.layers, [&](const auto &entry) {
    return readLayer(entry, info, static_cast<int>(program.layers.size()));
  }));
  ATTN_TRY(readEach("slot", root.slots(), program.slots,
                    [&](const auto &entry) { return readSlot(entry, info.ragged); }));
  ATTN_TRY(readEach("view", root.views(), program.views, [&](const auto &entry) {
    return readView(entry, std::ssize(program.slots), info.ragged);
  }));
  program.tensors.resize(program.views.size());

  Written written = {.slots = std::vector<bool>(program.slots.size()),
                     .layers = std::vector<bool>(program.layers.size())};
  if constexpr (std::is_same_v<Entry, fb::Entry>) {
    program.givenStates = root.given_states();
    ATTN_TRY(checkRows("given_states", program.givenStates, program, info.stateSize));
    if (!program.hasEveryRow(program.givenStates))
      return fail("`given_states` does not have T rows");
    written.slots[program.views[program.givenStates].slot] = true;
  }
  program.launches.reserve(sizeOf(root.launches()));
  program.kernels.reserve(sizeOf(root.launches()));
  for (int64_t i = 0; i < sizeOf(root.launches()); ++i)
    if (const Status status = readLaunch(*root.launches()->Get(i), info, program, written); !status)
      return fail("launch {} ({}): {}", i, program.launches.back().name, status.error().message);
  for (const CacheLayer &layer : program.layers)
    if (!written.layers[layer.index])
      return fail("cache layer {}: no CacheAppend writes it", layer.index);

  program.logits = root.logits();
  program.states = root.states();
  if (!info.embedding)
    ATTN_TRY(checkResult("logits", program.logits, program, written, info.vocabSize));
  else if (program.logits != kAbsent)
    return fail("it has both `logits` and `pooling`");
  if (program.states != kAbsent || info.embedding || program.givenStates != kAbsent)
    ATTN_TRY(checkResult("states", program.states, program, written, info.stateSize));
  return program;
}

} // namespace

Result<Program> readProgram(const fb::Plan &root, const PlanInfo &info, size_t entry) {
  if (entry == 0)
    return readEntry(root, info);
  Result<Program> program = readEntry(*root.predictors()->Get(entry - 1), info);
  if (!program)
    return fail("predictor {}: {}", entry - 1, program.error().message);
  return program;
}

Result<std::vector<Program>> readPrograms(const fb::Plan &root, PlanInfo &info) {
  const int64_t predictors = sizeOf(root.predictors());
  ATTN_TRY(
      checkRange("length of predictors", predictors, 0, info.embedding ? 0 : limits::kPredictors));
  std::vector<Program> programs;
  for (int64_t entry = 0; entry <= predictors; ++entry) {
    ATTN_ASSIGN(Program program, readProgram(root, info, entry));
    if (program.states != kAbsent)
      info.stateSize = program.views[program.states].shape[1].factor;
    if (entry < predictors && (program.states == kAbsent || !program.hasEveryRow(program.states)))
      return fail("predictor {}: the entry before it gives no `states` of T rows", entry);
    programs.push_back(std::move(program));
  }
  return programs;
}

} // namespace attnrt
