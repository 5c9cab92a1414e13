#pragma once

#include "runtime/backend/rows.h"
#include "runtime/format/half.h"
#include "runtime/format/panels.h"
#include "runtime/support/arithmetic.h"
#include "test/kernels/rig.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

// One layer's cache and attention, step by step, in any of its forms.
namespace attnrt::test {

struct Setting {
  CacheLayer layer = {.type = CacheType::F32, .heads = 2, .keyDim = 16, .valueDim = 16};
  int64_t heads = 6;
  AttentionKernel kind = AttentionKernel::Dense;
  Moba moba;
  bool fusesRope = false;
  bool gated = false;
  /// Makes every block's score the same.
  bool zeroKeys = false;
  float scale = 0.4F;
  /// Positions from here on are decoded.
  int64_t prompt = INT32_MAX;
  bool chunked = false;
  float softCap = 0;
  /// The mean of the heads' sinks, if they have any.
  std::optional<float> sink;
  /// With `fusesRope`: 0 rotates the whole head.
  int64_t ropeDim = 0;
  bool adjacent = false;
  bool trailing = false;
};

inline Setting withWindow(Setting setting, int64_t window) {
  setting.kind = AttentionKernel::Swa;
  setting.layer.window = window;
  return setting;
}

inline Setting withMoba(Setting setting, int64_t block, const Moba &moba) {
  setting.kind = AttentionKernel::Moba;
  setting.layer.summaryBlock = block;
  setting.moba = moba;
  return setting;
}

/// One attention layer with random queries, keys and values for a few sequences.
class Layer {
public:
  Layer(Rig &rig, const Setting &setting, int64_t length, int sequences = 1)
      : rig_(rig), setting_(setting), cache_(setting.layer) {
    if (setting.gated)
      cache_.summaryGate = rig.vector(cache_.heads * cache_.summaryBlock * cache_.keyDim);
    if (setting.fusesRope)
      norm_ = {rig.vector(cache_.keyDim, 1, 0.2F), 1e-3F};
    if (setting.sink)
      sinks_ = rig.vector(setting.heads, *setting.sink);
    for (int i = 0; i < sequences; ++i) {
      sequences_.push_back(
          {.inputs = rig.tensor({length, width()}), .pages = &rig.pages(cache_, length)});
      for (int64_t t = 0; setting.zeroKeys && t < length; ++t)
        std::fill_n(rowAt(*sequences_.back().inputs, t), cache_.heads * cache_.keyDim, 0);
    }
  }

  /// One step with counts[i] tokens of sequence i. Without `attends`, they are only cached.
  void step(const std::vector<int64_t> &counts, bool attends = true) {
    const Step step = gather(counts);
    const auto tokens = std::ssize(step.tokens);
    const Tensor *angles = setting_.fusesRope ? angles_ : nullptr;
    const Tensor *out = rig_.tensor({tokens, setting_.heads, cache_.valueDim});
    std::vector<Kernel> program = {kernel::CacheAppend{cache_, keys_, values_, norm_, angles,
                                                       setting_.adjacent, setting_.trailing}};
    if (attends)
      program.emplace_back(kernel::Attention{cache_, queries_, out, setting_.scale, setting_.kind,
                                             setting_.kind, cache_.window, setting_.moba, norm_,
                                             angles, sinks_, setting_.softCap, setting_.chunked,
                                             setting_.adjacent, setting_.trailing});
    rig_.run(program, step);
    const float *next = out->data;
    for (size_t i = 0; attends && i < counts.size(); ++i) {
      const int64_t size = counts[i] * out->strides[0];
      sequences_[i].outputs.insert(sequences_[i].outputs.end(), next, next + size);
      next += size;
    }
  }

  /// The first sequence takes back its last tokens, and goes on with others.
  void cutBack(int64_t count) {
    Sequence &sequence = sequences_[0];
    sequence.length -= count;
    sequence.wasCutBack = true;
    std::copy_n(rig_.tensor({count, width()})->data, count * width(),
                rowAt(*sequence.inputs, sequence.length));
  }

  /// The first sequence's inputs become those of another layer's.
  void copyInputs(const Layer &other) { sequences_[0].inputs = other.sequences_[0].inputs; }

  /// The first sequence's next `count` tokens, through the unfused kernels.
  Values unfusedStep(int64_t count) {
    using Stream = kernel::CacheRead::Stream;
    const Step step = gather({count});
    const int64_t heads = setting_.heads;
    const int64_t length = sequences_[0].length;
    const auto square = [&] { return rig_.tensor({heads, count, length}); };
    const auto byHead = [&](const Tensor *rows) {
      return rig_.view(rows, {heads, count, rows->shape[2]},
                       {rows->strides[1], rows->strides[0], 1});
    };
    const Tensor *keys = rig_.tensor({cache_.heads, length, cache_.keyDim});
    const Tensor *values = rig_.tensor({cache_.heads, length, cache_.valueDim});
    const Tensor *scores = square();
    const Tensor *masked = square();
    const Tensor *weights = square();
    const Tensor *selection = setting_.kind == AttentionKernel::Moba ? square() : nullptr;
    const Tensor *out = rig_.tensor({count, heads, cache_.valueDim});
    std::vector<Kernel> program = {
        kernel::CacheAppend{cache_, keys_, values_}, kernel::CacheRead{cache_, Stream::Keys, keys},
        kernel::CacheRead{cache_, Stream::Values, values},
        kernel::Gemm{byHead(queries_), keys, scores, setting_.scale, true}};
    if (selection != nullptr)
      program.emplace_back(kernel::MobaSelect{cache_, queries_, setting_.moba, selection});
    const Tensor *capped = setting_.softCap != 0 ? square() : scores;
    if (setting_.softCap != 0)
      program.emplace_back(kernel::Unary{UnaryKind::SoftCap, scores, setting_.softCap, capped});
    program.insert(
        program.end(),
        {kernel::Mask{capped, cache_.window, selection, masked, nullptr, setting_.chunked},
         kernel::Softmax{masked, weights, sinks_}, kernel::Gemm{weights, values, byHead(out)}});
    rig_.run(program, step);
    return valuesOf(out);
  }

  /// The first sequence's values as the cache gives them back, after `count` more tokens.
  Values storedValues(int64_t count) {
    const Step step = gather({count});
    const Tensor *stored = rig_.tensor({cache_.heads, sequences_[0].length, cache_.valueDim});
    rig_.run({kernel::CacheAppend{cache_, keys_, values_},
              kernel::CacheRead{cache_, kernel::CacheRead::Stream::Values, stored}},
             step);
    return valuesOf(stored);
  }

  /// A GPU multiplies a quantised entry as f16, in the Hadamard basis that it is stored in. This
  /// does the same to the first sequence's pages on the reference, which holds them as f32.
  void roundCodesAsTensorCoresDo() {
    if (cache_.type != CacheType::Q8 && cache_.type != CacheType::Q4)
      return;
    const auto round = [](float *entry, int64_t size) {
      const int64_t order = size & -size;
      for (float *block = entry; block < entry + size; block += order) {
        format::hadamard(block, order);
        for (float &value : std::span(block, order))
          value = format::fromF16(format::toF16(value));
        format::hadamard(block, order);
      }
    };
    const int64_t pageRows = kPageEntries * cache_.heads;
    for (int64_t row = 0; row < sequences_[0].length * cache_.heads; ++row) {
      std::byte *page = sequences_[0].pages->table()->tokenPages[row / pageRows];
      float *value =
          reinterpret_cast<float *>(page) + row % pageRows * (cache_.valueDim + cache_.keyDim);
      round(value, cache_.valueDim);
      round(value + cache_.valueDim, cache_.keyDim);
    }
  }

  /// Adds to one channel of all the first sequence's keys and queries.
  void addToChannel(int64_t channel, float toKeys, float toQueries) {
    const Tensor &inputs = *sequences_[0].inputs;
    for (int64_t t = 0; t < inputs.shape[0]; ++t) {
      float *keys = rowAt(inputs, t);
      float *queries = keys + cache_.heads * (cache_.keyDim + cache_.valueDim);
      for (int64_t h = 0; h < cache_.heads; ++h)
        keys[h * cache_.keyDim + channel] += toKeys;
      for (int64_t h = 0; h < setting_.heads; ++h)
        queries[h * cache_.keyDim + channel] += toQueries;
    }
  }

  const Values &outputs(int sequence = 0) const { return sequences_[sequence].outputs; }

private:
  struct Sequence {
    const Tensor *inputs; // [length][keys | values | queries | angles]
    Rig::Pages *pages;
    int64_t length = 0;
    Values outputs;
    bool wasCutBack = false;
  };

  int64_t width() const {
    return cache_.heads * (cache_.keyDim + cache_.valueDim) + (setting_.heads + 1) * cache_.keyDim;
  }

  Step gather(const std::vector<int64_t> &counts) {
    const int64_t tokens = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    const Tensor *packed = rig_.tensor({tokens, width()});
    positions_.clear();
    entries_.clear();
    for (size_t i = 0; i < counts.size(); ++i) {
      Sequence &sequence = sequences_[i];
      if (counts[i] == 0)
        continue;
      if (cache_.window > 0)
        sequence.pages->freeBefore(sequence.length - cache_.window + 1);
      const auto first = std::ssize(positions_);
      std::copy_n(rowAt(*sequence.inputs, sequence.length), counts[i] * width(),
                  rowAt(*packed, first));
      entries_.push_back({first, counts[i], sequence.length,
                          sequence.length >= setting_.prompt ? Phase::Decode : Phase::Prefill,
                          sequence.pages->table(), std::exchange(sequence.wasCutBack, false)});
      for (int64_t t = 0; t < counts[i]; ++t)
        positions_.push_back(static_cast<int32_t>(sequence.length++));
    }
    int64_t offset = 0;
    const auto slice = [&](int64_t heads, int64_t size) {
      offset += heads * size;
      return rig_.view(packed, {tokens, heads, size}, {width(), size, 1}, offset - heads * size);
    };
    keys_ = slice(cache_.heads, cache_.keyDim);
    values_ = slice(cache_.heads, cache_.valueDim);
    queries_ = slice(setting_.heads, cache_.keyDim);
    const int64_t ropeDim = setting_.ropeDim != 0 ? setting_.ropeDim : cache_.keyDim;
    angles_ = rig_.view(packed, {tokens, ropeDim}, {width(), 1}, offset);
    return {.tokens = positions_, .positions = positions_, .sequences = entries_};
  }

  Rig &rig_;
  Setting setting_;
  CacheLayer cache_;
  Norm norm_;
  const float *sinks_ = nullptr;
  std::vector<Sequence> sequences_;
  std::vector<int32_t> positions_;
  std::vector<StepSequence> entries_;
  const Tensor *keys_ = nullptr;
  const Tensor *values_ = nullptr;
  const Tensor *queries_ = nullptr;
  const Tensor *angles_ = nullptr;
};

} // namespace attnrt::test
