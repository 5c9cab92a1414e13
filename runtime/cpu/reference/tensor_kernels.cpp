#include "runtime/backend/rows.h"
#include "runtime/cpu/reference/reference.h"
#include "runtime/format/panels.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <numeric>

namespace attnrt::reference {
namespace {

float &at(const Tensor &tensor, int64_t i, int64_t j, int64_t k) {
  return rowAt(tensor, i, j)[k * tensor.strides[2]];
}

/// out = formula(row, column)
template <class Formula>
void fill(const Tensor &out, Formula formula) {
  for (int64_t row = 0; row < rowCount(out); ++row)
    for (int64_t column = 0; column < rowLength(out); ++column)
      rowAt(out, row)[column] = static_cast<float>(formula(row, column));
}

double residualAt(const Tensor *residual, int64_t row, int64_t column) {
  return residual != nullptr ? rowAt(*residual, row)[column] : 0;
}

double silu(double x) { return x / (1 + std::exp(-x)); }

} // namespace

Row readRow(const float *values, int64_t size) { return {values, values + size}; }

void writeRow(const Row &row, float *out) {
  for (const double value : row)
    *out++ = static_cast<float>(value);
}

Row normalised(Row row, const Norm &norm) {
  if (norm.gain == nullptr)
    return row;
  const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
  const double meanSquare = squares <= FLT_MAX ? squares / static_cast<double>(row.size()) : NAN;
  for (size_t i = 0; i < row.size(); ++i)
    row[i] = row[i] / std::sqrt(meanSquare + norm.epsilon) * norm.gain[i];
  return row;
}

Row rotated(const Row &row, const Tensor *angles, int64_t token, Pairs pairs) {
  Row out = row;
  const int64_t half = angles != nullptr ? rowLength(*angles) / 2 : 0;
  for (int64_t i = 0; i < half; ++i) {
    const double cos = rowAt(*angles, token)[i];
    const double sin = (pairs.inverse ? -1.0 : 1.0) * rowAt(*angles, token)[half + i];
    const int64_t start = pairs.trailing ? std::ssize(row) - 2 * half : 0;
    const int64_t a = start + (pairs.adjacent ? 2 * i : i);
    const int64_t b = start + (pairs.adjacent ? 2 * i + 1 : half + i);
    out[a] = row[a] * cos - row[b] * sin;
    out[b] = row[b] * cos + row[a] * sin;
  }
  return out;
}

Row product(const Matrix &matrix, const Row &input) {
  Row out(matrix.rows);
  std::vector<float> weights(matrix.columns);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    format::unpackRow(matrix.type, matrix.data, matrix.columns, row, weights.data());
    out[row] = std::inner_product(weights.begin(), weights.end(), input.begin(), 0.0);
  }
  return out;
}

double activated(double gate, const Gating &gating) {
  if (gating.limit > 0)
    gate = std::min<double>(gate, gating.limit);
  if (gating.function == GateFunction::Relu || gating.function == GateFunction::Drelu)
    return gate < gating.threshold ? 0 : gate;
  const double z = gating.slope * gate;
  const double share =
      gating.function == GateFunction::Gelu
          ? (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (z + 0.044715 * z * z * z))) / 2
          : 1 / (1 + std::exp(-z));
  return (gating.function == GateFunction::Sigmoid ? 1 : gate) * share;
}

double upFactor(double up, const Gating &gating) {
  if (const double limit = gating.limit; limit > 0)
    up = std::clamp(up, -limit, limit);
  return (gating.function == GateFunction::Drelu && up < 0 ? 0 : up) + gating.offset;
}

double gated(double gate, double up, const Gating &gating) {
  return activated(gate, gating) * upFactor(up, gating);
}

std::vector<int64_t> bestOf(const Row &scores, int64_t count) {
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) {
    return std::pair(std::isnan(scores[i]) ? -INFINITY : -scores[i], i);
  });
  order.resize(std::clamp<int64_t>(count, 0, std::ssize(order)));
  std::ranges::sort(order);
  return order;
}

Row softmax(Row scores) {
  if (scores.empty())
    return scores;
  const double largest = *std::ranges::max_element(scores);
  for (double &score : scores)
    score = std::exp(score - largest);
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double &score : scores)
    score /= sum;
  return scores;
}

void run(const kernel::Embed &embed, const Step &step) {
  fill(*embed.out, [](int64_t, int64_t) { return 0; });
  for (int64_t t = 0; t < std::ssize(step.tokens); ++t)
    if (const int64_t row = step.tokens[t] - embed.firstToken; row >= 0 && row < embed.table.rows)
      format::unpackRow(embed.table.type, embed.table.data, embed.table.columns, row,
                        rowAt(*embed.out, t));
  fill(*embed.out, [&](int64_t t, int64_t j) { return embed.alpha * rowAt(*embed.out, t)[j]; });
}

void run(const kernel::RmsNorm &norm, const Step &) {
  for (int64_t i = 0; i < rowCount(*norm.out); ++i) {
    Row row = normalised(readRow(rowAt(*norm.input, i), rowLength(*norm.input)), norm.norm);
    for (int64_t j = 0; j < std::ssize(row); ++j)
      row[j] += residualAt(norm.residual, i, j);
    writeRow(row, rowAt(*norm.out, i));
  }
}

void run(const kernel::Linear &linear, const Step &) {
  const Matrix &matrix = linear.matrix;
  std::vector<Row> inputs(rowCount(*linear.input));
  for (int64_t t = 0; t < std::ssize(inputs); ++t)
    inputs[t] = normalised(readRow(rowAt(*linear.input, t), matrix.columns), linear.norm);

  std::vector<float> weights(matrix.columns);
  const auto project = [&](int64_t row) {
    format::unpackRow(matrix.type, matrix.data, matrix.columns, row, weights.data());
    Row y(inputs.size());
    for (size_t t = 0; t < y.size(); ++t)
      y[t] = linear.alpha *
                 std::inner_product(inputs[t].begin(), inputs[t].end(), weights.begin(), 0.0) +
             (linear.bias != nullptr ? linear.bias[row] : 0);
    return y;
  };

  for (int64_t n = 0; n < rowLength(*linear.out); ++n) {
    const int64_t row = linear.swiglu ? n + roundDown(n, format::kPanelRows) : n;
    const Row y = project(row);
    const Row up = linear.swiglu ? project(row + format::kPanelRows) : Row();
    for (int64_t t = 0; t < std::ssize(y); ++t)
      rowAt(*linear.out, t)[n] =
          static_cast<float>((linear.swiglu ? gated(y[t], up[t], linear.gating) : y[t]) +
                             residualAt(linear.residual, t, n));
  }
}

void run(const kernel::LayerNorm &norm, const Step &) {
  for (int64_t i = 0; i < rowCount(*norm.out); ++i) {
    Row row = readRow(rowAt(*norm.input, i), rowLength(*norm.input));
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / std::ssize(row);
    for (double &value : row)
      value -= mean;
    row = normalised(row, norm.norm);
    std::transform(row.begin(), row.end(), norm.bias, rowAt(*norm.out, i), std::plus());
  }
}

void run(const kernel::HeadLinear &linear, const Step &) {
  const Tensor &input = *linear.input;
  for (int64_t t = 0; t < input.shape[0]; ++t)
    for (int64_t h = 0; h < input.shape[1]; ++h)
      writeRow(product(linear.matrices[h], readRow(rowAt(input, t, h), input.shape[2])),
               rowAt(*linear.out, t, h));
}

void run(const kernel::Gemm &gemm, const Step &) {
  const Tensor &a = *gemm.a;
  const Tensor &b = *gemm.b;
  const Tensor &out = *gemm.out;
  for (int64_t i = 0; i < out.shape[0]; ++i) {
    const int64_t shared = i / (out.shape[0] / b.shape[0]);
    for (int64_t m = 0; m < out.shape[1]; ++m)
      for (int64_t n = 0; n < out.shape[2]; ++n) {
        double sum = 0;
        for (int64_t k = 0; k < a.shape[2]; ++k)
          sum += double{at(a, i, m, k)} *
                 (gemm.transposeB ? at(b, shared, n, k) : at(b, shared, k, n));
        rowAt(out, i, m)[n] = static_cast<float>(gemm.alpha * sum);
      }
  }
}

void run(const kernel::Copy &copy, const Step &) {
  const int64_t stride = copy.input->strides[copy.input->rank - 1];
  fill(*copy.out, [&](int64_t i, int64_t j) { return rowAt(*copy.input, i)[j * stride]; });
}

void run(const kernel::SelectRows &select, const Step &step) {
  fill(*select.out,
       [&](int64_t i, int64_t j) { return rowAt(*select.input, step.outputRows[i])[j]; });
}

void run(const kernel::Unary &unary, const Step &) {
  const auto apply = [&](auto formula) {
    fill(*unary.out, [&](int64_t i, int64_t j) { return formula(rowAt(*unary.input, i)[j]); });
  };
  switch (unary.kind) {
  case kernel::Unary::Kind::Scale:
    return apply([&](double x) { return unary.factor * x; });
  case kernel::Unary::Kind::Silu:
    return apply(silu);
  case kernel::Unary::Kind::Relu:
    return apply([](double x) { return x < 0 ? 0 : x; });
  case kernel::Unary::Kind::Gelu:
    return apply([](double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; });
  case kernel::Unary::Kind::SoftCap:
    return apply([&](double x) { return unary.factor * std::tanh(x / unary.factor); });
  }
}

void run(const kernel::Binary &binary, const Step &) {
  const auto apply = [&](auto formula) {
    fill(*binary.out, [&](int64_t i, int64_t j) {
      return formula(rowAt(*binary.lhs, i)[j], rowAt(*binary.rhs, i)[j]);
    });
  };
  switch (binary.kind) {
  case kernel::Binary::Kind::Add:
    return apply([](double a, double b) { return a + b; });
  case kernel::Binary::Kind::Mul:
    return apply([](double a, double b) { return a * b; });
  }
}

void run(const kernel::Gate &gate, const Step &) {
  fill(*gate.out, [&](int64_t i, int64_t j) {
    return gated(rowAt(*gate.gate, i)[j % rowLength(*gate.gate)], rowAt(*gate.up, i)[j],
                 gate.gating) +
           residualAt(gate.residual, i, j);
  });
}

void run(const kernel::ScaleBy &scale, const Step &) {
  fill(*scale.out, [&](int64_t i, int64_t j) { return rowAt(*scale.input, i)[j] * *scale.factor; });
}

void run(const kernel::ScaleByPosition &scale, const Step &step) {
  fill(*scale.out, [&](int64_t t, int64_t j) {
    const int64_t periods = (step.positions[t] + scale.offset) / scale.period;
    return rowAt(*scale.input, t)[j] * (1 + scale.beta * std::log(1 + periods));
  });
}

void run(const kernel::BiasAdd &add, const Step &) {
  fill(*add.out, [&](int64_t i, int64_t j) { return rowAt(*add.input, i)[j] + add.bias[j]; });
}

void run(const kernel::RopeTable &table, const Step &step) {
  const int64_t half = rowLength(*table.out) / 2;
  fill(*table.out, [&](int64_t t, int64_t i) {
    const double angle =
        static_cast<float>(step.positions[t] - table.delay) * table.frequencies[i % half];
    return table.amplitude * (i < half ? std::cos(angle) : std::sin(angle));
  });
}

void run(const kernel::Rope &rope, const Step &) {
  const Tensor &input = *rope.input;
  for (int64_t t = 0; t < input.shape[0]; ++t)
    for (int64_t h = 0; h < input.shape[1]; ++h)
      writeRow(rotated(readRow(rowAt(input, t, h), input.shape[2]), rope.angles, t,
                       {rope.adjacent, rope.trailing, rope.inverse}),
               rowAt(*rope.out, t, h));
}

void run(const kernel::Softmax &kernel, const Step &) {
  const int64_t size = rowLength(*kernel.input);
  for (int64_t i = 0; i < rowCount(*kernel.out); ++i) {
    Row logits = readRow(rowAt(*kernel.input, i), size);
    if (kernel.beside != nullptr)
      logits.insert(logits.end(), rowAt(*kernel.beside, i), rowAt(*kernel.beside, i) + size);
    if (kernel.sinks != nullptr)
      logits.push_back(kernel.sinks[i / kernel.out->shape[1]]);
    Row shares = softmax(logits);
    shares.resize(size);
    writeRow(shares, rowAt(*kernel.out, i));
  }
}

} // namespace attnrt::reference
