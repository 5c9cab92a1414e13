#include "attnrt/placement.h"

#include <fmt/core.h>

#include <cmath>

namespace attnrt {
namespace {

double gibibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

} // namespace

std::string toString(const Placement &placement) {
  if (!placement.usesDevice())
    return fmt::format("GPU: nothing, since it has {:.3f} GiB for this plan, whose output head and "
                       "buffers alone need {:.3f}\nCPU: the whole model; to use the GPU, raise "
                       "--vram-budget, stop other programs on it, or use a smaller --chunk\n",
                       gibibytes(placement.budgetBytes),
                       std::ceil(gibibytes(placement.neededBytes) * 1000) / 1000);
  std::string text = fmt::format("GPU: {} of {} layers", placement.deviceLayers, placement.layers);
  if (placement.expertLayers > 0)
    text += fmt::format(", routed experts of {} of {} layers", placement.deviceExpertLayers,
                        placement.expertLayers);
  if (placement.neurons > 0)
    text += fmt::format(", {} of {} neurons", placement.deviceNeurons, placement.neurons);
  text +=
      fmt::format("{} and the output head\nVRAM: {:.2f} GiB of weights, {:.2f} of workspace and "
                  "up to {:.2f} of cache, within {:.2f}\n",
                  placement.embeddingOnDevice ? ", the embedding" : "",
                  gibibytes(placement.weightBytes), gibibytes(placement.workspaceBytes),
                  gibibytes(placement.cacheBytes), gibibytes(placement.budgetBytes));
  if (placement.shortenedContext > 0)
    text +=
        fmt::format("Context: {} tokens, to leave the VRAM to weights; --context sets another\n",
                    placement.shortenedContext);
  if (placement.predictionLayers > 0)
    text += fmt::format("Prediction layers: {} of {} on the GPU, in {:.2f} GiB more\n",
                        placement.devicePredictionLayers, placement.predictionLayers,
                        gibibytes(placement.predictionBytes));
  if (!placement.embeddingOnDevice || placement.deviceExpertLayers < placement.expertLayers ||
      placement.deviceNeurons < placement.neurons)
    text += "CPU: the rest; a smaller --context leaves more VRAM for weights\n";
  if (!placement.peers.empty())
    text += fmt::format("Ranks: {}\n", placement.peers);
  return text;
}

} // namespace attnrt
