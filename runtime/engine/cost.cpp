#include "runtime/engine/cost.h"

#include "runtime/backend/attention_options.h"
#include "runtime/backend/latent_form.h"
#include "runtime/format/panels.h"
#include "runtime/support/arithmetic.h"

#include <algorithm>

namespace attnrt {
namespace {

constexpr double kFloatBytes = sizeof(float);

double elements(const Tensor &tensor) {
  double count = 1;
  for (int i = 0; i < tensor.rank; ++i)
    count *= tensor.shape[i];
  return count;
}

double bytesOf(const Matrix &matrix) {
  return format::matrixBytes(matrix.type, matrix.rows, matrix.columns);
}

/// What one head's queries look at, summed over a sequence's new tokens.
struct Visits {
  int64_t keys = 0;
  int64_t summaries = 0;
  int64_t sketched = 0;
};

Visits mobaVisits(const Moba &moba, int64_t block, const StepSequence &sequence) {
  const MobaBudget &budget = sequence.phase == Phase::Prefill ? moba.prefill : moba.decode;
  Visits visits;
  for (int64_t i = 0; i < sequence.tokenCount; ++i) {
    const int64_t position = sequence.firstPosition + i;
    const int64_t blocks = position / block + 1;
    const bool dense = budget.topK == 0 || position < budget.denseBelow || blocks <= budget.topK;
    visits.keys += position + 1 - (dense ? 0 : (blocks - budget.topK) * block);
    visits.summaries += dense ? 0 : blocks - moba.keepFirst - moba.keepRecent;
  }
  return visits;
}

Visits sketchVisits(const Sketch &sketch, const StepSequence &sequence) {
  const SketchBudget budget = budgetOf(sketch, sequence.phase);
  Visits visits;
  for (int64_t i = 0; i < sequence.tokenCount; ++i) {
    const int64_t position = sequence.firstPosition + i;
    const bool dense = position < budget.firstSparse;
    visits.keys += dense ? position + 1 : budget.keysAt(position);
    visits.sketched += dense ? 0 : budget.recentFrom(position);
  }
  return visits;
}

Visits windowVisits(int64_t window, bool chunked, const StepSequence &sequence) {
  Visits visits;
  for (int64_t i = 0, position = sequence.firstPosition; i < sequence.tokenCount; ++i, ++position)
    visits.keys += position + 1 - firstInWindow(position, window, chunked);
  return visits;
}

/// The arithmetic of a kernel, and its traffic with weights and the cache.
class KernelCost {
public:
  KernelCost(const Step &step, const Backend &backend) : step_(step), backend_(backend) {}

  template <class K>
    requires(K::kTraits.rowwise)
  Cost operator()(const K &k) const {
    return perElement(*k.out, K::kTraits.flopsPerOutput);
  }
  Cost operator()(const kernel::Embed &k) const {
    return {.bytes = bytesOf(k.table) / roundUp(k.table.rows, format::kPanelRows) * tokens()};
  }
  Cost operator()(const kernel::Linear &k) const {
    return {.bytes = bytesOf(k.matrix), .flops = 2 * elements(*k.input) * k.matrix.rows};
  }
  Cost operator()(const kernel::HeadLinear &k) const { return perHead(k.matrices); }
  Cost operator()(const kernel::Experts &k) const {
    // As if the routes met as many different experts as they can.
    const double routed = elements(*k.routes) / 2;
    const Matrix &first = k.gateUp.first;
    const Matrix &second = k.down.first;
    return {.bytes = (bytesOf(first) + bytesOf(second)) * std::min<double>(routed, k.down.count),
            .flops = 2 * routed * (first.rows * first.columns + second.rows * second.columns)};
  }
  /// Only what does not depend on which neurons fire.
  Cost operator()(const kernel::SparseFfn &k) const {
    return k.wanted != nullptr
               ? Cost()
               : Cost{.bytes = bytesOf(k.gate), .flops = 2 * elements(*k.input) * k.gate.rows};
  }
  Cost operator()(const kernel::AllReduce &) const { return {}; }
  Cost operator()(const kernel::Gather &) const { return {}; }
  Cost operator()(const kernel::Route &k) const { return perElement(*k.logits, 4); }
  Cost operator()(const kernel::Gemm &k) const {
    return {.flops = 2 * elements(*k.out) * k.a->shape[2]};
  }
  Cost operator()(const kernel::RopeTable &k) const { return perElement(*k.out, 2); }
  Cost operator()(const kernel::ScaleByPosition &k) const { return perElement(*k.out, 1); }
  Cost operator()(const kernel::Copy &) const { return {}; }
  Cost operator()(const kernel::Mask &) const { return {}; }

  Cost operator()(const kernel::SelectRows &k) const {
    // The rows that are left out are not read.
    return {.bytes = (elements(*k.out) - elements(*k.input)) * kFloatBytes};
  }

  Cost operator()(const kernel::CacheAppend &k) const {
    return {.bytes = tokenBytes(k.layer) * tokens(),
            .flops = k.angles != nullptr ? 3 * elements(*k.keys) : 0};
  }

  Cost operator()(const kernel::CacheRead &k) const {
    const double share = 1.0 * k.out->shape[2] / (k.layer.keyDim + k.layer.valueDim);
    const int64_t window = k.layer.window == 0 ? INT32_MAX : k.layer.window;
    return {.bytes = share * tokenBytes(k.layer) * keysInReach(window, step_.sequences[0])};
  }

  Cost operator()(const kernel::MobaSelect &k) const {
    const StepSequence &sequence = step_.sequences[0];
    return selection(k.layer, *k.queries, sequence,
                     mobaVisits(k.moba, k.layer.summaryBlock, sequence));
  }

  Cost operator()(const kernel::SketchSelect &k) const {
    const StepSequence &sequence = step_.sequences[0];
    return selection(k.layer, *k.queries, sequence, sketchVisits(k.sketch, sequence));
  }

  Cost operator()(const kernel::DsaSelect &k) const {
    Cost cost;
    for (const StepSequence &sequence : step_.sequences) {
      const int64_t end = sequence.firstPosition + sequence.tokenCount;
      const int64_t first = greater(sequence.firstPosition, k.layer.positionOf(k.out->shape[1]));
      if (first >= end)
        continue;
      cost.bytes += tokenBytes(k.layer) * end;
      cost.flops += 1.0 * (end - first) * (first + end + 1) * k.queries->shape[1] * k.layer.keyDim /
                    k.layer.stride;
    }
    return cost;
  }

  Cost operator()(const kernel::Attention &k) const {
    Cost cost;
    for (const StepSequence &sequence : step_.sequences)
      addAttention(cost, k, sequence, k.layer.keyDim + k.layer.valueDim, 0);
    return cost;
  }

  Cost operator()(const kernel::LatentAttention &k) const {
    const CacheLayer &layer = k.attention.layer;
    const int64_t expandedDim = k.keyUp.first.rows + k.valueUp.first.rows;
    Cost cost = {.bytes = perHead(k.queryDown).bytes + perHead(k.valueUp).bytes};
    for (const StepSequence &sequence : step_.sequences) {
      const bool expands = expandsLatents(k, sequence);
      const int64_t window = k.attention.window > 0 ? k.attention.window : INT32_MAX;
      const double projected = expands ? keysInReach(window, sequence) : sequence.tokenCount;
      cost.flops += 2 * projected * k.keyUp.count * expandedDim * layer.valueDim;
      addAttention(cost, k.attention, sequence,
                   layer.keyDim + (expands ? expandedDim : 2 * layer.valueDim),
                   k.positions != nullptr ? k.positions->shape[1] : 0);
    }
    return cost;
  }

  Cost operator()(const kernel::TiedAttention &k) const {
    const kernel::Attention &attention = k.attention;
    Cost cost;
    for (const StepSequence &sequence : step_.sequences) {
      addAttention(cost, attention, sequence, 2 * attention.layer.keyDim, 0);
      const int64_t end = sequence.firstPosition + sequence.tokenCount;
      int64_t entries = 0;
      for (int64_t position = sequence.firstPosition; position < end; ++position)
        entries += keysAt(k, position).pooled;
      cost.flops += 4.0 * entries * attention.queries->shape[1] * attention.layer.keyDim;
      cost.bytes += tokenBytes(attention.layer) * lesser(entries, k.pooled.entriesUpTo(end - 1));
    }
    return cost;
  }

  Cost operator()(const kernel::Pool &k) const {
    return {.bytes = tokenBytes(k.layer) * tokens(), .flops = 6 * elements(*k.out) * k.layer.heads};
  }

  Cost operator()(const kernel::CausalConv &k) const {
    return {.bytes = stateBytes(k.layer), .flops = 2.0 * k.taps * elements(*k.out)};
  }

  Cost operator()(const kernel::DeltaRule &k) const {
    // A key and a query read the state, and the key writes it.
    return {.bytes = stateBytes(k.layer), .flops = 6 * tokens() * k.layer.stateSize};
  }

private:
  double stateBytes(const CacheLayer &layer) const {
    double floats = 0;
    for (const StepSequence &sequence : step_.sequences) {
      const StatePositions &state = sequence.state;
      floats +=
          1.0 * layer.stateSize * ((state.before > 0) + (state.after > state.before)) +
          1.0 * layer.entrySize *
              lesser(sequence.firstPosition + sequence.tokenCount - state.before, kJournalEntries);
    }
    return floats * kFloatBytes;
  }

  /// A query and a key meet in `pairTerms` products; Dsa lists at most `listed` keys.
  void addAttention(Cost &cost, const kernel::Attention &k, const StepSequence &sequence,
                    int64_t pairTerms, int64_t listed) const {
    const AttentionKernel kind = kernelFor(k, sequence.phase);
    const int64_t window = kind == AttentionKernel::Swa ? k.window : INT32_MAX;
    const Visits visits =
        kind == AttentionKernel::Sketch ? sketchVisits(k.sketch, sequence)
        : kind == AttentionKernel::Moba
            ? mobaVisits(k.moba, k.layer.summaryBlock, sequence)
            : windowVisits(kind == AttentionKernel::Dsa ? listed : window, k.chunked, sequence);
    const Cost selecting = selection(k.layer, *k.queries, sequence, visits);
    cost.bytes +=
        selecting.bytes + tokenBytes(k.layer) * lesser(visits.keys, keysInReach(window, sequence));
    cost.flops += selecting.flops + 2.0 * visits.keys * k.queries->shape[1] * pairTerms;
  }

  Cost perHead(const MatrixStack &stack) const {
    return {.bytes = bytesOf(stack.first) * stack.count,
            .flops = 2 * tokens() * stack.count * stack.first.rows * stack.first.columns};
  }

  static Cost perElement(const Tensor &out, double flops) {
    return {.flops = flops * elements(out)};
  }

  static int64_t keysInReach(int64_t window, const StepSequence &sequence) {
    return lesser(sequence.firstPosition, window - 1) + sequence.tokenCount;
  }

  Cost selection(const CacheLayer &layer, const Tensor &queries, const StepSequence &sequence,
                 const Visits &visits) const {
    if (visits.sketched > 0)
      return {.bytes = sketchBytes(layer) *
                       lesser(visits.sketched, sequence.firstPosition + sequence.tokenCount),
              .flops = 2.0 * visits.sketched * queries.shape[1] * layer.scoredDim()};
    if (visits.summaries == 0)
      return {};
    const int64_t blocks = (sequence.firstPosition + sequence.tokenCount) / layer.summaryBlock;
    const double summaryBytes = 1.0 * backend_.pageSizes(layer).summaryPageBytes / kPageEntries;
    return {.bytes = summaryBytes * lesser(visits.summaries, blocks),
            .flops = 2.0 * visits.summaries * queries.shape[1] * layer.scoredDim()};
  }

  double tokens() const { return step_.tokens.size(); }
  double tokenBytes(const CacheLayer &layer) const {
    return 1.0 * backend_.pageSizes(layer).tokenPageBytes / kPageEntries - sketchBytes(layer);
  }
  static double sketchBytes(const CacheLayer &layer) {
    return 1.0 * layer.heads * SketchLayout::of(layer.sketchBits, layer.scoredDim()).bytes() /
           kPageEntries;
  }

  const Step &step_;
  const Backend &backend_;
};

} // namespace

Cost launchCost(const Program &program, size_t index, const Step &step, const Backend &backend) {
  Cost cost = std::visit(KernelCost(step, backend), program.kernels[index]);
  const Launch &launch = program.launches[index];
  for (const int input : launch.inputs)
    cost.bytes += elements(program.tensors[input]) * kFloatBytes;
  if (launch.output >= 0)
    cost.bytes += elements(program.tensors[launch.output]) * kFloatBytes;
  return cost;
}

} // namespace attnrt
