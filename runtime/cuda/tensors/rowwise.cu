// The unfused kernels. Of these, an optimised plan runs few, on little data.

#include "runtime/backend/attention_options.h"
#include "runtime/cuda/tensors/strided.cuh"

namespace attnrt::cuda::tensors {
namespace {

struct Elementwise {
  static constexpr int kMaxThreads = kRowThreads;
  enum class Kind : uint8_t { Scale, Silu, Relu, Gelu, SoftCap, Add, Mul };
  Kind kind = Kind::Scale;
  Strided input;
  Strided other;
  Strided out;
  float factor = 1;
  int64_t columnStride = 1;           // of the input
  const int32_t *inputRows = nullptr; // [rows of out]

  __device__ void run() const {
    const float *x = input.row(inputRows != nullptr ? inputRows[blockIdx.x] : blockIdx.x);
    const float *y = other.row();
    float *result = out.row();
    for (int i = threadIdx.x; i < out.length; i += blockDim.x) {
      const float value = x[i * columnStride];
      result[i] = kind == Kind::Scale     ? factor * value
                  : kind == Kind::Silu    ? silu(value)
                  : kind == Kind::Relu    ? relu(value)
                  : kind == Kind::Gelu    ? 0.5F * value * erfcf(-0.7071067812F * value)
                  : kind == Kind::SoftCap ? factor * tanhf(value / factor)
                  : kind == Kind::Add     ? value + y[i]
                                          : value * y[i];
    }
  }
};

struct Gate {
  static constexpr int kMaxThreads = kRowThreads;
  Strided gate;
  Strided up;
  Gating gating;
  Strided residual;
  Strided out;

  __device__ void run() const {
    const float *gates = gate.row(), *x = up.row(), *sums = residual.row();
    float *result = out.row();
    for (int i = threadIdx.x; i < out.length; i += blockDim.x)
      result[i] =
          gated(gates[gate.length == 1 ? 0 : i], x[i], gating) + (sums != nullptr ? sums[i] : 0);
  }
};

/// By `*weight` if there is one, and else by the row's position.
struct ScaleRows {
  static constexpr int kMaxThreads = kRowThreads;
  Strided input;
  Strided out;
  const float *weight = nullptr;
  const int32_t *positions = nullptr;
  float beta = 0;
  int64_t period = 1;
  int64_t offset = 0;

  __device__ float factorAt(int position) const {
    const int64_t periods = (position + offset) / period;
    return 1 + beta * log1pf(static_cast<float>(periods));
  }

  __device__ void run() const {
    const float factor = weight != nullptr ? *weight : factorAt(positions[blockIdx.x]);
    const float *x = input.row();
    float *result = out.row();
    for (int i = threadIdx.x; i < out.length; i += blockDim.x)
      result[i] = factor * x[i];
  }
};

/// A LayerNorm if it has a bias.
struct Normalise {
  static constexpr int kMaxThreads = kRowThreads;
  Strided input;
  Norm norm;
  const float *bias;
  Strided residual;
  Strided out;

  __device__ void run() const {
    const float *x = input.row();
    float mean = 0, squares = 0;
    if (bias != nullptr) {
      for (int i = threadIdx.x; i < out.length; i += blockDim.x)
        mean += x[i];
      mean = blockSum(mean) / static_cast<float>(out.length);
    }
    for (int i = threadIdx.x; i < out.length; i += blockDim.x)
      squares = fmaf(x[i] - mean, x[i] - mean, squares);
    const float factor = inverseRms(blockSum(squares), out.length, norm.epsilon);
    const float *added = bias != nullptr ? bias : residual.row();
    float *result = out.row();
    for (int i = threadIdx.x; i < out.length; i += blockDim.x)
      result[i] = (x[i] - mean) * factor * norm.gain[i] + (added != nullptr ? added[i] : 0);
  }
};

struct Softmax {
  static constexpr int kMaxThreads = kRowThreads;
  Strided input;
  const float *sinks;
  Strided beside;
  Strided out;

  __device__ void run() const {
    const float *x = input.row(), *others = beside.row();
    const float sink = sinks != nullptr ? sinks[blockIdx.x / out.counts[0]] : -INFINITY;
    float largest = sink, sum = 0;
    for (int i = threadIdx.x; i < out.length; i += blockDim.x)
      largest = fmaxf(largest, others != nullptr ? fmaxf(x[i], others[i]) : x[i]);
    largest = blockMax(largest);
    for (int i = threadIdx.x; i < out.length; i += blockDim.x)
      sum += expf(x[i] - largest) + (others != nullptr ? expf(others[i] - largest) : 0);
    sum = blockSum(sum) + expf(sink - largest);
    float *result = out.row();
    for (int i = threadIdx.x; i < out.length; i += blockDim.x)
      result[i] = expf(x[i] - largest) / sum;
  }
};

struct RopeTable {
  static constexpr int kMaxThreads = kRowThreads;
  const int32_t *positions;
  const float *frequencies;
  float amplitude;
  int64_t delay;
  Strided out;

  __device__ void run() const {
    const int half = out.length / 2;
    for (int i = threadIdx.x; i < half; i += blockDim.x) {
      // Unlike __sincosf, this is within 2 ulp at any angle.
      float sine, cosine;
      sincosf(__fmul_rn(static_cast<float>(positions[blockIdx.x] - delay), frequencies[i]), &sine,
              &cosine);
      out.row()[i] = amplitude * cosine;
      out.row()[half + i] = amplitude * sine;
    }
  }
};

struct Rope {
  static constexpr int kMaxThreads = kRowThreads;
  Strided input;
  Strided angles;
  Strided out;
  bool adjacent;
  bool trailing;
  bool inverse;

  __device__ void run() const {
    const float *x = input.row();
    const float *table = angles.row(blockIdx.x / out.counts[0]);
    float *result = out.row();
    const int half = angles.length / 2;
    const int plain = out.length - 2 * half;
    for (int i = threadIdx.x; i < half; i += blockDim.x) {
      const int a = (trailing ? plain : 0) + (adjacent ? 2 * i : i), b = a + (adjacent ? 1 : half);
      const float first = x[a], second = x[b], sine = inverse ? -table[half + i] : table[half + i];
      result[a] = first * table[i] - second * sine;
      result[b] = second * table[i] + first * sine;
    }
    const int plainStart = trailing ? 0 : 2 * half;
    for (int i = threadIdx.x; i < plain; i += blockDim.x)
      result[plainStart + i] = x[plainStart + i];
  }
};

struct Mask {
  static constexpr int kMaxThreads = kRowThreads;
  const int32_t *positions;
  int window;
  bool chunked;
  int stride;
  Strided input;
  Strided selection;
  Strided listed;
  Strided out;

  __device__ void run() const {
    const unsigned token = blockIdx.x % out.counts[0];
    const int position = positions[token];
    const float *x = input.row(), *selected = selection.row();
    float *result = out.row();
    const bool isMarked = listed.data != nullptr && isnan(listed.row(token)[0]);
    const int first = window == 0 ? 0 : firstInWindow(position, window, chunked);
    const int entries = (position + 1) / stride;
    const auto masked = [&](int j) {
      const bool visible = j <= position && j >= first && (j + 1) % stride == 0 &&
                           (selected == nullptr || selected[j] != 0);
      return isMarked ? NAN : visible ? x[j] : -INFINITY;
    };
    for (int j = threadIdx.x; j < out.length; j += blockDim.x)
      result[j] = listed.data == nullptr ? masked(j) : -INFINITY;
    __syncthreads();
    for (int i = threadIdx.x; i < min(listed.length, entries); i += blockDim.x)
      if (const int j = (clampedIndex(listed.row(token)[i], entries - 1) + 1) * stride - 1;
          j < out.length)
        atomicExch(result + j, masked(j)); // a position may be listed twice
  }
};

} // namespace

void run(const kernel::RmsNorm &norm, Queue &queue) {
  runOnRows(*norm.out, Normalise{norm.input, norm.norm, nullptr, norm.residual, norm.out}, queue);
}

void run(const kernel::LayerNorm &norm, Queue &queue) {
  runOnRows(*norm.out, Normalise{norm.input, norm.norm, norm.bias, {}, norm.out}, queue);
}

void run(const kernel::Copy &copy, Queue &queue) {
  runOnRows(*copy.out,
            Elementwise{.input = copy.input,
                        .out = copy.out,
                        .columnStride = copy.input->strides[copy.input->rank - 1]},
            queue);
}

void run(const kernel::Unary &unary, Queue &queue) {
  Elementwise work = {.input = unary.input, .out = unary.out, .factor = unary.factor};
  switch (unary.kind) {
  case kernel::Unary::Kind::Scale:
    work.kind = Elementwise::Kind::Scale;
    break;
  case kernel::Unary::Kind::Silu:
    work.kind = Elementwise::Kind::Silu;
    break;
  case kernel::Unary::Kind::Relu:
    work.kind = Elementwise::Kind::Relu;
    break;
  case kernel::Unary::Kind::Gelu:
    work.kind = Elementwise::Kind::Gelu;
    break;
  case kernel::Unary::Kind::SoftCap:
    work.kind = Elementwise::Kind::SoftCap;
    break;
  }
  runOnRows(*unary.out, work, queue);
}

void run(const kernel::Binary &binary, Queue &queue) {
  Elementwise work = {.input = binary.lhs, .other = binary.rhs, .out = binary.out};
  switch (binary.kind) {
  case kernel::Binary::Kind::Add:
    work.kind = Elementwise::Kind::Add;
    break;
  case kernel::Binary::Kind::Mul:
    work.kind = Elementwise::Kind::Mul;
    break;
  }
  runOnRows(*binary.out, work, queue);
}

void run(const kernel::Gate &gate, Queue &queue) {
  runOnRows(*gate.out, Gate{gate.gate, gate.up, gate.gating, gate.residual, gate.out}, queue);
}

void run(const kernel::ScaleBy &scale, Queue &queue) {
  runOnRows(*scale.out, ScaleRows{scale.input, scale.out, scale.factor}, queue);
}

void run(const kernel::BiasAdd &add, Queue &queue) {
  const Tensor bias = {.data = const_cast<float *>(add.bias), .rank = 1};
  run(kernel::Binary{.lhs = add.input, .rhs = &bias, .out = add.out}, queue);
}

void run(const kernel::Rope &rope, Queue &queue) {
  runOnRows(*rope.out,
            Rope{rope.input, rope.angles, rope.out, rope.adjacent, rope.trailing, rope.inverse},
            queue);
}

void run(const kernel::Softmax &softmax, Queue &queue) {
  runOnRows(*softmax.out, Softmax{softmax.input, softmax.sinks, softmax.beside, softmax.out},
            queue);
}

void run(const kernel::SelectRows &select, const StepView &step, Queue &queue) {
  runOnRows(
      *select.out,
      Elementwise{.input = select.input, .out = select.out, .inputRows = step.device.outputRows},
      queue);
}

void run(const kernel::RopeTable &table, const StepView &step, Queue &queue) {
  runOnRows(
      *table.out,
      RopeTable{step.device.positions, table.frequencies, table.amplitude, table.delay, table.out},
      queue);
}

void run(const kernel::ScaleByPosition &scale, const StepView &step, Queue &queue) {
  runOnRows(*scale.out,
            ScaleRows{scale.input, scale.out, nullptr, step.device.positions, scale.beta,
                      scale.period, scale.offset},
            queue);
}

void run(const kernel::Mask &mask, const StepView &step, Queue &queue) {
  runOnRows(*mask.out,
            Mask{step.device.positions, static_cast<int>(mask.window), mask.chunked,
                 static_cast<int>(mask.stride), mask.input, mask.selection, mask.positions,
                 mask.out},
            queue);
}

} // namespace attnrt::cuda::tensors
