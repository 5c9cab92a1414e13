#include "runtime/engine/split.h"

#include "runtime/backend/operands.h"
#include "runtime/engine/device_weights.h"
#include "runtime/engine/kv_cache.h"
#include "runtime/machine/system_memory.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace attnrt {
namespace {

/// Where products near their full rate. It is halved while its buffers crowd out weights.
constexpr int64_t kBestChunk = 2048;
constexpr int64_t kLeastChunk = 64;
constexpr int64_t kWorkspaceShare = 4;
/// To keep a whole model on the device, the chunk may shrink to this, and the context to that. If
/// it does not fit even then, the context shrinks until its cache has this share of the budget.
constexpr int64_t kLeastWholeChunk = 256;
constexpr int64_t kLeastContext = 4096;
constexpr int64_t kCacheShare = 8;
/// For weights on loan. The most holds any matrix of a 70B model in 8 bits.
constexpr int64_t kStagingShare = 16;
constexpr int64_t kMostStagingBytes = int64_t{512} << 20;
constexpr int64_t kAlignment = 256;
/// More than any device has, and small enough that sums cannot overflow.
constexpr int64_t kImpossibleBytes = int64_t{1} << 46;

int64_t scaled(int64_t bytes, double factor) {
  return std::llround(std::min<double>(static_cast<double>(bytes) * factor, kImpossibleBytes));
}

/// The host runs the launches before `cut`, and the first `experts` Experts, and cold neurons.
struct Choice {
  size_t cut = 0;
  int64_t experts = 0;
  int64_t layers = 0; // that end before the cut
  int64_t hotShares = kNeuronShares;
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
  const auto isSparse = [](const Kernel &kernel) {
    return std::holds_alternative<kernel::SparseFfn>(kernel);
  };
  while (next.hotShares > 1 && std::ranges::any_of(program.kernels, isSparse)) {
    --next.hotShares;
    choices.push_back(next);
  }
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
    if (!options_.mayShortenContext)
      return bestFit();
    const int64_t wanted = options_.context;
    const auto shorten = [&] {
      const auto shorter = static_cast<int64_t>(std::bit_floor<uint64_t>(options_.context - 1));
      return shorter >= kLeastContext && std::exchange(options_.context, shorter) > 0;
    };
    Result<std::optional<Split>> whole = wholeFit();
    while (!(whole && *whole) && shorten())
      whole = wholeFit();
    if (!(whole && *whole)) {
      options_.context = wanted;
      while ((!setChunk(kLeastChunk) ||
              measure(choices_[0]).placement.cacheBytes > device_.budgetBytes() / kCacheShare) &&
             shorten()) {
      }
    }
    ATTN_ASSIGN(Split split, bestFit());
    if (options_.context < wanted)
      split.placement.shortenedContext = options_.context;
    return split;
  }

private:
  static int64_t bytesOf(const Split &split) {
    const Placement &placement = split.placement;
    return placement.weightBytes + placement.workspaceBytes + placement.cacheBytes;
  }

  bool fits(const Choice &choice) const {
    return bytesOf(measure(choice)) <= device_.budgetBytes();
  }

  int64_t firstChunk() const { return options_.chunk > 0 ? options_.chunk : kBestChunk; }

  bool hasModestWorkspace() const {
    return measure(choices_[0]).placement.workspaceBytes <= device_.budgetBytes() / kWorkspaceShare;
  }

  Result<std::optional<Split>> wholeFit() {
    for (int64_t chunk = firstChunk();; chunk /= 2) {
      ATTN_TRY(setChunk(chunk));
      if (fits(choices_[0]) && (options_.chunk > 0 || hasModestWorkspace()))
        return std::optional(withAllTheRoom(measure(choices_[0])));
      if (options_.chunk > 0 || chunk <= kLeastWholeChunk)
        return std::optional<Split>();
    }
  }

  Result<Split> bestFit() {
    ATTN_ASSIGN(const std::optional<Split> whole, wholeFit());
    if (whole)
      return *whole;
    for (int64_t chunk = firstChunk();; chunk /= 2) {
      ATTN_TRY(setChunk(chunk));
      const bool mayShrink = options_.chunk == 0 && chunk > kLeastChunk;
      if (mayShrink && !hasModestWorkspace())
        continue;
      // Only after the first two does each take less than the one before: they stage no weights.
      const auto steady = choices_.begin() + lesser(2, std::ssize(choices_));
      auto choice = std::find_if(choices_.begin(), steady, std::bind_front(&Splitter::fits, this));
      if (choice == steady)
        choice = std::partition_point(steady, choices_.end(),
                                      [&](const Choice &each) { return !fits(each); });
      if (choice != choices_.end())
        return withAllTheRoom(measure(*choice));
      if (!mayShrink)
        return Split{.placement = {.budgetBytes = device_.budgetBytes(),
                                   .neededBytes = bytesOf(measure(choices_.back()))}};
    }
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

  void chooseSides(const Choice &choice, Split &split) const {
    Placement &placement = split.placement;
    for (size_t i = 0; i < program_.kernels.size(); ++i) {
      const Kernel &kernel = program_.kernels[i];
      const bool routed = traitsOf(kernel).routed;
      const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel);
      placement.expertLayers += routed ? 1 : 0;
      const bool isShared = routed ? placement.expertLayers <= choice.experts
                                   : ffn != nullptr && choice.hotShares < kNeuronShares;
      const Side side =
          split.sides.emplace_back(i < choice.cut || traitsOf(kernel).collective ? Side::Host
                                   : isShared                                    ? Side::Both
                                                                                 : Side::Device);
      placement.deviceExpertLayers += routed && side == Side::Device ? 1 : 0;
      if (const CacheLayer *layer = layerOf(kernel); layer != nullptr && side == Side::Device)
        split.layerOnDevice[layer->index] = true;
      if (ffn == nullptr)
        continue;
      placement.neurons += ffn->gate.rows;
      if (const std::optional<Kernel> hot = residentPart(kernel, side, split))
        placement.deviceNeurons += std::get<kernel::SparseFfn>(*hot).gate.rows;
    }
  }

  /// With the least cache that will do.
  Split measure(const Choice &choice) const {
    Split split = {.layerOnDevice = std::vector<bool>(program_.layers.size()),
                   .hotShares = choice.hotShares,
                   .limits = limits_,
                   .slotOffsets = {0},
                   .stagingBytes =
                       lesser(device_.budgetBytes() / kStagingShare, kMostStagingBytes)};
    chooseSides(choice, split);
    Placement &placement = split.placement;
    std::vector<bool> slotOnDevice(program_.slots.size());
    std::vector<Kernel> kernels;
    std::vector<Kernel> standIns;
    int64_t stagedBytes = 0;
    for (size_t i = 0; i < program_.kernels.size(); ++i) {
      const Side side = split.sides[i];
      const Launch &launch = program_.launches[i];
      if (const std::optional<Kernel> resident = residentPart(program_.kernels[i], side, split))
        kernels.push_back(*resident);
      const std::vector<Kernel> others = standInsFor(program_.kernels[i], side, split, device_);
      if (!others.empty()) { // of which the first is the largest
        standIns.push_back(others.front());
        stagedBytes = greater(stagedBytes, DeviceWeights({others.data(), 1}, device_).bytes());
      } else if (side == Side::Host) {
        continue;
      }
      for (const int view : launch.inputs)
        slotOnDevice[program_.views[view].slot] = true;
      if (launch.output >= 0)
        slotOnDevice[program_.views[launch.output].slot] = true;
      if (side == Side::Both) {
        const Tensor &out = program_.tensors[launch.output];
        split.addendBytes =
            greater(split.addendBytes,
                    roundUp(scaled(out.shape[0] * out.shape[1], sizeof(float)), kAlignment));
      }
    }
    split.stagingBytes = stagedBytes;
    for (size_t slot = 0; slot < slotOnDevice.size(); ++slot) {
      const int64_t bytes = slotOnDevice[slot] ? scaled(slotElements_[slot], sizeof(float)) : 0;
      split.slotOffsets.push_back(split.slotOffsets.back() + roundUp(bytes, kAlignment));
    }

    placement.layers = choices_.back().layers;
    placement.deviceLayers = placement.layers - choice.layers;
    placement.embeddingOnDevice = choice.cut == 0;
    placement.budgetBytes = device_.budgetBytes();
    placement.weightBytes = DeviceWeights(kernels, device_).bytes();
    kernels.insert(kernels.end(), standIns.begin(), standIns.end());
    placement.workspaceBytes = split.slotOffsets.back() + split.addendBytes + split.stagingBytes +
                               device_.overheadBytes(kernels, limits_);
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
      limit = lesser(limit, scaled(defaultCacheLimit(hostWeights * options_.localRanks),
                                   1 / share / options_.localRanks));
    }
    split.cacheBytes = limit;
    split.spareBytes = spare;
    placement.cacheBytes = lesser(deviceCacheBytes(split), placement.cacheBytes + spare);
    return split;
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

std::optional<Kernel> residentPart(const Kernel &kernel, Side side, const Split &split) {
  if (side == Side::Both)
    return hotPart(kernel, split.hotShares);
  return side == Side::Device ? std::optional(kernel) : std::nullopt;
}

std::vector<Kernel> standInsFor(const Kernel &kernel, Side side, const Split &split,
                                const Device &device) {
  if (traitsOf(kernel).collective)
    return {kernel};
  if (side == Side::Device || !isWorthStreaming(kernel))
    return {};
  const auto bytesOf = [&](const Kernel &each) {
    return DeviceWeights({&each, 1}, device).bytes();
  };
  if (const auto *experts = std::get_if<kernel::Experts>(&kernel)) {
    kernel::Experts one = *experts;
    one.gateUp.count = one.down.count = 1;
    const int64_t most = bytesOf(kernel) <= split.stagingBytes ? experts->down.count
                                                               : split.stagingBytes / bytesOf(one);
    return most > 0 ? inGroups(*experts, most) : std::vector<Kernel>();
  }
  Kernel cold = kernel;
  if (residentPart(kernel, side, split)) {
    cold = coldPart(kernel, split.hotShares);
    sumTensorsOf(cold).residual = sumTensorsOf(cold).out;
  }
  return bytesOf(cold) <= split.stagingBytes ? std::vector{cold} : std::vector<Kernel>();
}

} // namespace attnrt
