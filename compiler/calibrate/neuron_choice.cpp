#include "compiler/calibrate/neuron_choice.h"

#include "compiler/calibrate/principal_axes.h"
#include "passes/measured_weights.h"
#include "runtime/backend/rows.h"
#include "runtime/cpu/reference/reference.h"
#include "runtime/format/packed_rows.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace attnc {

using attnrt::Matrix;
using attnrt::Result;
using attnrt::Status;
using namespace attnrt::format;

namespace {

/// Of each column of `values[any][columns]`.
struct Moments {
  std::vector<double> mean;
  std::vector<double> deviation;

  Moments(std::span<const float> values, size_t columns) : mean(columns), deviation(columns) {
    const size_t rows = values.size() / columns;
    for (size_t row = 0; row < rows; ++row)
      for (size_t i = 0; i < columns; ++i) {
        const double value = values[row * columns + i];
        mean[i] += value / static_cast<double>(rows);
        deviation[i] += value * value / static_cast<double>(rows);
      }
    for (size_t i = 0; i < columns; ++i)
      deviation[i] = std::sqrt(std::max(deviation[i] - mean[i] * mean[i], 1e-20));
  }
};

/// The value that this share of them are below.
float quantile(std::vector<float> values, double share) {
  if (values.empty())
    return 0;
  const auto place = values.begin() + static_cast<ptrdiff_t>(share * (std::ssize(values) - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

} // namespace

Result<std::vector<float>> NeuronChoice::multiply(const attnrt::Tensor &inputs,
                                                  const Matrix &matrix, const float *bias) const {
  std::vector<float> values(inputs.shape[0] * matrix.rows);
  values.reserve(values.size() + kBlockColumns); // Kernels may read past a row.
  const attnrt::Tensor out = rowsAt(values.data(), inputs.shape[0], matrix.rows, matrix.rows);
  ATTN_TRY(cores_->run(
      attnrt::kernel::Linear{.input = &inputs, .matrix = matrix, .out = &out, .bias = bias}));
  return values;
}

Result<std::vector<float>> NeuronChoice::predict(const attnrt::Tensor &inputs) const {
  ATTN_ASSIGN(std::vector<float> narrow, multiply(inputs, in_.matrix, nullptr));
  return multiply(rowsAt(narrow.data(), inputs.shape[0], in_.matrix.rows, in_.matrix.rows),
                  out_.matrix, bias_.data());
}

bool NeuronChoice::fires(float gate, int64_t neuron) const {
  const double value = attnrt::reference::activated(gate, network_.ffn.gating);
  return value != 0 && (floors_.empty() || std::abs(value) >= floors_[neuron]);
}

Status NeuronChoice::pack(Factor &factor, attnrt::WeightType type, int64_t rows) {
  const int64_t columns = std::ssize(factor.values) / rows;
  factor.packed.resize(matrixBytes(type, rows, columns));
  factor.matrix = {factor.packed.data(), type, rows, columns};
  const WeightRecipe recipe = {"predictor", tensorOf(factor.values, std::array{rows, columns}),
                               type};
  return WeightEncoder(recipe).encode(0, attnrt::ceilDiv(rows, kPanelRows), factor.packed.data());
}

/// With Q the principal axes of the standardised gates, they are about Q Q^T of themselves. So the
/// first factor is Q^T times the gate's standardised rows, and the second Q in the gates' units.
Status NeuronChoice::fitPredictor(std::span<float> gates, int64_t wantedRank,
                                  const Lapack &lapack) {
  const Matrix &gate = network_.ffn.gate;
  const int64_t neurons = gate.rows;
  const auto [rank, inType, outType] = predictorFor(gate.type, neurons, gate.columns, wantedRank);
  if (rank == 0)
    return {};
  const Moments moments(gates, neurons);
  for (size_t i = 0; i < gates.size(); ++i)
    gates[i] =
        static_cast<float>((gates[i] - moments.mean[i % neurons]) / moments.deviation[i % neurons]);
  ATTN_ASSIGN(const FloatMatrix axes,
              principalAxes({gates.data(), neurons}, std::ssize(gates) / neurons, neurons, rank,
                            *cores_, lapack));
  constexpr int64_t kBand = 1024;
  in_.values.resize(rank * gate.columns);
  std::vector<float> rows(kBand * gate.columns);
  for (int64_t first = 0; first < neurons; first += kBand) {
    const int64_t count = std::min(kBand, neurons - first);
    ATTN_TRY(network_.gate.tensor->read(first, count, attnrt::WeightType::F32,
                                        reinterpret_cast<std::byte *>(rows.data())));
    for (int64_t i = 0; i < count; ++i) {
      const auto deviation = static_cast<float>(moments.deviation[first + i]);
      for (float &weight : std::span(rows).subspan(i * gate.columns, gate.columns))
        weight /= deviation;
      for (const float entry : std::span(axes.view()[first + i], rank))
        out_.values.push_back(entry * deviation);
    }
    ATTN_TRY(addColumnProducts(rank, gate.columns, count, axes.view().from(first, 0),
                               {rows.data(), gate.columns}, {in_.values.data(), gate.columns},
                               *cores_, lapack));
  }
  bias_.resize(neurons);
  ATTN_TRY(pack(in_, inType, rank));
  return pack(out_, outType, neurons);
}

/// A neuron is wanted if its prediction, plus so many deviations of its own errors, would fire.
/// That number is the least that finds the share `recall`, with the predictor rounded as in the
/// plan.
Status NeuronChoice::tunePredictor(const attnrt::Tensor &inputs, std::span<const float> gates,
                                   double recall) {
  const size_t neurons = bias_.size();
  ATTN_ASSIGN(const std::vector<float> predicted, predict(inputs));
  std::vector<float> errors(gates.size());
  std::ranges::transform(gates, predicted, errors.begin(), std::minus());
  const Moments moments(errors, neurons);
  const double threshold = network_.ffn.gating.threshold;
  std::vector<float> margins;
  for (size_t i = 0; i < gates.size(); ++i)
    if (const size_t neuron = i % neurons; fires(gates[i], static_cast<int64_t>(neuron)))
      margins.push_back(static_cast<float>((threshold - predicted[i] - moments.mean[neuron]) /
                                           moments.deviation[neuron]));
  const double margin = quantile(std::move(margins), recall);
  for (size_t i = 0; i < neurons; ++i)
    bias_[i] = static_cast<float>(moments.mean[i] + margin * moments.deviation[i] - threshold);
  return {};
}

/// A neuron adds about |f(gate)| times the size of its up value times that of its down row. The
/// floors drop all for which that is below one bound.
Status NeuronChoice::fitFloors(const attnrt::Tensor &inputs, std::span<const float> gates,
                               double keep) {
  Matrix up = network_.ffn.up;
  const int64_t neurons = up.rows;
  std::vector<std::byte> panels(matrixBytes(up.type, neurons, up.columns));
  for (int64_t row = 0; row < neurons; ++row)
    copyRow(up.type, up.data, {up.columns, up.byRows, row}, panels.data(),
            {up.columns, false, row});
  up = {panels.data(), up.type, neurons, up.columns};
  ATTN_ASSIGN(const std::vector<float> ups, multiply(inputs, up, network_.ffn.upBias));
  const Moments moments(ups, neurons);
  std::vector<float> sizes;
  std::vector<float> row(up.columns);
  for (int64_t i = 0; i < neurons; ++i) {
    ATTN_TRY(rowsOf(*network_.down.tensor, 0).read(i, row.data()));
    const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 1e-30));
    sizes.push_back(static_cast<float>(
        length * std::hypot(moments.mean[i] + network_.ffn.gating.offset, moments.deviation[i])));
  }
  std::vector<float> effects(gates.size());
  for (size_t i = 0; i < gates.size(); ++i)
    effects[i] =
        sizes[i % neurons] *
        static_cast<float>(std::abs(attnrt::reference::activated(gates[i], network_.ffn.gating)));
  const float bound = quantile(std::move(effects), 1 - keep);
  for (const float size : sizes)
    floors_.push_back(keep < 1 ? std::min(bound / size, 1e30F) : 0);
  return {};
}

Result<NeuronChoice> NeuronChoice::fit(const Network &network, const attnrt::Tensor &inputs,
                                       int64_t tuningRows, const SparsitySettings &settings,
                                       const Cores &cores, const Lapack &lapack) {
  NeuronChoice choice(network, cores);
  const attnrt::kernel::SparseFfn &ffn = network.ffn;
  const int64_t neurons = ffn.gate.rows;
  const int64_t fittingRows = inputs.shape[0] - tuningRows;
  ATTN_ASSIGN(std::vector<float> gates, choice.multiply(inputs, ffn.gate, ffn.gateBias));
  const attnrt::Tensor tuning =
      rowsAt(rowAt(inputs, fittingRows), tuningRows, inputs.shape[1], inputs.strides[0]);
  const auto tuningGates = std::span(gates).last(tuningRows * neurons);
  const bool rectifies = ffn.gating.function == attnrt::GateFunction::Relu ||
                         ffn.gating.function == attnrt::GateFunction::Drelu;
  if (!rectifies)
    ATTN_TRY(choice.fitFloors(tuning, tuningGates,
                              settings.keep.value_or(SparsitySettings::kUsualKeep)));

  choice.rates_.resize(neurons);
  ATTN_TRY(cores.forEach(attnrt::ceilDiv(neurons, kBlockColumns), [&](int64_t band) {
    for (int64_t row = 0; row < inputs.shape[0]; ++row)
      for (int64_t i = band * kBlockColumns; i < std::min((band + 1) * kBlockColumns, neurons); ++i)
        choice.rates_[i] += choice.fires(gates[row * neurons + i], i) ? 1 : 0;
    return Status();
  }));
  if (rectifies)
    ATTN_TRY(choice.fitPredictor(std::span(gates).first(fittingRows * neurons),
                                 settings.rank.value_or(-1), lapack));
  if (!choice.bias_.empty())
    ATTN_TRY(choice.tunePredictor(tuning, tuningGates,
                                  settings.recall.value_or(SparsitySettings::kUsualRecall)));
  return choice;
}

Status NeuronChoice::apply(attnrt::kernel::SparseFfn &ffn, Counts &counts) {
  const int64_t neurons = ffn.gate.rows;
  if (!floors_.empty())
    ffn.floors = floors_.data();
  if (!bias_.empty()) {
    ATTN_ASSIGN(scores_, predict(*ffn.input));
    wanted_ = rowsAt(scores_.data(), ffn.input->shape[0], neurons, neurons);
    ffn.wanted = &wanted_;
  }
  ATTN_ASSIGN(const std::vector<float> gates, multiply(*ffn.input, ffn.gate, ffn.gateBias));
  for (int64_t i = 0; i < std::ssize(gates); ++i) {
    const bool firing = fires(gates[i], i % neurons);
    const bool computed = bias_.empty() ? firing : scores_[i] >= 0;
    counts.firing += firing ? 1 : 0;
    counts.computed += computed ? 1 : 0;
    counts.found += firing && computed ? 1 : 0;
  }
  counts.all += std::ssize(gates);
  return {};
}

void NeuronChoice::moveInto(Measurements &measurements) && {
  const MeasuredNames names(network_.gate.name);
  measurements[names.rates()] = std::move(rates_);
  measurements[names.floors()] = std::move(floors_);
  measurements[names.predictorIn()] = std::move(in_.values);
  measurements[names.predictorOut()] = std::move(out_.values);
  measurements[names.predictorBias()] = std::move(bias_);
}

} // namespace attnc
