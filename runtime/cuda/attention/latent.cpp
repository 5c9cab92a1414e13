// LatentAttention in both its forms, as products with weights around the one attention loop.

#include "runtime/backend/latent_form.h"
#include "runtime/cuda/attention/attend.h"
#include "runtime/cuda/attention/attention.h"
#include "runtime/cuda/products/products.h"

namespace attnrt::cuda::attention {
namespace {

/// A sequence is expanded by launches of its own, which fewer tokens would not repay.
constexpr int64_t kLeastExpandedTokens = 128;

/// out[t, h] = matrices[h] * input[t, h]
struct HeadProduct {
  MatrixStack matrices;
  int64_t tokens = 0;
  HeadRows input;
  HeadRows out;

  int64_t scratchBytes() const {
    return asKernel(
        [](const kernel::HeadLinear &linear) { return products::scratchBytes(linear); });
  }

  void run(Queue &queue) const {
    const ScratchScope scope(queue);
    asKernel([&](const kernel::HeadLinear &linear) { products::run(linear, queue); });
  }

private:
  template <class Use>
  std::invoke_result_t<Use, kernel::HeadLinear> asKernel(Use use) const {
    const auto tensorOf = [&](const HeadRows &rows, int64_t width) {
      return Tensor{
          rows.data, 3, {tokens, matrices.count, width}, {rows.tokenStride, rows.headStride, 1}};
    };
    const Tensor from = tensorOf(input, matrices.first.columns);
    const Tensor to = tensorOf(out, matrices.first.rows);
    return use(kernel::HeadLinear{&from, matrices, &to});
  }
};

MatrixStack slice(MatrixStack stack, int64_t first, int64_t count) {
  stack.first.data += first * deviceBytes(stack.first);
  return {stack.first, count};
}

int headsOf(const kernel::LatentAttention &latent) { return static_cast<int>(latent.keyUp.count); }

HeadSource ropeQueries(const kernel::LatentAttention &latent) {
  return sourceOf(rowsOf(latent.attention.queries).from(0, 0, latent.keyUp.first.rows), {},
                  {.angles = latent.attention.angles, .adjacent = true});
}

class Absorbed {
public:
  explicit Absorbed(const kernel::LatentAttention &latent)
      : latent_(latent), pass_{.attention = latent.attention,
                               .positions = latent.positions,
                               .layer = viewOf(latent.attention.layer),
                               .heads = headsOf(latent)} {}

  int64_t scratchBytes(const StepLimits &limits, const Hardware &hardware) const {
    const int64_t tokens = lesser(limits.tokens, stripTokens(tokenBytes(1), hardware));
    const HeadRows latents = packedRows(nullptr, pass_.heads, rank());
    const HeadProduct down = {latent_.queryDown, tokens, rowsOf(pass_.attention.queries), latents};
    const HeadProduct up = {latent_.valueUp, tokens, latents, rowsOf(pass_.attention.out)};
    return stripBytes(limits.tokens, tokenBytes(limits.context), hardware) +
           greater(pass_.splitBytes(limits, hardware),
                   greater(down.scratchBytes(), up.scratchBytes()));
  }

  void run(const Batch &batch, const StepView &step, Queue &queue) const {
    forEachStrip(step, batch, tokenBytes(batch.longest), queue, [&](const Batch &strip) {
      const int first = strip.firstToken;
      const int tokens = strip.tokenCount;
      const HeadRows queries = scratchRows(tokens, pass_.heads, rank(), queue);
      const HeadRows latents = scratchRows(tokens, pass_.heads, rank(), queue);
      HeadProduct{latent_.queryDown, tokens, rowsOf(pass_.attention.queries).from(first), queries}
          .run(queue);
      {
        const ScratchScope scope(queue);
        pass_.run({queries, ropeQueries(latent_).from(first), latents}, strip, step, queue);
      }
      HeadProduct{latent_.valueUp, tokens, latents, rowsOf(pass_.attention.out).from(first)}.run(
          queue);
    });
  }

private:
  int rank() const { return pass_.layer.row.valueDim; }
  int64_t tokenBytes(int64_t longest) const {
    return pass_.tokenBytes(longest) + int64_t{2} * pass_.heads * rank() * 4;
  }

  const kernel::LatentAttention &latent_;
  AttentionPass pass_;
};

/// Expands all the keys that a sequence sees, for as many heads at a time as fit, and attends to
/// them as ordinary heads do. It does not suit a sequence so long that not even one head fits.
class Expanded {
public:
  Expanded(const kernel::LatentAttention &latent, const StepLimits &limits,
           const Hardware &hardware)
      : latent_(latent), cache_(viewOf(latent.attention.layer)), limits_(limits),
        hardware_(hardware) {
    const auto valueDim = static_cast<int>(latent.valueUp.first.rows);
    row_ = {.type = isQuantised(cache_.row.type) ? CacheType::F16 : cache_.row.type,
            .valueDim = valueDim,
            .leadDim = static_cast<int>(latent.keyUp.first.rows),
            .keyDim = cache_.row.keyDim,
            .scoredOffset = padded(valueDim)};
  }

  int64_t scratchBytes() const {
    if (limits_.tokens < kLeastExpandedTokens)
      return 0;
    const AttentionPass pass = passOf(headsOf(latent_), {});
    return budget() + stripBytes(limits_.tokens, pass.tokenBytes(0), hardware_) +
           pass.splitBytes(limits_, hardware_);
  }

  bool suits(const StepSequence &sequence) const {
    return sequence.tokenCount >= kLeastExpandedTokens && expandsLatents(latent_, sequence) &&
           keyBytes(keysOf(sequence).count, 1) <= budget();
  }

  void run(int64_t index, const StepView &step, Queue &queue) const {
    const ScratchScope scope(queue);
    UnpagedKeys keys = keysOf(step.host.sequences[index]);
    int passHeads = headsOf(latent_);
    while (keyBytes(keys.count, passHeads) > budget())
      passHeads = (passHeads + 1) / 2;

    const auto read = [&](bool readsKeys, int dim) {
      const HeadRows out = {queue.scratch<float>(int64_t{keys.count} * dim), dim, 0};
      enqueue(ReadTask{.sequence = step.device.sequences + index,
                       .layer = cache_,
                       .readsKeys = readsKeys,
                       .first = keys.first,
                       .count = keys.count,
                       .out = out},
              queue);
      return out;
    };
    const HeadRows latents = read(false, cache_.row.valueDim);
    JoinTask join = {.row = row_,
                     .count = keys.count,
                     .values = scratchRows(keys.count, passHeads, row_.valueDim, queue),
                     .leads = scratchRows(keys.count, passHeads, row_.leadDim, queue),
                     .keys = read(true, row_.keyDim),
                     .out =
                         queue.scratch<std::byte>(int64_t{keys.count} * passHeads * row_.bytes())};
    keys.rows = join.out;

    const Batch batch = batchOf(step, index, index + 1);
    for (int head = 0; head < headsOf(latent_); head += passHeads) {
      join.heads = std::min(passHeads, headsOf(latent_) - head);
      HeadProduct{slice(latent_.valueUp, head, join.heads), keys.count, latents, join.values}.run(
          queue);
      HeadProduct{slice(latent_.keyUp, head, join.heads), keys.count, latents, join.leads}.run(
          queue);
      enqueue(join, queue);
      const AttentionPass pass = passOf(join.heads, keys);
      forEachStrip(step, batch, pass.tokenBytes(0), queue, [&](const Batch &strip) {
        pass.run({.queryLeads = rowsOf(latent_.attention.queries).from(strip.firstToken, head),
                  .queryKeys = ropeQueries(latent_).from(strip.firstToken, head),
                  .out = rowsOf(latent_.attention.out).from(strip.firstToken, head)},
                 strip, step, queue);
      });
    }
  }

private:
  AttentionPass passOf(int heads, const UnpagedKeys &keys) const {
    return {.attention = latent_.attention,
            .layer = {.row = row_, .heads = heads},
            .unpaged = keys,
            .heads = heads};
  }

  UnpagedKeys keysOf(const StepSequence &sequence) const {
    const kernel::Attention &attention = latent_.attention;
    const bool slides = kernelFor(attention, sequence.phase) == AttentionKernel::Swa;
    const int64_t first = slides ? greater(sequence.firstPosition - attention.window + 1, 0) : 0;
    return {.first = static_cast<int>(first),
            .count = static_cast<int>(sequence.firstPosition + sequence.tokenCount - first)};
  }

  int64_t keyBytes(int64_t keys, int heads) const {
    const auto productBytes = [&](const MatrixStack &up) {
      return HeadProduct{{up.first, heads},
                         keys,
                         {nullptr, cache_.row.valueDim, 0},
                         packedRows(nullptr, heads, up.first.rows)}
          .scratchBytes();
    };
    return scratchBytesOf<float>(keys * cache_.row.valueDim) +
           scratchBytesOf<float>(keys * row_.keyDim) +
           scratchBytesOf<float>(keys * heads * row_.valueDim) +
           scratchBytesOf<float>(keys * heads * row_.leadDim) +
           scratchBytesOf<std::byte>(keys * heads * row_.bytes()) +
           greater(productBytes(latent_.valueUp), productBytes(latent_.keyUp));
  }

  int64_t budget() const {
    const int64_t window = latent_.attention.layer.window;
    const int64_t keys = lesser(limits_.context, window > 0 ? window + limits_.tokens : INT64_MAX);
    return lesser(keyBytes(keys, headsOf(latent_)), workingBytes(hardware_));
  }

  const kernel::LatentAttention &latent_;
  LayerView cache_;
  StepLimits limits_;
  Hardware hardware_;
  RowLayout row_;
};

} // namespace

int64_t scratchBytes(const kernel::LatentAttention &latent, const StepLimits &limits,
                     const Hardware &hardware) {
  return greater(Absorbed(latent).scratchBytes(limits, hardware),
                 Expanded(latent, limits, hardware).scratchBytes());
}

void run(const kernel::LatentAttention &latent, const StepView &step, Queue &queue) {
  const Absorbed absorbed(latent);
  const Expanded expanded(latent, step.limits, queue.hardware);
  forEachBatch(step, [&](const Batch &batch) {
    const int end = batch.firstSequence + batch.sequenceCount;
    int first = batch.firstSequence; // of those not yet run
    for (int next = first; next <= end; ++next) {
      if (next < end && !expanded.suits(step.host.sequences[next]))
        continue;
      if (first < next)
        absorbed.run(batchOf(step, first, next), step, queue);
      if (next < end)
        expanded.run(next, step, queue);
      first = next + 1;
    }
  });
}

} // namespace attnrt::cuda::attention
