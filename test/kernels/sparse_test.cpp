// Feed-forward networks that skip neurons.

#include "runtime/backend/rows.h"
#include "runtime/format/packed_rows.h"
#include "test/kernels/rig.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace attnrt::test {
namespace {

struct Network {
  int64_t tokens = 1;
  int64_t neurons = 300;
  int64_t width = 70;
  Gating gating = {GateFunction::Relu};
  bool hasUp = true;
  bool isPredicted = false;
  bool hasFloors = false;
};

/// No gate is near 0, where rounding would decide: one neuron in seven fires for every token.
bool isAwake(int64_t neuron) { return neuron % 7 == 3; }

kernel::SparseFfn build(Rig &rig, WeightType type, const Network &network) {
  const auto byRows = [&] { return rig.byRows(rig.matrix(type, network.neurons, network.width)); };
  float *gateBias = rig.vector(network.neurons);
  float *floors = network.hasFloors ? rig.vector(network.neurons) : nullptr;
  for (int64_t i = 0; i < network.neurons; ++i) {
    gateBias[i] = isAwake(i) ? 12 : -12;
    if (floors != nullptr)
      floors[i] = i % 3 == 0 ? 100 : 1;
  }
  kernel::SparseFfn ffn = {
      .input = rig.tensor({network.tokens, network.width}, 1),
      .gate = network.isPredicted ? byRows() : rig.matrix(type, network.neurons, network.width),
      .down = byRows(),
      .up = network.hasUp ? byRows() : Matrix(),
      .gateBias = gateBias,
      .upBias = network.hasUp && network.tokens % 2 == 0 ? rig.vector(network.neurons) : nullptr,
      .floors = floors,
      .wanted = network.isPredicted ? rig.tensor({network.tokens, network.neurons}, 2) : nullptr,
      .gating = network.gating,
      .out = rig.tensor({network.tokens, network.width}, 3)};
  ffn.residual = network.tokens % 2 == 0 ? ffn.out : nullptr;
  return ffn;
}

Values outputOf(Rig &rig, const kernel::SparseFfn &ffn) {
  rig.run({ffn});
  return valuesOf(ffn.out);
}

TEST_P(Conformance, SparseNetworksInEveryType) {
  // The CPU changes its way after 8 tokens and a GPU after 16. Segments have 256 neurons.
  for (const WeightType type : weightTypes())
    for (const Network &network :
         {Network{},
          {.tokens = 2, .neurons = 17, .width = 200, .gating = {GateFunction::Drelu}},
          {.tokens = 8, .hasUp = false},
          {.tokens = 3, .isPredicted = true},
          {.tokens = 4, .gating = {GateFunction::Silu}, .hasFloors = true},
          {.tokens = 17, .neurons = 40, .width = 64},
          {.tokens = 18, .neurons = 270, .width = 130, .isPredicted = true}})
      EXPECT_TRUE(conforms([&](Rig &rig) { return outputOf(rig, build(rig, type, network)); },
                           network.width, 2 * productTolerance(type)))
          << "type " << int(type) << ", " << network.tokens << " tokens";
}

TEST_P(Conformance, SparseNetworksWhoseTokensWakeDifferentNeurons) {
  for (const int64_t tokens : {1, 7, 19})
    for (const float threshold : {0.0F, 0.7F})
      EXPECT_TRUE(conforms(
          [&](Rig &rig) {
            kernel::SparseFfn ffn =
                build(rig, WeightType::F32, {.tokens = tokens, .neurons = 2100, .width = 21});
            ffn.gateBias = nullptr;
            ffn.gating.threshold = threshold;
            return outputOf(rig, ffn);
          },
          21))
          << tokens << " tokens";
}

TEST_P(Conformance, ASparseNetworksBitsDoNotDependOnOtherTokens) {
  if (testsCuda())
    GTEST_SKIP() << "a GPU multiplies many tokens densely";
  for (const WeightType type : weightTypes()) {
    Rig rig(GetParam(), 3);
    kernel::SparseFfn ffn = build(rig, type, {.tokens = 21, .neurons = 600, .isPredicted = true});
    ffn.gateBias = nullptr;
    const Values together = outputOf(rig, ffn);
    for (const Tensor **tensor : {&ffn.input, &ffn.wanted, &ffn.out})
      *tensor = rig.view(*tensor, {3, (*tensor)->shape[1]}, {(*tensor)->strides[0], 1});
    EXPECT_EQ(outputOf(rig, ffn), Values(together.begin(), together.begin() + 3 * 70))
        << "type " << int(type);
  }
}

/// Moves a matrix to memory of which only the pages with a row that is awake can be read.
std::shared_ptr<void> guardSleepers(Matrix &matrix) {
  const int64_t size = format::matrixBytes(matrix.type, matrix.rows, matrix.columns);
  const int64_t page = sysconf(_SC_PAGESIZE);
  auto *memory = static_cast<std::byte *>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memcpy(memory, matrix.data, size);
  EXPECT_EQ(mprotect(memory, size, PROT_NONE), 0);
  const format::StepParts parts = format::stepPartsOf(matrix.type);
  const int64_t steps = ceilDiv(matrix.columns, format::stepColumns(matrix.type));
  int64_t readable = 0;
  const auto allow = [&](int64_t start, int64_t bytes) {
    if (bytes == 0)
      return;
    const int64_t length = roundUp(start + bytes, page) - roundDown(start, page);
    EXPECT_EQ(mprotect(memory + roundDown(start, page), length, PROT_READ), 0);
    readable += length;
  };
  for (int64_t row = 0; row < matrix.rows; ++row)
    if (const format::RowOffsets offsets = format::rowOffsets(parts, steps, row); isAwake(row)) {
      allow(offsets.words, steps * parts.words * 4);
      allow(offsets.fields, steps * parts.narrowBytes());
    }
  EXPECT_TRUE(page > 4096 || readable < size / 2);
  matrix.data = memory;
  return {memory, [size](void *start) { munmap(start, size); }};
}

TEST_P(Conformance, NeuronsThatSleepAreNotRead) {
  if (testsCuda())
    GTEST_SKIP() << "a GPU is given all of a matrix";
  using enum WeightType;
  constexpr int64_t kWidth = 8192; // so that rows have pages to themselves
  for (const WeightType type : {F16, Q8, Q4N})
    for (const int64_t tokens : {1, 11})
      for (const bool isPredicted : {false, true})
        EXPECT_TRUE(conforms(
            [&](Rig &rig) {
              kernel::SparseFfn ffn = build(
                  rig, type,
                  {.tokens = tokens, .neurons = 48, .width = kWidth, .isPredicted = isPredicted});
              for (int64_t i = 0; isPredicted && i < tokens * 48; ++i)
                rowAt(*ffn.wanted, i / 48)[i % 48] = isAwake(i % 48) ? 1 : -1;
              const std::array guards = {guardSleepers(ffn.up), guardSleepers(ffn.down),
                                         isPredicted ? guardSleepers(ffn.gate) : nullptr};
              return outputOf(rig, ffn);
            },
            kWidth, 2 * productTolerance(type)));
}

} // namespace
} // namespace attnrt::test
