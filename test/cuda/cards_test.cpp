// What is chosen for published models on the cards that people own. No weight is made or read.

#include "compiler/driver/ir.h"
#include "compiler/frontend/config.h"
#include "runtime/api/plugins.h"
#include "runtime/cpu/cpu_backend.h"
#include "runtime/cuda/attention/tile_plan.h"
#include "runtime/engine/split.h"
#include "runtime/format/container.h"
#include "runtime/scheduling/scheduler.h"
#include "test/cuda/emulator/emulator.h"
#include "test/support/outcome.h"
#include "test/support/plan_file.h"

#include <nlohmann/json.hpp>

#include <filesystem>

namespace attnrt::test {
namespace {

struct Card {
  const char *name;
  int architecture;
  int multiprocessors;
  int64_t gibibytes;
  int64_t sharedKibibytes; // for a block
};

constexpr Card k3060 = {"RTX 3060", 86, 28, 12, 99};
constexpr Card k4090 = {"RTX 4090", 89, 128, 24, 99};
constexpr Card k5090 = {"RTX 5090", 120, 170, 32, 99};
constexpr Card kA100 = {"A100", 80, 108, 40, 163};
constexpr Card kH100 = {"H100", 90, 132, 80, 227};
constexpr Card kCards[] = {k3060, k4090, k5090, kA100, kH100};

constexpr auto kLlama8B = R"({"model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096,
  "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8,
  "vocab_size": 128256, "max_position_embeddings": 131072})";
constexpr auto kLlama70B = R"({"model_type": "llama", "num_hidden_layers": 80, "hidden_size": 8192,
  "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8,
  "vocab_size": 128256, "max_position_embeddings": 131072})";
constexpr auto kReluFalcon40B = R"({"model_type": "falcon", "num_hidden_layers": 60,
  "hidden_size": 8192, "num_attention_heads": 128, "num_kv_heads": 8, "activation": "relu",
  "new_decoder_architecture": true, "max_position_embeddings": 2048})";
constexpr auto kQwen30B =
    R"({"model_type": "qwen3_moe", "num_hidden_layers": 48, "hidden_size": 2048,
  "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8, "head_dim": 128,
  "num_attention_heads": 32, "num_key_value_heads": 4, "vocab_size": 151936,
  "max_position_embeddings": 40960})";

/// In q4, with a hole in the file for its weights.
std::unique_ptr<Plan> hollowPlan(const char *config) {
  const attnc::CompileOptions options = {.weightType = WeightType::Q4};
  attnc::ModelIr ir(options);
  const attnc::ModelSpec spec = valueOf(attnc::readModelSpec(
      valueOf(JsonField::own(Json::parse(config), "config", {})), {}, [](const std::string &) {}));
  EXPECT_TRUE(succeeded(ir.build(spec, [](std::string_view) { return WeightType::BF16; })));
  EXPECT_TRUE(succeeded(ir.optimise(options.weightType)));
  fb::PlanT plan = std::move(valueOf(ir.lower(1)).front().plan);
  for (const auto &weight : plan.weights)
    weight->piece_checksums.resize(ceilDiv(weight->bytes, format::kPieceBytes));
  flatbuffers::FlatBufferBuilder builder;
  fb::FinishPlanBuffer(builder, fb::Plan::Pack(builder, &plan));
  std::vector<std::byte> bytes =
      assemblePlan(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())), {});
  const uint64_t hole = plan.weights.back()->offset + plan.weights.back()->bytes;
  reinterpret_cast<format::FileHeader *>(bytes.data())->weightsBytes = hole;
  repairChecksums(bytes);
  const PlanFile file(bytes);
  std::filesystem::resize_file(file.path(), bytes.size() + hole);
  return valueOf(Plan::open(file.path()));
}

/// With no flags.
Placement placeOn(const Card &card, const Plan &plan) {
  emulator::settings() = {.architecture = card.architecture,
                          .multiprocessors = card.multiprocessors,
                          .memoryBytes = card.gibibytes << 30};
  const auto device = valueOf(valueOf(cudaPlugin())->open({}));
  const auto hosts = valueOf(cpu::createBackends({.threads = 1}, 1));
  Program program = valueOf(plan.instantiate(0));
  const Placement placement = valueOf(splitProgram(plan, program, *device, *hosts[0],
                                                   {.context = plan.info().contextLength,
                                                    .outputs = mostLogitRows(plan.info()),
                                                    .mayShortenContext = true}))
                                  .placement;
  EXPECT_LE(placement.weightBytes + placement.workspaceBytes + placement.cacheBytes,
            card.gibibytes << 30);
  return placement;
}

bool isWhole(const Placement &placement) {
  return placement.embeddingOnDevice && placement.deviceLayers == placement.layers &&
         placement.deviceNeurons == placement.neurons &&
         placement.deviceExpertLayers == placement.expertLayers;
}

/// Of the card's memory, the weights have between 60% and all.
void expectFilled(const Card &card, const Placement &placement) {
  EXPECT_GT(placement.weightBytes, (card.gibibytes << 30) * 6 / 10) << card.name << "\n"
                                                                    << toString(placement);
}

TEST(Cards, AModelThatFitsIsWholeAndOnlyItsContextShrinks) {
  // Weights take 4 GiB, and 32,768 tokens another 4.
  const auto plan = hollowPlan(kLlama8B);
  for (const Card &card : kCards) {
    const Placement placement = placeOn(card, *plan);
    EXPECT_TRUE(isWhole(placement)) << card.name;
    EXPECT_EQ(placement.shortenedContext, card.gibibytes == 12 ? 32768 : 0) << card.name;
  }
}

TEST(Cards, ADenseModelThatDoesNotFitKeepsItsLastLayers) {
  // Weights take 35 GiB, and 4,096 tokens 1.25.
  const auto plan = hollowPlan(kLlama70B);
  for (const auto &[card, context] : {std::pair(k3060, 4096), {k4090, 8192}, {k5090, 8192}}) {
    const Placement placement = placeOn(card, *plan);
    expectFilled(card, placement);
    EXPECT_FALSE(placement.embeddingOnDevice) << card.name;
    EXPECT_EQ(placement.shortenedContext, context) << card.name;
  }
  for (const auto &[card, context] : {std::pair(kA100, 8192), {kH100, 0}}) {
    const Placement placement = placeOn(card, *plan);
    EXPECT_TRUE(isWhole(placement)) << card.name;
    EXPECT_EQ(placement.shortenedContext, context) << card.name << toString(placement);
  }
}

TEST(Cards, ColdNeuronsAndExpertsLeaveBeforeAnyLayer) {
  // They take 21 and 15 GiB.
  for (const char *config : {kReluFalcon40B, kQwen30B}) {
    const auto plan = hollowPlan(config);
    for (const Card &card : kCards) {
      const Placement placement = placeOn(card, *plan);
      EXPECT_EQ(placement.deviceLayers, placement.layers) << card.name;
      EXPECT_EQ(isWhole(placement), card.gibibytes > 12) << card.name << toString(placement);
      if (!isWhole(placement))
        expectFilled(card, placement);
    }
  }
}

using namespace cuda::attention;

cuda::Hardware hardwareOf(const Card &card) {
  return {card.multiprocessors, card.sharedKibibytes << 10};
}

FlashPlan tilesOn(const Card &card, const FlashProblem &problem, int tokens) {
  return planFlash(problem, {.sequenceCount = 1, .tokenCount = tokens, .longest = problem.keys},
                   hardwareOf(card));
}

TEST(Cards, HeadsOf128HaveTwoBlocksOnAMultiprocessor) {
  const FlashProblem llama = {
      .layer = {.row = {CacheType::F16, 128, 0, 128, 128}, .heads = 8}, .heads = 32, .keys = 8192};
  for (const Card &card : kCards) {
    const FlashPlan prefill = tilesOn(card, llama, 2048);
    const bool isSmall = card.sharedKibibytes == 99;
    EXPECT_EQ(prefill.shape, isSmall ? TileShape::Wide256 : TileShape::Wide128) << card.name;
    EXPECT_EQ(prefill.tiling.rows(), isSmall ? 64 : 128) << card.name;
    EXPECT_EQ(prefill.memory.keys, isSmall ? 16 : 32) << card.name;
    EXPECT_GE(blocksThatFit(prefill.memory, hardwareOf(card)), 2) << card.name;
    const FlashPlan decode = tilesOn(card, llama, 1);
    EXPECT_EQ(decode.shape, TileShape::Narrow) << card.name;
    EXPECT_GE(decode.splits * 8, card.multiprocessors) << card.name;
  }
}

TEST(Cards, LatentAttentionStaysOnTensorCores) {
  const FlashProblem deepSeek = {
      .layer = {.row = {CacheType::F16, 512, 512, 64, 0}, .heads = 1}, .heads = 128, .keys = 8192};
  for (const Card &card : kCards)
    for (const int tokens : {1, 2048}) {
      const FlashPlan plan = tilesOn(card, deepSeek, tokens);
      EXPECT_EQ(plan.shape, TileShape::Wide512) << card.name;
      EXPECT_EQ(plan.memory.operand, CacheType::F16) << card.name;
      EXPECT_EQ(plan.tiling.rows(), card.sharedKibibytes == 99 ? 32 : 64) << card.name;
      EXPECT_EQ(plan.memory.keys, card.sharedKibibytes == 227 ? 32 : 16) << card.name;
      EXPECT_LE(plan.memory.bytes, card.sharedKibibytes << 10) << card.name;
    }
}

} // namespace
} // namespace attnrt::test
