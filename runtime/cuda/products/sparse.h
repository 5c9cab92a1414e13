#pragma once

#include "runtime/cuda/products/product.h"

// The kernels of a SparseFfn. Their matrices are packed by rows, as in the plan.
namespace attnrt::cuda::products {

/// The products of a step's tokens with a gate or up matrix: either known already, or to be taken
/// for just the neurons that need them. A matrix that is absent has neither.
struct NeuronProducts {
  Rows known;
  Weights matrix;
  const float *input = nullptr; // [tokens][steps * kStep], rotated if the matrix is
  const float *bias = nullptr;
};

struct Firing {
  int tokens = 0;
  int neurons = 0;
  NeuronProducts gate;
  NeuronProducts up;
  Rows wanted;
  const float *floors = nullptr;
  Gating gating;
  /// [tokens][stride], in f32 or bf16: each neuron's value, or 0.
  std::byte *values = nullptr;
  WeightType type = WeightType::F32;
  int stride = 0;
};

void fireNeurons(const Firing &firing, Queue &queue);

/// So many neurons' rows make one partial sum.
inline constexpr int kRunNeurons = 128;

/// Writes `sums[tokens][runs][steps * kStep]` from the f32 values, and the rows of those not 0.
void addRows(const Firing &firing, const Weights &down, float *sums, Queue &queue);

/// Adds such partial sums and the residual, undoing any rotation of `down`.
void finishSums(const kernel::SparseFfn &ffn, const float *sums, int runs, Queue &queue);

/// Writes `out[rows][steps * kStep]` in f32 or bf16, still rotated if the weights are.
void widenRows(const Weights &weights, int rows, WeightType type, std::byte *out, Queue &queue);

} // namespace attnrt::cuda::products
