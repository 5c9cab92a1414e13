// The unfused kernels that treat each row alone.

#include "runtime/backend/rows.h"
#include "runtime/cpu/simd/kernels.h"
#include "runtime/cpu/simd/math.h"

namespace attnrt::cpu::ATTN_TARGET {
namespace {

/// out = formula(lhs, rhs), where rhsRow(row) gives the second operand.
template <class RhsRow, class Formula>
ATTN_INLINE void combine(const Tensor &lhs, RhsRow rhsRow, const Tensor &out, Range rows,
                         Formula formula) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *a = rowAt(lhs, row);
    const float *b = rhsRow(row);
    float *target = rowAt(out, row);
    forEachVector(rowLength(out), [&](int64_t i, int64_t count) {
      store(target + i, formula(load(a + i, count), load(b + i, count)), count);
    });
  }
}

/// out[row] = term(i, count) + residual[row], where the residual may be null or `out` itself.
ATTN_INLINE void addToResidual(const Tensor *residual, const Tensor &out, int64_t row, auto term) {
  const float *sums = residual != nullptr ? rowAt(*residual, row) : nullptr;
  float *target = rowAt(out, row);
  forEachVector(rowLength(out), [&](int64_t i, int64_t count) {
    const F y = term(i, count);
    store(target + i, sums != nullptr ? y + load(sums + i, count) : y, count);
  });
}

void run(const kernel::RmsNorm &norm, Range rows) {
  const float *gain = norm.norm.gain;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *input = rowAt(*norm.input, row);
    const float factor = inverseRms(input, rowLength(*norm.out), norm.norm.epsilon);
    addToResidual(norm.residual, *norm.out, row, [&](int64_t i, int64_t count) {
      return load(input + i, count) * factor * load(gain + i, count);
    });
  }
}

void run(const kernel::Gate &gate, Range rows) {
  const Gating gating = gate.gating;
  const bool isShared = rowLength(*gate.gate) == 1;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *gates = rowAt(*gate.gate, row);
    const float *up = rowAt(*gate.up, row);
    addToResidual(gate.residual, *gate.out, row, [&](int64_t i, int64_t count) {
      return gated(isShared ? splat(*gates) : load(gates + i, count), load(up + i, count), gating);
    });
  }
}

void run(const kernel::ScaleBy &scale, Range rows) {
  const float factor = *scale.factor;
  combine(
      *scale.input, [&](int64_t row) { return rowAt(*scale.input, row); }, *scale.out, rows,
      [&](F x, F) { return x * factor; });
}

void run(const kernel::LayerNorm &norm, Range rows) {
  const int64_t size = rowLength(*norm.out);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *input = rowAt(*norm.input, row);
    float *out = rowAt(*norm.out, row);
    F sums = {};
    forEachVector(size, [&](int64_t i, int64_t count) { sums += load(input + i, count); });
    const float mean = sumOf(sums) / static_cast<float>(size);
    forEachVector(size, [&](int64_t i, int64_t count) {
      store(out + i, load(input + i, count) - mean, count);
    });
    normalise(out, size, norm.norm, out);
    forEachVector(size, [&](int64_t i, int64_t count) {
      store(out + i, load(out + i, count) + load(norm.bias + i, count), count);
    });
  }
}

void run(const kernel::Unary &unary, Range rows) {
  const auto again = [&](int64_t row) { return rowAt(*unary.input, row); };
  switch (unary.kind) {
  case kernel::Unary::Kind::Scale:
    return combine(*unary.input, again, *unary.out, rows, [&](F x, F) { return x * unary.factor; });
  case kernel::Unary::Kind::Silu:
    return combine(*unary.input, again, *unary.out, rows, [](F x, F) { return silu(x); });
  case kernel::Unary::Kind::Relu:
    return combine(*unary.input, again, *unary.out, rows, [](F x, F) { return relu(x); });
  case kernel::Unary::Kind::Gelu:
    return combine(*unary.input, again, *unary.out, rows, [](F x, F) { return gelu(x); });
  case kernel::Unary::Kind::SoftCap:
    return combine(*unary.input, again, *unary.out, rows,
                   [&](F x, F) { return tanh(x / unary.factor) * unary.factor; });
  }
}

void run(const kernel::Binary &binary, Range rows) {
  const auto rhs = [&](int64_t row) { return rowAt(*binary.rhs, row); };
  switch (binary.kind) {
  case kernel::Binary::Kind::Add:
    return combine(*binary.lhs, rhs, *binary.out, rows, [](F a, F b) { return a + b; });
  case kernel::Binary::Kind::Mul:
    return combine(*binary.lhs, rhs, *binary.out, rows, [](F a, F b) { return a * b; });
  }
}

void run(const kernel::BiasAdd &add, Range rows) {
  combine(
      *add.input, [&](int64_t) { return add.bias; }, *add.out, rows,
      [](F a, F b) { return a + b; });
}

void run(const kernel::Rope &rope, Range rows) {
  const int64_t size = rowLength(*rope.angles);
  const int64_t plain = rowLength(*rope.out) - size;
  const int64_t start = rope.trailing ? plain : 0;
  const int64_t plainStart = rope.trailing ? 0 : size;
  const float sign = rope.inverse ? -1 : 1;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *input = rowAt(*rope.input, row);
    const float *angles = rowAt(*rope.angles, row / rope.out->shape[1]);
    float *out = rowAt(*rope.out, row);
    if (rope.adjacent)
      rotateAdjacent(input + start, size, angles, out + start, sign);
    else
      rotate(input + start, size, angles, out + start, sign);
    __builtin_memcpy(out + plainStart, input + plainStart, plain * sizeof(float));
  }
}

void run(const kernel::Softmax &softmax, Range rows) {
  const int64_t size = rowLength(*softmax.out);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *own = rowAt(*softmax.input, row);
    const float *beside = softmax.beside != nullptr ? rowAt(*softmax.beside, row) : nullptr;
    const int64_t besideSize = beside != nullptr ? size : 0;
    const float sink =
        softmax.sinks != nullptr ? softmax.sinks[row / softmax.out->shape[1]] : -kInfinity;
    float *out = rowAt(*softmax.out, row);
    const auto score = [&](const float *scores, int64_t i, int64_t count) {
      return laneIndex() < static_cast<int32_t>(count) ? load(scores + i, count)
                                                       : splat(-kInfinity);
    };
    F largest = splat(sink);
    forEachVector(size,
                  [&](int64_t i, int64_t count) { largest = max(largest, score(own, i, count)); });
    forEachVector(besideSize, [&](int64_t i, int64_t count) {
      largest = max(largest, score(beside, i, count));
    });
    const float shift = maxOf(largest);
    F sums = {};
    forEachVector(size, [&](int64_t i, int64_t count) {
      const F weight = exp2((score(own, i, count) - shift) * kLog2E);
      store(out + i, weight, count);
      sums += weight;
    });
    forEachVector(besideSize, [&](int64_t i, int64_t count) {
      sums += exp2((score(beside, i, count) - shift) * kLog2E);
    });
    const float inverse = 1 / (sumOf(sums) + exp2(splat((sink - shift) * kLog2E))[0]);
    forEachVector(size, [&](int64_t i, int64_t count) {
      store(out + i, load(out + i, count) * inverse, count);
    });
  }
}

} // namespace

void rowwise(int index, const void *kernel, Range rows) {
  repeat<std::variant_size_v<Kernel>>([&](auto alternative) ATTN_INLINE_LAMBDA {
    using K = std::variant_alternative_t<alternative(), Kernel>;
    if constexpr (K::kTraits.rowwise)
      if (index == K::kTraits.index)
        run(*static_cast<const K *>(kernel), rows);
  });
}

} // namespace attnrt::cpu::ATTN_TARGET
