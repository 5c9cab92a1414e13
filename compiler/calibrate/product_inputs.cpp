#include "compiler/calibrate/product_inputs.h"

#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

#include <algorithm>

namespace attnc {

using namespace attnrt;

namespace {

/// Of one expert, at a time.
constexpr int64_t kExpertRows = 512;

std::vector<MatrixStack> stacksOf(const Kernel &kernel) {
  if (const auto *linear = std::get_if<kernel::Linear>(&kernel))
    return {{linear->matrix, 1}};
  if (const auto *heads = std::get_if<kernel::HeadLinear>(&kernel))
    return {heads->matrices};
  if (const auto *experts = std::get_if<kernel::Experts>(&kernel))
    return {experts->gateUp, experts->down};
  // Its down matrix is rounded along its outputs, which no input says anything of.
  if (const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel))
    return {{ffn->gate, 1}, {ffn->up.rows > 0 ? ffn->up : ffn->gate, 1}};
  return {};
}

/// For each weight that is multiplied by, the last launch that does it.
std::map<size_t, size_t> lastProducts(const LayerWalk &walk) {
  std::map<size_t, size_t> launches;
  for (size_t launch = 0; launch < walk.program().kernels.size(); ++launch)
    for (const MatrixStack &stack : stacksOf(walk.program().kernels[launch]))
      launches[walk.weightOf(stack.first)] = launch;
  return launches;
}

/// All that entered one Experts launch. Hundreds of experts' measurements would not fit in memory
/// together, but this does, and they are made from it in turn.
struct RoutedTokens {
  struct Seat {
    int64_t token;
    float weight;
    bool borrowed = false;
  };

  std::vector<float> inputs;
  std::vector<int32_t> positions;
  std::vector<std::vector<Seat>> seats; // [experts]

  void add(const kernel::Experts &experts) {
    seats.resize(experts.down.count);
    for (int32_t row = 0; row < experts.input->shape[0]; ++row) {
      for (int64_t i = 0; i < rowLength(*experts.routes); ++i)
        seats[indexFrom(rowAt(*experts.routes, row, 0)[i], experts.down.count - 1)].push_back(
            {std::ssize(positions), rowAt(*experts.routes, row, 1)[i]});
      const float *input = rowAt(*experts.input, row);
      inputs.insert(inputs.end(), input, input + rowLength(*experts.input));
      positions.push_back(row);
    }
  }

  /// Its own, and then others' from all over the text until there are `least`.
  std::vector<Seat> seatsOf(int64_t expert, int64_t least) const {
    std::vector<Seat> result = seats[expert];
    std::vector<Seat> others;
    for (int64_t other = 0; other < std::ssize(seats) && std::ssize(result) < least; ++other)
      if (other != expert)
        others.insert(others.end(), seats[other].begin(), seats[other].end());
    const int64_t missing = lesser(least - std::ssize(result), std::ssize(others));
    for (int64_t i = 0; i < missing; ++i)
      result.emplace_back(others[i * std::ssize(others) / missing]).borrowed = true;
    return result;
  }
};

class StageMeter {
public:
  StageMeter(const LayerWalk &walk, size_t stage, const Cores &cores, InputListener &listener)
      : walk_(walk), cores_(cores), listener_(listener) {
    for (const auto &[weight, launch] : lastProducts(walk))
      if (launch >= walk.stages()[stage].first && launch < walk.stages()[stage].end &&
          listener.wants(weight))
        heard_[launch].push_back(weight);
  }

  /// After it, nothing is left to hear.
  size_t lastLaunch() const { return heard_.empty() ? 0 : heard_.rbegin()->first; }

  Status watch(size_t launch) {
    if (!heard_.contains(launch))
      return {};
    const Kernel &kernel = walk_.program().kernels[launch];
    if (const auto *linear = std::get_if<kernel::Linear>(&kernel))
      return tell(launch, *linear);
    if (const auto *heads = std::get_if<kernel::HeadLinear>(&kernel))
      return tell(launch, *heads);
    if (const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel)) {
      for (const size_t weight : heard_[launch])
        ATTN_TRY(listener_.take({weight}, *ffn->input, wholePassage(ffn->input->shape[0])));
      return {};
    }
    routed_[launch].add(std::get<kernel::Experts>(kernel));
    return {};
  }

  Status finish() {
    for (const auto &[launch, weights] : heard_) {
      if (routed_.contains(launch))
        continue;
      for (int64_t i = 0; i < stacksOf(walk_.program().kernels[launch]).front().count; ++i)
        for (const size_t weight : weights)
          ATTN_TRY(listener_.finish({weight, i}));
    }
    for (const auto &[launch, tokens] : routed_)
      for (int64_t expert = 0; expert < std::ssize(tokens.seats); ++expert)
        ATTN_TRY(measureExpert(launch, tokens, expert));
    return {};
  }

private:
  static Tensor resized(std::vector<float> &values, int64_t rows, int64_t columns) {
    values.resize((rows + 1) * columns + format::kBlockColumns); // Kernels may read past a row.
    return rowsAt(values.data(), rows, columns, columns);
  }

  std::span<const RowOrigin> wholePassage(int64_t tokens) {
    while (std::ssize(passage_) < tokens)
      passage_.push_back({static_cast<int32_t>(passage_.size())});
    return std::span(passage_).first(tokens);
  }

  Status tell(size_t launch, const kernel::Linear &linear) {
    Tensor rows = *linear.input;
    if (linear.norm.gain != nullptr) {
      rows = resized(inputs_, rows.shape[0], rows.shape[1]);
      ATTN_TRY(
          cores_.run(kernel::RmsNorm{.input = linear.input, .norm = linear.norm, .out = &rows}));
    }
    return listener_.take({heard_[launch].front()}, rows, wholePassage(rows.shape[0]));
  }

  Status tell(size_t launch, const kernel::HeadLinear &heads) {
    const Tensor &input = *heads.input; // [tokens, heads, columns]
    for (int64_t head = 0; head < heads.matrices.count; ++head)
      ATTN_TRY(listener_.take(
          {heard_[launch].front(), head},
          rowsAt(rowAt(input, 0, head), input.shape[0], input.shape[2], input.strides[0]),
          wholePassage(input.shape[0])));
    return {};
  }

  Status measureExpert(size_t launch, const RoutedTokens &tokens, int64_t expert) {
    const auto &experts = std::get<kernel::Experts>(walk_.program().kernels[launch]);
    const Matrix gateUp = experts.gateUp[expert];
    const auto seats = tokens.seatsOf(expert, listener_.leastExpertRows(gateUp));
    for (int64_t first = 0; first < std::ssize(seats); first += kExpertRows) {
      const int64_t count = lesser(kExpertRows, std::ssize(seats) - first);
      const Tensor inputs = resized(inputs_, count, gateUp.columns);
      const Tensor neurons = resized(neurons_, count, experts.down.first.columns);
      std::vector<RowOrigin> origins;
      for (const RoutedTokens::Seat &seat : std::span(seats).subspan(first, count)) {
        std::ranges::transform(
            std::span(tokens.inputs).subspan(seat.token * gateUp.columns, gateUp.columns),
            rowAt(inputs, std::ssize(origins)),
            std::bind_front(std::multiplies(), experts.weighsInput ? seat.weight : 1));
        origins.push_back({tokens.positions[seat.token], seat.borrowed});
      }
      const float *biases = experts.gateUpBias;
      ATTN_TRY(cores_.run(
          kernel::Linear{.input = &inputs,
                         .matrix = gateUp,
                         .out = &neurons,
                         .bias = biases != nullptr ? biases + expert * gateUp.rows : nullptr,
                         .swiglu = true,
                         .gating = experts.gating}));
      for (const size_t weight : heard_[launch])
        ATTN_TRY(listener_.take({weight, expert},
                                weight == walk_.weightOf(experts.down.first) ? neurons : inputs,
                                origins));
    }
    for (const size_t weight : heard_[launch])
      ATTN_TRY(listener_.finish({weight, expert}));
    return {};
  }

  const LayerWalk &walk_;
  const Cores &cores_;
  InputListener &listener_;
  // By launch.
  std::map<size_t, std::vector<size_t>> heard_;
  std::map<size_t, RoutedTokens> routed_;

  std::vector<RowOrigin> passage_;
  std::vector<float> inputs_;
  std::vector<float> neurons_;
};

} // namespace

std::vector<std::vector<size_t>> measurableWeights(const LayerWalk &walk) {
  const auto stages = walk.stages();
  std::vector<std::vector<size_t>> weights(stages.size());
  for (const auto &[weight, launch] : lastProducts(walk))
    weights[std::ranges::upper_bound(stages, launch, {}, &LayerWalk::Stage::end) - stages.begin()]
        .push_back(weight);
  return weights;
}

Status measureStage(LayerWalk &walk, size_t stage, std::span<Stream> streams, const Cores &cores,
                    InputListener &listener, const std::function<void(const Stream &)> &advanced) {
  StageMeter meter(walk, stage, cores, listener);
  LayerWalk::Options options = {.watch = std::bind_front(&StageMeter::watch, &meter)};
  if (stage + 1 == walk.stages().size()) // Nobody reads the logits.
    options.stopAt = std::max(meter.lastLaunch(), walk.stages()[stage].first);
  for (Stream &stream : streams) {
    ATTN_TRY(walk.advance(stream, stage, options));
    advanced(stream);
  }
  return meter.finish();
}

} // namespace attnc
