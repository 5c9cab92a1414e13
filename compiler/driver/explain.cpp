#include "compiler/driver/explain.h"

#include "compiler/support/console.h"
#include "dialects/attn/names.h"
#include "runtime/backend/sketch.h"
#include "runtime/format/types.h"
#include "runtime/support/arithmetic.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace attnc {
namespace {

namespace fb = attnrt::fb;

constexpr int64_t kOutsideLayers = std::numeric_limits<int64_t>::max();
constexpr std::string_view kKernelPass = "attn-select-kernels";

attnrt::Encoding encodingOf(fb::WeightType type) {
  return attnrt::encodingOf(static_cast<attnrt::WeightType>(type));
}

attnrt::Encoding encodingOf(fb::CacheType type) {
  return attnrt::encodingOf(static_cast<attnrt::CacheType>(type));
}

std::string exactBytes(uint64_t bytes) {
  return bytes < 1000 ? formatBytes(bytes)
                      : fmt::format("{} bytes ({})", bytes, formatBytes(bytes));
}

/// Of one head's key or value. A quantised one has a scale and a zero point.
int64_t entryBytes(fb::CacheType type, int64_t dim) {
  constexpr int64_t kScaleAndZeroPoint = 4;
  const attnrt::Encoding encoding = encodingOf(type);
  return attnrt::ceilDiv(dim * encoding.bits, 8) +
         (encoding.quantised && dim > 0 ? kScaleAndZeroPoint : 0);
}

int64_t scoredDim(const fb::CacheLayerT &cache) {
  return cache.key_dim + (cache.latent ? cache.value_dim : 0);
}

int64_t sketchBytesPerToken(const fb::CacheLayerT &cache) {
  return cache.heads * attnrt::SketchLayout::of(cache.sketch_bits, scoredDim(cache)).bytes() /
         attnrt::kPageEntries;
}

int64_t bytesPerToken(const fb::CacheLayerT &cache) {
  return sketchBytesPerToken(cache) +
         cache.heads *
             (entryBytes(cache.type, cache.key_dim) + entryBytes(cache.type, cache.value_dim)) /
             cache.stride;
}

int64_t bytesPerSummary(const fb::CacheLayerT &cache) {
  return int64_t{sizeof(float)} * cache.heads * scoredDim(cache);
}

int64_t bytesOfState(const fb::CacheLayerT &cache) {
  return cache.state_size * int64_t{sizeof(float)};
}

std::string describeCache(const fb::CacheLayerT &cache) {
  if (cache.entry_size != 0)
    return exactBytes(bytesOfState(cache)) + " of recurrent state, whatever the context";
  std::string text = fmt::format("{} bytes per token ({} values in {})", bytesPerToken(cache),
                                 cache.heads * (int64_t{cache.key_dim} + cache.value_dim),
                                 encodingOf(cache.type).name);
  if (cache.latent)
    text += fmt::format(": a latent of {} and a RoPE key of {}", cache.value_dim, cache.key_dim);
  if (cache.value_dim == 0)
    text += cache.tied ? ": keys that are also values" : ": an indexer's keys";
  if (cache.stride > 1)
    text += fmt::format(", one for every {} tokens", cache.stride);
  if (cache.window != 0)
    text += fmt::format(", for the last {} tokens", cache.window);
  if (cache.sketch_bits != 0)
    text += fmt::format(", of which {} are sketch", sketchBytesPerToken(cache));
  if (cache.summary_block != 0)
    text += fmt::format(", and {} bytes of summary per {} tokens", bytesPerSummary(cache),
                        cache.summary_block);
  return text;
}

std::optional<int> writtenLayer(const fb::KernelUnion &kernel) {
  if (const auto *append = kernel.AsCacheAppend())
    return append->layer;
  if (const auto *conv = kernel.AsCausalConv())
    return conv->layer;
  if (const auto *rule = kernel.AsDeltaRule())
    return rule->layer;
  return std::nullopt;
}

/// How much of an Experts launch's weights one token reads.
struct ExpertUse {
  int64_t count = 0;
  int64_t active = 0;
  uint64_t bytesEach = 0;

  /// `entry` is the plan, or one of its predictors.
  ExpertUse(const fb::PlanT &plan, const auto &entry, const fb::ExpertsT &experts) {
    const fb::WeightT &down = *plan.weights[experts.down_weight];
    count = down.shape.front();
    active = std::min(count, entry.views[experts.routes]->shape.back().factor());
    bytesEach = (plan.weights[experts.gate_up_weight]->bytes + down.bytes) / count;
  }

  uint64_t idleBytes() const { return (count - active) * bytesEach; }

  std::string describe() const {
    return fmt::format("{} of {} for each token, of {} each", active, count, exactBytes(bytesEach));
  }
};

/// What is known of one layer.
struct Section {
  /// With how often each was made, in order of first appearance.
  std::vector<std::pair<const PassRemark *, int>> remarks;
  uint64_t weightBytes = 0;
  std::set<std::string> matrixTypes;
  std::vector<std::string> experts;
  std::vector<std::string> caches;
  bool predicts = false;

  void add(const PassRemark &remark) {
    const auto same = std::ranges::find_if(
        remarks, [&](const auto &entry) { return entry.first->message == remark.message; });
    if (same == remarks.end())
      remarks.emplace_back(&remark, 1);
    else
      ++same->second;
  }

  std::string render() const {
    std::string text;
    const auto line = [&](std::string_view label, std::string_view content) {
      text += fmt::format("  {:<10} {}\n", label, content);
    };
    if (predicts)
      line("predicts", "a further token, for speculation");
    for (const std::string_view label : {"attention", "done", "not done"})
      for (const auto &[remark, count] : remarks)
        if (label == labelOf(*remark))
          line(label, remark->message + (count > 1 ? fmt::format(" ({} times)", count) : ""));
    if (weightBytes != 0)
      line("weights",
           fmt::format("{}{}{}", exactBytes(weightBytes),
                       matrixTypes.empty() ? "" : ", matrices in ", fmt::join(matrixTypes, ", ")));
    for (const std::string &use : experts)
      line("experts", use);
    for (const std::string &cache : caches)
      line("cache", cache);
    return text;
  }

  static std::string_view labelOf(const PassRemark &remark) {
    if (remark.pass == kKernelPass)
      return "attention";
    return remark.applied ? "done" : "not done";
  }
};

std::map<int64_t, Section> gatherSections(const Program &program,
                                          std::span<const PassRemark> remarks) {
  const fb::PlanT &plan = program.plan;
  std::map<int64_t, Section> sections;
  for (const PassRemark &remark : remarks)
    sections[remark.layer.value_or(kOutsideLayers)].add(remark);
  for (const auto &[weight, value] : llvm::zip_equal(plan.weights, program.weights)) {
    Section &section = sections[attn::layerOf(value.getDefiningOp()).value_or(kOutsideLayers)];
    section.weightBytes += weight->bytes;
    if (weight->layout == fb::WeightLayout::Panels)
      section.matrixTypes.insert(encodingOf(weight->type).name);
  }
  const auto addLaunches = [&](const auto &entry, bool predicts) {
    for (const auto &launch : entry.launches) {
      const int64_t layer = launch->model_layer < 0 ? kOutsideLayers : launch->model_layer;
      if (const std::optional<int> cache = writtenLayer(launch->kernel)) {
        sections[layer].caches.push_back(describeCache(*entry.cache_layers[*cache]));
        sections[layer].predicts = predicts;
      }
      if (const fb::ExpertsT *experts = launch->kernel.AsExperts())
        sections[layer].experts.push_back(ExpertUse(plan, entry, *experts).describe());
    }
  };
  addLaunches(plan, false);
  for (const auto &predictor : plan.predictors)
    addLaunches(*predictor, true);
  return sections;
}

std::string renderSections(const std::map<int64_t, Section> &sections) {
  std::string text;
  for (auto next = sections.begin(); next != sections.end();) {
    const int64_t first = next->first;
    const std::string body = next->second.render();
    int64_t last = first;
    for (++next; next != sections.end(); ++next, ++last)
      if (next->first != last + 1 || next->second.render() != body)
        break;
    if (first == kOutsideLayers)
      text += "\noutside the layers\n";
    else if (first == last)
      text += fmt::format("\nlayer {}\n", first);
    else
      text += fmt::format("\nlayers {}-{}, each\n", first, last);
    text += body;
  }
  return text;
}

uint64_t bytesOf(std::span<const std::unique_ptr<fb::WeightT>> weights) {
  uint64_t total = 0;
  for (const auto &weight : weights)
    total += weight->bytes;
  return total;
}

std::string describeWeights(const Program &program) {
  const fb::PlanT &plan = program.plan;
  const uint64_t total = bytesOf(std::span(plan.weights).first(program.firstPredictorWeight));
  uint64_t idle = 0;
  for (const auto &launch : plan.launches)
    if (const fb::ExpertsT *experts = launch->kernel.AsExperts())
      idle += ExpertUse(plan, plan, *experts).idleBytes();
  // Launches of hand-written IR may share their experts.
  if (idle == 0 || idle >= total)
    return exactBytes(total);
  return fmt::format("{}, of which a token uses {}", exactBytes(total), exactBytes(total - idle));
}

std::string renderPredictors(const Program &program) {
  const fb::PlanT &plan = program.plan;
  if (plan.predictors.empty())
    return "";
  int64_t perToken = 0;
  for (const auto &predictor : plan.predictors)
    for (const auto &cache : predictor->cache_layers)
      perToken += bytesPerToken(*cache);
  return fmt::format(
      "  prediction {} more of weights and {} bytes of cache per token, in {} layer{}; unused with "
      "--no-speculation\n",
      exactBytes(bytesOf(std::span(plan.weights).subspan(program.firstPredictorWeight))), perToken,
      plan.predictors.size(), plan.predictors.size() == 1 ? "" : "s");
}

std::string renderPooling(const fb::PlanT &plan) {
  if (!plan.pooling)
    return "";
  return fmt::format("  embedding  pooled by {}{}\n", fmt::join(plan.pooling->modes, " and "),
                     plan.pooling->normalise ? ", normalised" : "");
}

std::string renderTotals(const Program &program) {
  const fb::PlanT &plan = program.plan;
  uint64_t perToken = 0;
  uint64_t fullContext = 0;
  for (const auto &cache : plan.cache_layers) {
    const int64_t kept =
        cache->window == 0 ? plan.context_length : std::min(cache->window, plan.context_length);
    perToken += bytesPerToken(*cache);
    fullContext += bytesPerToken(*cache) * kept + bytesOfState(*cache);
    if (cache->summary_block != 0)
      fullContext += bytesPerSummary(*cache) * (kept / cache->summary_block);
  }
  return fmt::format("\ntotal\n"
                     "  weights    {}\n"
                     "  cache      {} bytes per token; {} at the full context of {} tokens\n"
                     "  step       {} launches, on {}\n",
                     describeWeights(program), perToken, formatBytes(fullContext),
                     plan.context_length, plan.launches.size(),
                     plan.ragged ? "any number of sequences" : "one sequence at a time");
}

} // namespace

std::string explain(const Program &program, std::span<const PassRemark> remarks) {
  const fb::PlanT &plan = program.plan;
  return fmt::format("{} at -O{}\n{}{}{}{}", plan.model_type, plan.opt_level,
                     renderSections(gatherSections(program, remarks)), renderTotals(program),
                     renderPredictors(program), renderPooling(plan));
}

std::string explainRanks(std::span<const Program> ranks) {
  std::string text = "\nranks\n";
  for (const auto &[index, rank] : llvm::enumerate(ranks)) {
    int64_t perToken = 0;
    for (const auto &cache : rank.plan.cache_layers)
      perToken += bytesPerToken(*cache);
    text += fmt::format("  {:<10} {} of weights, and {} bytes of cache per token\n", index,
                        exactBytes(rank.weightBytes), perToken);
  }
  const fb::PlanT &plan = ranks.front().plan;
  const auto rowBytes = [&](int view) {
    return plan.views[view]->shape.back().factor() * int64_t{sizeof(float)};
  };
  int64_t sums = 0;
  int64_t summed = 0;
  int64_t gathered = 0;
  for (const auto &launch : plan.launches) {
    if (const fb::AllReduceT *sum = launch->kernel.AsAllReduce()) {
      ++sums;
      summed += rowBytes(sum->out);
    }
    if (const fb::GatherT *gather = launch->kernel.AsGather())
      gathered += rowBytes(gather->out) - rowBytes(gather->input);
  }
  return text +
         fmt::format("  exchange   {} for a token, in {} all-reduces; {} of logits to rank 0\n",
                     exactBytes(summed), sums, exactBytes(gathered));
}

} // namespace attnc
