#include "runtime/engine/split.h"

#include "runtime/backend/operands.h"
#include "runtime/engine/device_weights.h"
#include "runtime/engine/kv_cache.h"
#include "runtime/machine/system_memory.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace attnrt {
namespace {

/// Where products near their full rate. It is halved while its buffers crowd out weights.
constexpr int64_t kBestChunk = 2048;
constexpr int64_t kLeastChunk = 64;
constexpr int64_t kWorkspaceShare = 4;
constexpr int64_t kAlignment = 256;
/// More than any device has, and small enough that sums cannot overflow.
constexpr int64_t kImpossibleBytes = int64_t{1} << 46;

double gibibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

int64_t scaled(int64_t bytes, double factor) {
  return std::llround(std::min<double>(static_cast<double>(bytes) * factor, kImpossibleBytes));
}

/// The host runs the launches before `cut`, and the first `experts` Experts.
struct Choice {
  size_t cut = 0;
  int64_t experts = 0;
  int64_t layers = 0; // that end before the cut
};

/// From all on the device to the least.
std::vector<Choice> choicesFor(const Program &program) {
  std::map<int64_t, size_t> layerEnds;
  std::vector<size_t> cacheEnds(program.layers.size());
  std::vector<Choice> choices(1);
  for (size_t i = 0; i < program.launches.size(); ++i) {
    if (const int64_t layer = program.launches[i].layer; layer >= 0)
      layerEnds[layer] = i + 1;
    if (const CacheLayer *layer = layerOf(program.kernels[i]))
      cacheEnds[layer->index] = i + 1;
    if (const auto *tied = std::get_if<kernel::TiedAttention>(&program.kernels[i]);
        tied != nullptr && tied->pooled.heads > 0)
      cacheEnds[tied->pooled.index] = i + 1;
    if (traitsOf(program.kernels[i]).routed)
      choices.push_back({.experts = std::ssize(choices)});
  }
  Choice next = choices.back();
  // The embeddings go before any layer: they are large, and little of them is read.
  while (next.cut < program.kernels.size() && traitsOf(program.kernels[next.cut]).looksUp)
    ++next.cut;
  if (next.cut > 0)
    choices.push_back(next);
  for (const auto &[layer, end] : layerEnds) {
    // A cache layer is in one memory, so all its launches are on one side.
    for (size_t least = end; next.cut < least; ++next.cut)
      if (const CacheLayer *used = layerOf(program.kernels[next.cut]))
        least = std::max(least, cacheEnds[used->index]);
    ++next.layers;
    choices.push_back(next);
  }
  return choices;
}

class Splitter {
public:
  Splitter(const Plan &plan, Program &program, const Device &device, const Backend &host,
           const SplitOptions &options)
      : plan_(plan), program_(program), device_(device), host_(host), options_(options),
        choices_(choicesFor(program)), slotElements_(program.slots.size()) {}

  Result<Split> split() {
    const int64_t budget = device_.budgetBytes();
    for (int64_t chunk = options_.chunk > 0 ? options_.chunk : kBestChunk;; chunk /= 2) {
      ATTN_TRY(setChunk(chunk));
      const bool mayShrink = options_.chunk == 0 && chunk > kLeastChunk;
      if (mayShrink && measure(choices_[0]).placement.workspaceBytes > budget / kWorkspaceShare)
        continue;
      const auto choice = std::ranges::partition_point(
          choices_, [&](const Choice &each) { return bytesOf(measure(each)) > budget; });
      if (choice != choices_.end())
        return withAllTheRoom(measure(*choice));
      if (!mayShrink)
        return tooLittleMemory();
    }
  }

private:
  static int64_t bytesOf(const Split &split) {
    const Placement &placement = split.placement;
    return placement.weightBytes + placement.workspaceBytes + placement.cacheBytes;
  }

  Status setChunk(int64_t chunk) {
    const bool ragged = plan_.info().ragged;
    limits_ = {.tokens = ragged ? chunk : lesser(chunk, options_.context),
               .context = options_.context,
               .ragged = ragged};
    limits_.outputs = lesser(limits_.tokens, options_.outputs);
    const Status status = program_.evaluate(
        {limits_.tokens, limits_.outputs, ragged ? 0 : limits_.context}, slotElements_);
    return status ? status : fail("{}; use a smaller --context or --chunk", status.error().message);
  }

  /// With the least cache that will do.
  Split measure(const Choice &choice) const {
    Split split = {.launchOnDevice = std::vector<bool>(program_.kernels.size()),
                   .layerOnDevice = std::vector<bool>(program_.layers.size()),
                   .limits = limits_,
                   .slotOffsets = {0}};
    Placement &placement = split.placement;
    std::vector<bool> slotOnDevice(program_.slots.size());
    for (size_t i = 0; i < program_.kernels.size(); ++i) {
      const Kernel &kernel = program_.kernels[i];
      const bool routed = traitsOf(kernel).routed;
      placement.expertLayers += routed ? 1 : 0;
      if (i < choice.cut || (routed && placement.expertLayers <= choice.experts))
        continue;
      split.launchOnDevice[i] = true;
      placement.deviceExpertLayers += routed ? 1 : 0;
      if (const CacheLayer *layer = layerOf(kernel))
        split.layerOnDevice[layer->index] = true;
      for (const int view : program_.launches[i].inputs)
        slotOnDevice[program_.views[view].slot] = true;
      if (const int view = program_.launches[i].output; view >= 0)
        slotOnDevice[program_.views[view].slot] = true;
    }
    for (size_t slot = 0; slot < slotOnDevice.size(); ++slot) {
      const int64_t bytes = slotOnDevice[slot] ? scaled(slotElements_[slot], sizeof(float)) : 0;
      split.slotOffsets.push_back(split.slotOffsets.back() + roundUp(bytes, kAlignment));
    }

    const std::vector<Kernel> kernels = kernelsOf(program_.kernels, split, true);
    placement.layers = choices_.back().layers;
    placement.deviceLayers = placement.layers - choice.layers;
    placement.embeddingOnDevice = choice.cut == 0;
    placement.budgetBytes = device_.budgetBytes();
    placement.weightBytes = DeviceWeights(kernels, device_).bytes();
    placement.workspaceBytes = split.slotOffsets.back() + device_.overheadBytes(kernels, limits_);
    split.deviceSequenceBytes = cacheBytes(split, true, options_.context);
    split.cacheBytes = split.deviceSequenceBytes + cacheBytes(split, false, options_.context);
    if (options_.cacheBytes > 0)
      split.cacheBytes = lesser(split.cacheBytes, options_.cacheBytes);
    placement.cacheBytes = deviceCacheBytes(split);
    return split;
  }

  /// One side's pages for a sequence.
  int64_t cacheBytes(const Split &split, bool onDevice, int64_t length) const {
    int64_t bytes = 0;
    for (const CacheLayer &layer : program_.layers)
      if (split.layerOnDevice[layer.index] == onDevice)
        bytes += lesser(KvCache::bytesNeeded(layer, pageSizes(layer, onDevice),
                                             {.length = length, .chunk = limits_.tokens}),
                        kImpossibleBytes);
    return bytes;
  }

  PageSizes pageSizes(const CacheLayer &layer, bool onDevice) const {
    return onDevice ? device_.pageSizes(layer) : host_.pageSizes(layer);
  }

  /// The cache has one limit for both sides. This is the most of it that one side can come to hold,
  /// which with windows depends on the sequences' lengths.
  double cacheShare(const Split &split, bool onDevice) const {
    double share = 0;
    for (int64_t length = options_.context; length > 0; length /= 2)
      if (const auto own = static_cast<double>(cacheBytes(split, onDevice, length)); own > 0)
        share = std::max(share,
                         own / (own + static_cast<double>(cacheBytes(split, !onDevice, length))));
    return share;
  }

  int64_t deviceCacheBytes(const Split &split) const {
    int64_t largestPage = 0;
    for (const CacheLayer &layer : program_.layers)
      if (const PageSizes sizes = device_.pageSizes(layer); split.layerOnDevice[layer.index])
        largestPage = std::max({largestPage, sizes.tokenPageBytes, sizes.summaryPageBytes});
    return roundUp(scaled(split.cacheBytes, cacheShare(split, true)) +
                       PagePool::kMostDeviceSlabs * largestPage,
                   kAlignment);
  }

  Split withAllTheRoom(Split split) const {
    Placement &placement = split.placement;
    const int64_t spare = roundDown(placement.budgetBytes - bytesOf(split), kAlignment);
    int64_t limit = options_.cacheBytes > 0 ? options_.cacheBytes : kImpossibleBytes;
    if (const double share = cacheShare(split, true); share > 0)
      limit = lesser(limit, split.cacheBytes + scaled(spare, 1 / share));
    if (const double share = cacheShare(split, false); share > 0 && options_.cacheBytes == 0) {
      const int64_t hostWeights = greater(plan_.info().weightBytes - placement.weightBytes, 0);
      limit = lesser(limit, scaled(defaultCacheLimit(hostWeights), 1 / share));
    }
    split.cacheBytes = limit;
    split.spareBytes = spare;
    placement.cacheBytes = lesser(deviceCacheBytes(split), placement.cacheBytes + spare);
    return split;
  }

  Error tooLittleMemory() const {
    const auto roundedUp = [](const Split &split) {
      return std::ceil(gibibytes(bytesOf(split)) * 1000) / 1000;
    };
    return fail("{} has {:.3f} GiB for this plan, whose output head and buffers alone need {:.3f} "
                "GiB ({:.3f} GiB would hold all of it); raise --vram-budget, stop other programs "
                "that use the GPU, use a smaller --chunk or --context, or use --device cpu",
                device_.name(), gibibytes(device_.budgetBytes()),
                roundedUp(measure(choices_.back())), roundedUp(measure(choices_.front())));
  }

  const Plan &plan_;
  Program &program_;
  const Device &device_;
  const Backend &host_;
  SplitOptions options_;
  std::vector<Choice> choices_;
  StepLimits limits_;
  std::vector<int64_t> slotElements_;
};

} // namespace

Result<Split> splitProgram(const Plan &plan, Program &program, const Device &device,
                           const Backend &host, const SplitOptions &options) {
  return Splitter(plan, program, device, host, options).split();
}

std::vector<Kernel> kernelsOf(std::span<const Kernel> program, const Split &split, bool onDevice) {
  std::vector<Kernel> kernels;
  for (size_t i = 0; i < program.size(); ++i)
    if (split.launchOnDevice[i] == onDevice)
      kernels.push_back(program[i]);
  return kernels;
}

std::string toString(const Placement &placement) {
  std::string text = fmt::format("GPU: {} of {} layers", placement.deviceLayers, placement.layers);
  if (placement.expertLayers > 0)
    text += fmt::format(", routed experts of {} of {} layers", placement.deviceExpertLayers,
                        placement.expertLayers);
  text +=
      fmt::format("{} and the output head\nVRAM: {:.2f} GiB of weights, {:.2f} of workspace and "
                  "up to {:.2f} of cache, within {:.2f}\n",
                  placement.embeddingOnDevice ? ", the embedding" : "",
                  gibibytes(placement.weightBytes), gibibytes(placement.workspaceBytes),
                  gibibytes(placement.cacheBytes), gibibytes(placement.budgetBytes));
  if (placement.predictionLayers > 0)
    text += fmt::format("Prediction layers: {} of {} on the GPU, in {:.2f} GiB more\n",
                        placement.devicePredictionLayers, placement.predictionLayers,
                        gibibytes(placement.predictionBytes));
  if (!placement.embeddingOnDevice || placement.deviceExpertLayers < placement.expertLayers)
    text += "CPU: the rest; a smaller --context leaves more VRAM for weights\n";
  return text;
}

} // namespace attnrt
