#include "runtime/format/container.h"
#include "test/plan/exercise.h"
#include "test/support/outcome.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_model.h"

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <set>

namespace attnrt::test {
namespace {

using format::FileHeader;
using namespace std::string_view_literals;

FileHeader headerOf(const std::vector<std::byte> &file) {
  FileHeader header;
  std::memcpy(&header, file.data(), sizeof header);
  return header;
}

Result<std::unique_ptr<Plan>> openWithHeader(const std::function<void(FileHeader &)> &edit) {
  std::vector<std::byte> file = tinyModel().bytes();
  FileHeader header = headerOf(file);
  edit(header);
  std::memcpy(file.data(), &header, sizeof header);
  repairChecksums(file);
  return openPlan(file);
}

TEST(PlanFile, DescribesItself) {
  PlanBuilder model = tinyModel({.layers = {{.window = 9}}, .vocabSize = 33, .contextLength = 77});
  model.plan.text->tokenizer = {1, 2, 3};
  model.plan.text->stop_ids = {5, 32};
  model.plan.text->request_defaults = R"({"top_k":40})";
  const std::vector<std::byte> file = model.bytes();
  const auto plan = openPlan(file);
  ASSERT_TRUE(succeeded(plan));
  const PlanInfo &info = (*plan)->info();
  EXPECT_EQ(info.modelType, "tiny");
  EXPECT_EQ(info.vocabSize, 33);
  EXPECT_EQ(info.contextLength, 77);
  EXPECT_EQ(info.fileBytes, std::ssize(file));
  EXPECT_EQ(info.text.tokenizer.size(), 3U);
  EXPECT_EQ(info.text.stopIds, (std::vector{5, 32}));
  EXPECT_EQ(info.text.requestDefaults, R"({"top_k":40})");
  EXPECT_EQ((*plan)->program().layers.at(0).window, 9);
  EXPECT_TRUE(succeeded((*plan)->checkWeights()));
  // Addresses and file offsets agree modulo a huge page.
  EXPECT_EQ(reinterpret_cast<uintptr_t>(info.weights[0].data.data()) % (2 << 20),
            headerOf(file).weightsOffset);
}

TEST(PlanFile, SaysWhatAnotherFileIs) {
  for (const auto &[contents, message] :
       {std::pair(""sv, "is empty"), std::pair("GGUF\3\0\0\0"sv, "a GGUF file"),
        std::pair("\x7B\1\0\0\0\0\0\0{\"a\":"sv, "a safetensors file"),
        std::pair("\xEF\xBB\xBF\r\n{\"model_type\": 1}"sv, "a JSON file"),
        std::pair("version https://git-lfs.github.com/spec/v1"sv, "git lfs pull"),
        std::pair("PK\3\4"sv, "PyTorch"), std::pair("module {"sv, "model.mlir"),
        std::pair("hello"sv, "not a plan")})
    EXPECT_TRUE(failsWith(openPlan(std::as_bytes(std::span(contents))), message));
  EXPECT_TRUE(failsWith(Plan::open(ATTNC_FIXTURES), ATTNC_FIXTURES ": this is a folder"));
  EXPECT_TRUE(failsWith(Plan::open(ATTNC_FIXTURES "/absent"), "absent: cannot open the plan"));
  EXPECT_TRUE(failsWith(Plan::open("/dev/null"), "not a regular file"));
}

TEST(PlanFile, RefusesANewerVersion) {
  EXPECT_TRUE(failsWith(openWithHeader([](FileHeader &h) { h.version = 999; }), "version 999"));
  EXPECT_TRUE(failsWith(openWithHeader([](FileHeader &h) { h.version = 0; }), "version of 0"));
}

TEST(PlanFile, RefusesMisplacedSections) {
  for (const auto edit : std::initializer_list<void (*)(FileHeader &)>{
           [](FileHeader &h) { h.programOffset = 0; }, [](FileHeader &h) { h.programOffset += 4; },
           [](FileHeader &h) { h.programOffset = -8ULL; },
           [](FileHeader &h) { h.programBytes = 0; },
           [](FileHeader &h) { h.programBytes = h.weightsOffset; },
           [](FileHeader &h) { h.weightsOffset += 64; },
           [](FileHeader &h) { h.weightsBytes = -1ULL; }})
    EXPECT_TRUE(failsWith(openWithHeader(edit), "misaligned or out of order"));
  EXPECT_TRUE(failsWith(openWithHeader([](FileHeader &h) { h.programBytes /= 2; }), "FlatBuffer"));
}

TEST(PlanFile, RefusesAnyOtherLength) {
  std::vector<std::byte> file = tinyModel().bytes();
  for (size_t size = 1; size < file.size(); size += size < 100 ? 1 : 997)
    ASSERT_TRUE(failsWith(openPlan(std::span(file).first(size)), "truncated")) << size;
  EXPECT_TRUE(failsWith(openPlan(std::span(file).first(file.size() - 1)), "truncated"));
  file.emplace_back();
  EXPECT_TRUE(failsWith(openPlan(file), "too long"));
}

TEST(PlanFile, NoticesAFlippedBitInTheHeaderOrProgram) {
  std::vector<std::byte> file = tinyModel().bytes();
  const FileHeader header = headerOf(file);
  for (size_t i = sizeof header.magic; i < header.programOffset + header.programBytes;
       i += i < sizeof header ? 1 : 37) {
    const auto bit = static_cast<std::byte>(1 << i % 8);
    file[i] ^= bit;
    ASSERT_TRUE(failsWith(openPlan(file), "fails its checksum")) << i;
    file[i] ^= bit;
  }
}

TEST(PlanFile, NamesADamagedWeightOnRequest) {
  PlanBuilder model = tinyModel();
  model.weightSection[model.plan.weights[3]->offset + 5] ^= std::byte{1};
  const auto plan = openPlan(model.bytes());
  ASSERT_TRUE(succeeded(plan));
  EXPECT_TRUE(failsWith((*plan)->checkWeights(), "weight w3 fails its checksum"));
}

TEST(PlanFile, TheSeedsOfMutationsHaveEveryKernel) {
  std::set<fb::Kernel> seen = {fb::Kernel::AllReduce, fb::Kernel::Gather}; // which need peers
  for (const std::vector<std::byte> &seed : seedPrograms())
    for (const fb::Launch *launch : *fb::GetPlan(seed.data())->launches())
      seen.insert(launch->kernel_type());
  for (const fb::Kernel kernel : fb::EnumValuesKernel())
    EXPECT_TRUE(kernel == fb::Kernel::NONE || seen.contains(kernel)) << fb::EnumNameKernel(kernel);
}

// Under the sanitizers, this also shows that no kernel leaves its buffers.
TEST(PlanFile, MutatedProgramsAreRefusedOrRun) {
  std::mt19937 random(1);
  std::map<Outcome, int> outcomes;
  for (const std::vector<std::byte> &seed : seedPrograms()) {
    ASSERT_EQ(exerciseProgram(seed), Outcome::Ran);
    for (int trial = 0; trial < 200; ++trial) {
      std::vector<std::byte> program = seed;
      for (int edit = 0; edit <= trial % 2; ++edit) {
        std::byte &target = program[random() % program.size()];
        const auto nearby = static_cast<uint32_t>(target) + random() % 5 - 2;
        target = static_cast<std::byte>(random() % 2 == 0 ? nearby : random());
      }
      ++outcomes[exerciseProgram(program)];
    }
  }
  EXPECT_GT(outcomes[Outcome::Refused], 100);
  EXPECT_GT(outcomes[Outcome::Ran], 50);
}

} // namespace
} // namespace attnrt::test
