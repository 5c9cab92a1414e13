// The kernels with a recurrent state, through steps that are cut, batched and taken back.

#include "runtime/backend/rows.h"
#include "test/kernels/rig.h"

#include <array>
#include <cmath>

namespace attnrt::test {
namespace {

/// A step's tokens of one sequence. The first `settled` stay; the rest of them may be cut back.
struct Cut {
  int64_t count;
  int64_t settled = count;
  int64_t kept = count;
  /// The text goes on from a snapshot at this position, and not from the step's end.
  int64_t snapshot = 0;
};

/// One kernel's operands for a whole text. A token that will be cut back gets other inputs.
struct Layer {
  CacheLayer cache;
  int64_t inputWidth;
  int64_t outputWidth;
  std::function<Kernel(const Tensor *input, const Tensor *out)> kernelFor;
};

class Reader {
public:
  Reader(Rig &rig, const Layer &layer, const float *text) : rig_(rig), layer_(layer), text_(text) {
    pages_[kStateBefore] = newPage();
  }

  StepSequence begin(const Cut &cut, int64_t firstToken, const Tensor &input) {
    state_.after = roundDown(greater(length_ + cut.settled - 1, state_.before), kStateBlock);
    state_.snapshot = cut.snapshot;
    pages_[kStateAfter] = state_.after == state_.before ? pages_[kStateBefore] : newPage();
    pages_[kStateSnapshot] = cut.snapshot == 0 ? nullptr : newPage();
    for (int64_t i = 0; i < cut.count; ++i)
      for (int64_t c = 0; c < layer_.inputWidth; ++c)
        rowAt(input, firstToken + i)[c] =
            i < cut.kept ? text_[(length_ + i) * layer_.inputWidth + c] : NAN;
    return {.firstToken = firstToken,
            .tokenCount = cut.count,
            .firstPosition = length_,
            .tables = &table_,
            .state = state_};
  }

  void end(const Cut &cut, const float *rows) {
    results.insert(results.end(), rows, rows + cut.kept * layer_.outputWidth);
    length_ = cut.snapshot == 0 ? length_ + cut.kept : cut.snapshot;
    state_.before = cut.snapshot == 0 ? state_.after : cut.snapshot;
    pages_[kStateBefore] = pages_[cut.snapshot == 0 ? kStateAfter : kStateSnapshot];
    results.resize(length_ * layer_.outputWidth);
  }

  Values results;

private:
  std::byte *newPage() { return rig_.pages(layer_.cache, 1).table()->tokenPages[0]; }

  Rig &rig_;
  const Layer &layer_;
  const float *text_;
  std::array<std::byte *, kStatePages> pages_ = {};
  BlockTable table_ = {.tokenPages = pages_.data()};
  StatePositions state_;
  int64_t length_ = 0;
};

constexpr int64_t kLength = 90;
using Cuts = std::vector<Cut>;
const Cuts kWhole = {{kLength}};
/// Each of these reads the same text: token by token over a block's edge, with guesses that are
/// wrong from some point on, with guesses over several steps as a draft makes them, and twice.
const std::vector<Cuts> kWays = {
    {{1}, {1}, {13}, {1}, {1}, {1}, {46}, {26}},
    {{15}, {17, 1, 17}, {17, 1, 1}, {17, 1, 15}, {9, 1, 3}, {39}},
    {{30}, {4, 2, 4}, {6, -2, 6}, {8, -8, 3}, {1}, {46}},
    {{3}, {.count = 70, .snapshot = 32}, {1}, {.count = 57, .snapshot = 64}, {26}}};

/// Runs a sequence for each way, all in the same steps, and gives their results in turn.
Values read(Rig &rig, const Layer &layer, const std::vector<Cuts> &ways) {
  const float *text = rig.vector(kLength * layer.inputWidth);
  std::deque<Reader> readers;
  size_t steps = 0;
  for (const Cuts &cuts : ways) {
    readers.emplace_back(rig, layer, text);
    steps = std::max(steps, cuts.size());
  }
  for (size_t step = 0; step < steps; ++step) {
    int64_t tokens = 0;
    for (const Cuts &cuts : ways)
      tokens += step < cuts.size() ? cuts[step].count : 0;
    const Tensor *input = rig.tensor({tokens, layer.inputWidth}, 3);
    const Tensor *out = rig.tensor({tokens, layer.outputWidth});
    std::vector<StepSequence> sequences;
    for (int64_t first = 0, i = 0; i < std::ssize(ways); ++i)
      if (step < ways[i].size())
        first += sequences.emplace_back(readers[i].begin(ways[i][step], first, *input)).tokenCount;
    const std::vector<int32_t> ids(tokens);
    const std::vector<Kernel> program = {layer.kernelFor(input, out)};
    for (int run = 0; run < (step % 2 == 0 ? 1 : 2); ++run) // as after a non-finite logit
      rig.run(program, {.tokens = ids, .sequences = sequences});
    for (size_t next = 0, i = 0; i < ways.size(); ++i)
      if (step < ways[i].size())
        readers[i].end(ways[i][step], rowAt(*out, sequences[next++].firstToken));
  }
  Values results;
  for (const Reader &reader : readers)
    results.insert(results.end(), reader.results.begin(), reader.results.end());
  return results;
}

void expectEveryWayToConform(const std::function<Layer(Rig &)> &make) {
  Rig reference("reference"), alone(Conformance::GetParam()), batched(Conformance::GetParam(), 3);
  const Layer layer = make(reference);
  const Values expected = read(reference, layer, {kWhole});
  const Values whole = read(alone, make(alone), {kWhole});
  EXPECT_TRUE(rowsAgree(whole, expected, layer.outputWidth, kF32Tolerance));

  const Values all = read(batched, make(batched), kWays);
  ASSERT_EQ(all.size(), kWays.size() * whole.size());
  for (size_t way = 0; way < kWays.size(); ++way)
    EXPECT_TRUE(std::ranges::equal(std::span(all).subspan(way * whole.size(), whole.size()), whole))
        << "way " << way;
}

TEST_P(Conformance, CausalConvGivesTheSameBitsHoweverItsStepsAreCut) {
  for (const auto &[taps, channels] : {std::pair{1, 5}, {4, 1043}, {16, 32}}) {
    SCOPED_TRACE(taps);
    expectEveryWayToConform([taps = taps, channels = channels](Rig &rig) -> Layer {
      const CacheLayer cache = {.stateSize = (taps - 1) * channels, .entrySize = channels};
      const float *filter = rig.vector(taps * channels);
      return {cache, channels, channels, [=](const Tensor *input, const Tensor *out) -> Kernel {
                return kernel::CausalConv{cache, input, filter, taps, taps == 4, out};
              }};
    });
  }
}

struct DeltaShape {
  int64_t keyHeads, heads, keyDim, valueDim;
  bool normed, gated;
  float logRate; // the mean
};

Layer deltaLayer(Rig &rig, const DeltaShape &shape) {
  const int64_t keys = shape.keyHeads * shape.keyDim, values = shape.heads * shape.valueDim;
  const kernel::DeltaRule weights = {
      .layer = {.stateSize = values * shape.keyDim, .entrySize = keys + values + shape.heads},
      .logRate = rig.vector(shape.heads, shape.logRate),
      .decayBias = rig.vector(shape.heads),
      .norm = {shape.normed ? rig.vector(shape.valueDim, 1, 0.3F) : nullptr, 1e-3F}};
  const auto kernelFor = [=, &rig](const Tensor *input, const Tensor *out) -> Kernel {
    const int64_t tokens = input->shape[0], stride = input->strides[0];
    int64_t offset = 0;
    const auto take = [&](int64_t heads, int64_t size) {
      const int64_t start = std::exchange(offset, offset + heads * size);
      return size == 1 ? rig.view(input, {tokens, heads}, {stride, 1}, start)
                       : rig.view(input, {tokens, heads, size}, {stride, size, 1}, start);
    };
    kernel::DeltaRule rule = weights;
    rule.queries = take(shape.keyHeads, shape.keyDim);
    rule.keys = take(shape.keyHeads, shape.keyDim);
    rule.values = take(shape.heads, shape.valueDim);
    rule.decay = take(shape.heads, 1);
    rule.strength = take(shape.heads, 1);
    rule.gate = shape.gated ? take(shape.heads, shape.valueDim) : nullptr;
    rule.out = rig.view(out, {tokens, shape.heads, shape.valueDim}, {values, shape.valueDim, 1});
    return rule;
  };
  return {weights.layer, 2 * (keys + values + shape.heads), values, kernelFor};
}

TEST_P(Conformance, DeltaRuleGivesTheSameBitsHoweverItsStepsAreCut) {
  // One thread takes a group of heads together if there are four key heads, and three do not.
  const DeltaShape shapes[] = {{4, testsCuda() ? 4 : 8, 16, 16, true, true, -3},
                               {1, 3, 48, 48, false, true, -1},
                               {1, 1, 144, 16, true, false, -5},
                               {1, 1, 32, 32, false, false, 4}};
  for (const DeltaShape &shape : shapes) {
    SCOPED_TRACE(shape.keyDim);
    expectEveryWayToConform([&](Rig &rig) { return deltaLayer(rig, shape); });
  }
}

TEST_P(Conformance, DeltaRuleFeedsTheNextLinear) {
  constexpr int64_t kWidth = 24;
  const auto scenario = [](Rig &rig) {
    const Layer layer = deltaLayer(rig, {1, 2, 16, 64, true, true, -2});
    const Tensor *input = rig.tensor({21, layer.inputWidth});
    const Tensor *mixed = rig.tensor({21, layer.outputWidth});
    const Tensor *out = rig.tensor({21, kWidth});
    const float *text = rig.vector(21 * layer.inputWidth);
    Reader first(rig, layer, text), second(rig, layer, text);
    const StepSequence sequences[] = {first.begin({2}, 0, *input), second.begin({19}, 2, *input)};
    const std::vector<int32_t> ids(21);
    rig.run({layer.kernelFor(input, mixed),
             kernel::Linear{.input = mixed,
                            .matrix = rig.matrix(WeightType::Q8, kWidth, layer.outputWidth),
                            .out = out}},
            {.tokens = ids, .sequences = sequences});
    return valuesOf(out);
  };
  EXPECT_TRUE(conforms(scenario, kWidth, productTolerance(WeightType::Q8)));
}

} // namespace
} // namespace attnrt::test
