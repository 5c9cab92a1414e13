#include "runtime/cuda/attention/attention.h"

#include "runtime/cuda/attention/attend.h"
#include "runtime/cuda/attention/selection.h"

namespace attnrt::cuda::attention {

PageSizes pageSizes(const CacheLayer &layer) {
  const LayerView view = viewOf(layer);
  const int64_t summaries = layer.summaryBlock > 0 ? kPageEntries + kTrailEntries : 0;
  return {.tokenPageBytes = layer.heads * (ceilDiv(kPageRows, layer.stride) * view.row.bytes() +
                                           view.sketch.bytes()),
          .summaryPageBytes = layer.heads * summaries * view.row.scoredWidth() * 4};
}

int64_t scratchBytes(const Kernel &kernel, const StepLimits &limits, const Hardware &hardware) {
  if (const auto *select = std::get_if<kernel::MobaSelect>(&kernel))
    return scratchBytes(*select, limits, hardware);
  if (const auto *select = std::get_if<kernel::SketchSelect>(&kernel))
    return scratchBytes(*select, limits, hardware);
  if (const auto *select = std::get_if<kernel::DsaSelect>(&kernel))
    return scratchBytes(*select, limits, hardware);
  if (const auto *attention = std::get_if<kernel::Attention>(&kernel))
    return scratchBytes(*attention, limits, hardware);
  if (const auto *latent = std::get_if<kernel::LatentAttention>(&kernel))
    return scratchBytes(*latent, limits, hardware);
  if (const auto *tied = std::get_if<kernel::TiedAttention>(&kernel))
    return scratchBytes(*tied, limits, hardware);
  return 0;
}

int64_t decodeGeometry(const Step &step) { return lengthBucket(step); }

void run(const kernel::CacheAppend &append, const StepView &step, Queue &queue) {
  const CacheLayer &layer = append.layer;
  const Batch batch = batchOf(step, 0, std::ssize(step.host.sequences));
  enqueue(AppendTask{.batch = batch,
                     .layer = viewOf(layer),
                     .keys = sourceOf(rowsOf(append.keys), layer.latent ? Norm() : append.norm,
                                      rotationOf(append)),
                     .values = {rowsOf(append.values), layer.latent ? append.norm : Norm()},
                     .summaryBlock = static_cast<int>(layer.summaryBlock),
                     .summaryGate = layer.summaryGate},
          queue);
  if (layer.sketchBits > 0)
    enqueue(SketchTask{batch, viewOf(layer)}, queue);
}

void run(const kernel::CacheRead &read, const StepView &step, Queue &queue) {
  const int64_t window = read.layer.window;
  const int64_t firstKept = window > 0 ? step.host.sequences.front().firstPosition - window + 1 : 0;
  enqueue(ReadTask{.sequence = step.device.sequences,
                   .layer = viewOf(read.layer),
                   .readsKeys = read.stream == kernel::CacheRead::Stream::Keys,
                   .firstKept = static_cast<int>(firstKept),
                   .count = static_cast<int>(read.out->shape[1]),
                   .out = rowsOfHeadMajor(read.out)},
          queue);
}

} // namespace attnrt::cuda::attention
