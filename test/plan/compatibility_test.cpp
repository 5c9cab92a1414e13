// Plans that earlier releases wrote, from scripts/fixtures/make_plans.py. If one stops working,
// mend the runtime and not the plan.

#include "runtime/cpu/cpu_backend.h"
#include "runtime/engine/executor.h"
#include "test/support/outcome.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <sstream>

namespace attnrt::test {
namespace {

const std::string kFixtures = ATTNC_FIXTURES "/";

std::vector<int32_t> promptOf(const std::string &model) {
  std::ifstream file(kFixtures + "models/" + model + "/reference.json");
  file.ignore(INT32_MAX, '['); // the prompt is its first list
  std::vector<int32_t> tokens;
  for (char separator = ','; separator == ',' && file;)
    file >> tokens.emplace_back() >> separator;
  return tokens;
}

std::vector<float> readNpy(const std::string &path) {
  std::ifstream file(kFixtures + path, std::ios::binary);
  file.ignore(10).ignore(INT32_MAX, '\n'); // the binary preamble, then the header's one line
  std::ostringstream rest;
  rest << file.rdbuf();
  const std::string bytes = rest.str();
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

/// `tolerance` bounds the relative error of all the prompt's logits together.
void expectLogits(const std::string &planName, const std::string &model, double tolerance,
                  const std::string &reference = "") {
  SCOPED_TRACE(planName);
  const auto plan = Plan::open(kFixtures + "plans/" + planName);
  ASSERT_TRUE(succeeded(plan));
  EXPECT_TRUE(succeeded((*plan)->checkWeights()));
  const auto executor = *Executor::create(**plan, *cpu::createBackend({}));
  KvCache cache((*plan)->program().layers, executor->backend(), int64_t{1} << 30);
  const std::vector<int32_t> prompt = promptOf(model);
  const int64_t length = std::ssize(prompt);
  const auto sequence = *cache.open({length, length});
  SequenceStep step = {.sequence = sequence.get(), .tokens = prompt, .outputs = length};
  executor->run({&step, 1});
  ASSERT_TRUE(succeeded(step.status));

  const std::vector<float> expected =
      readNpy(reference.empty() ? "models/" + model + "/logits.npy" : "plans/" + reference);
  ASSERT_GT(length, 100);
  ASSERT_GE(expected.size(), step.logits.size());
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < step.logits.size(); ++i) {
    error += std::pow(step.logits[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  EXPECT_LT(std::sqrt(error / size), tolerance);
}

TEST(Compatibility, Version1) {
  expectLogits("v1/window-O0.bin", "mistral-swa", 2e-4);
  expectLogits("v1/mixed-O2.bin", "qwen3-swa", 2e-4);
  expectLogits("v1/moba-O0.bin", "mistral", 2e-4, "v1/moba-logits.npy");
  expectLogits("v1/moba-O2.bin", "mistral", 2e-4, "v1/moba-logits.npy");
  expectLogits("v1/dsa-O0.bin", "deepseek-v3.2", 2e-4);
  expectLogits("v1/dsa-O2.bin", "deepseek-v3.2", 2e-4);
  // A misread layout gives an error above 1.
  expectLogits("v1/window-f16.bin", "mistral-swa", 0.01);
  expectLogits("v1/bf16.bin", "mistral", 0.05);
  expectLogits("v1/window-q8.bin", "mistral-swa", 0.05);
  expectLogits("v1/window-q4.bin", "mistral-swa", 0.4);
  expectLogits("v1/latent-q8.bin", "kimi-k2", 0.4); // a few tokens go to other experts
}

TEST(Compatibility, Version2) {
  expectLogits("v2/window-O0.bin", "mistral-swa", 0.05);
  expectLogits("v2/window-q4.bin", "mistral-swa", 0.4);
  expectLogits("v2/latent-q8.bin", "kimi-k2", 0.4);
  expectLogits("v2/recurrent.bin", "../families/qwen3.5-moe", 2e-4);
  expectLogits("v2/pools.bin", "../families/deepseek-v4", 2e-4);
  expectLogits("v2/gates.bin", "../families/gemma4-shared-kv", 2e-4);
  expectLogits("v2/sinks.bin", "../families/gpt-oss", 0.05);
  expectLogits("v2/sketch.bin", "mistral", 0.05);
  expectLogits("v2/sketch-O0.bin", "../families/mistral3", 2e-4); // within its budget
  expectLogits("v2/sparse-q4.bin", "../families/falcon-relu", 0.4);
  expectLogits("v2/floors-q3.bin", "mistral-swa", 0.6);
}

TEST(Compatibility, Version1GetsTheLayersThatVersion2States) {
  const auto layersOf = [](const std::string &path) {
    const auto plan = *Plan::open(kFixtures + "plans/" + path);
    std::vector<std::pair<int, std::string>> layers;
    layers.reserve(plan->program().launches.size());
    for (const Launch &launch : plan->program().launches)
      layers.emplace_back(launch.layer, launch.part);
    return layers;
  };
  for (const std::string name : {"window-O0.bin", "latent-q8.bin"}) {
    const auto layers = layersOf("v1/" + name);
    EXPECT_EQ(layers, layersOf("v2/" + name));
    EXPECT_EQ(layers.front().first, -1);
    EXPECT_EQ(std::ranges::count(layers, std::pair<int, std::string>(1, "self_attn.o_proj")), 1);
  }
}

} // namespace
} // namespace attnrt::test
