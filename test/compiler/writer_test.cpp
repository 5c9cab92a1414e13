#include "compiler/support/paths.h"
#include "compiler/writer/plan_writer.h"
#include "runtime/format/container.h"
#include "runtime/format/panels.h"
#include "runtime/support/files.h"
#include "test/compiler/folder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <sys/prctl.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <numeric>

namespace attnc::test {
namespace {

using attnrt::WeightType;
using Floats = std::vector<float>;

constexpr WeightType kFloatTypes[] = {WeightType::F32, WeightType::F16, WeightType::BF16};

Floats readRows(const Tensor &tensor, int64_t first, int64_t count) {
  Floats values(count * tensor.columns(), -1);
  EXPECT_TRUE(
      tensor.read(first, count, WeightType::F32, reinterpret_cast<std::byte *>(values.data())));
  return values;
}

TensorPtr random(const std::string &name, const std::vector<int64_t> &shape) {
  return randomTensor(name, shape);
}

class Writer : public FolderTest {
protected:
  TensorPtr store(const std::string &name, const std::string &shape, const Floats &values) {
    const auto path = save(name, safetensors({{name, shape, bytesOf(values)}}));
    return storedTensor(valueOf(readSafetensors(path)).at(name));
  }

  attnrt::Status write(const std::vector<WeightRecipe> &recipes, int threads = 1) {
    attnrt::fb::PlanT plan;
    int64_t end = 0;
    for (const WeightRecipe &recipe : recipes) {
      auto &weight = *plan.weights.emplace_back(std::make_unique<attnrt::fb::WeightT>());
      const int64_t slices = attnrt::ceilDiv(recipe.tensor->rows(), recipe.packing ? 16 : 1);
      weight.offset = attnrt::roundUp(end, 64);
      weight.bytes = slices * recipe.sliceBytes();
      end = static_cast<int64_t>(weight.offset + weight.bytes);
    }
    attnrt::OutputFile file = valueOf(attnrt::OutputFile::create(folder / "plan.bin", "-o"));
    const attnrt::Status status = writePlan(plan, recipes, file, {threads});
    return status ? file.commit() : status;
  }

  std::string written() { return valueOf(attnrt::readFile(folder / "plan.bin", 1 << 26)); }

  /// Reads the plan back with the runtime's own unpacking.
  void expectPlanHolds(const std::vector<WeightRecipe> &recipes) {
    const std::string file = written();
    attnrt::format::FileHeader header;
    std::memcpy(&header, file.data(), sizeof header);
    ASSERT_EQ(file.size(), header.weightsOffset + header.weightsBytes);
    const attnrt::fb::Plan &plan = *attnrt::fb::GetPlan(file.data() + header.programOffset);
    for (size_t i = 0; i < recipes.size(); ++i) {
      const attnrt::fb::Weight &weight = *plan.weights()->Get(i);
      const auto *data =
          reinterpret_cast<const std::byte *>(file.data()) + header.weightsOffset + weight.offset();
      std::vector<uint64_t> checksums;
      constexpr uint64_t kPiece = attnrt::format::kPieceBytes;
      for (uint64_t first = 0; first < weight.bytes(); first += kPiece)
        checksums.push_back(XXH3_64bits(data + first, std::min(kPiece, weight.bytes() - first)));
      EXPECT_EQ(std::vector(weight.piece_checksums()->begin(), weight.piece_checksums()->end()),
                checksums);
      const Tensor &tensor = *recipes[i].tensor;
      Floats row(tensor.columns());
      for (int64_t index = 0; index < attnrt::roundUp(tensor.rows(), 16); ++index) {
        attnrt::format::unpackRow(*recipes[i].packing, data, tensor.columns(), index, row.data());
        ASSERT_EQ(row, index < tensor.rows() ? readRows(tensor, index, 1) : Floats(row.size()))
            << "weight " << i << ", row " << index;
      }
    }
  }
};

TEST_F(Writer, PacksEveryWidthInEveryFloatType) {
  std::vector<WeightRecipe> recipes;
  for (const WeightType type : kFloatTypes)
    for (int64_t columns = 1; columns <= 19; ++columns)
      recipes.push_back({.tensor = random("w", {10 + columns, columns}), .packing = type});
  ASSERT_TRUE(write(recipes));
  expectPlanHolds(recipes);
}

TEST_F(Writer, GivesTheSameBytesOnAnyNumberOfThreads) {
  // Each is larger than a window, and no panel ends where a window does.
  std::vector<WeightRecipe> recipes;
  for (const WeightType type : kFloatTypes)
    recipes.push_back({.tensor = random("w", {2101, 1001}), .packing = type});
  ASSERT_TRUE(write(recipes, 1));
  expectPlanHolds(recipes);
  const std::string alone = written();
  ASSERT_TRUE(write(recipes, 4));
  EXPECT_TRUE(written() == alone);
}

TEST_F(Writer, MergesRowsFromAnyStart) {
  Floats counting(18);
  std::iota(counting.begin(), counting.end(), 1);
  const TensorPtr a = store("a", "[18]", counting);
  const TensorPtr b =
      concatenateRows({store("b", "[16]", Floats(16, 50)), store("c", "[2]", {60, 70})});
  EXPECT_EQ(readRows(*concatenateRows({a, b, a}), 33, 4), (Floats{50, 60, 70, 1}));
  const TensorPtr woven = interleaveRows(a, b);
  EXPECT_EQ(woven->rows(), 64);
  EXPECT_EQ(readRows(*woven, 14, 3), (Floats{15, 16, 50}));
  EXPECT_EQ(readRows(*woven, 31, 4), (Floats{50, 17, 18, 0}));
  EXPECT_EQ(readRows(*woven, 47, 4), (Floats{0, 60, 70, 0}));
}

TEST_F(Writer, RandomWeightsKeepActivationsInScale) {
  const Floats row = readRows(*random("up_proj.weight", {4, 4096}), 3, 1);
  const float squaredNorm = std::inner_product(row.begin(), row.end(), row.begin(), 0.0F);
  EXPECT_GT(squaredNorm, 0.25);
  EXPECT_LT(squaredNorm, 4);
  EXPECT_NE(row, readRows(*random("gate_proj.weight", {4, 4096}), 3, 1));
  for (const float gain : readRows(*random("norm.weight", {500}), 0, 500))
    EXPECT_NEAR(gain, 1, 0.125);
}

TEST_F(Writer, RefusesBadValuesByNameAndKeepsTheEarlierPlan) {
  save("plan.bin", "earlier");
  const TensorPtr padding = random("w", {3000, 1000});
  const auto writeWith = [&](float value, WeightType type) {
    return write({{.tensor = padding, .packing = WeightType::F32},
                  {.tensor = store("bad", "[2, 2]", {1, 2, 3, value}), .packing = type}},
                 3);
  };
  for (const WeightType type :
       {WeightType::F32, WeightType::F16, WeightType::BF16, WeightType::Q4}) {
    EXPECT_TRUE(failsWith(writeWith(NAN, type), "'bad' has the value nan in row 1"));
    EXPECT_TRUE(failsWith(writeWith(-INFINITY, type), "'bad' has the value -inf in row 1"));
  }
  EXPECT_TRUE(failsWith(writeWith(65520, WeightType::F16), "too large for f16"));
  EXPECT_EQ(written(), "earlier");
  EXPECT_EQ(listFolder(folder).size(), 2U);
  EXPECT_TRUE(writeWith(65519, WeightType::F16));
}

TEST_F(Writer, ATerminatedWriteLeavesOnlyTheEarlierFile) {
  const auto path = save("plan.bin", "earlier");
  const auto writeAndEnd = [&] {
    attnrt::OutputFile file = valueOf(attnrt::OutputFile::create(path, "-o"));
    if (file.append(std::as_bytes(std::span("partial"))))
      std::raise(SIGTERM);
  };
  EXPECT_EXIT(writeAndEnd(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_EQ(written(), "earlier");
  EXPECT_EQ(listFolder(folder).size(), 1U);
}

TEST_F(Writer, ATemporaryNameOutlivesNoKindOfDeath) {
  for (const int signal : {SIGKILL, SIGQUIT, SIGHUP, SIGINT}) {
    std::array<int, 2> ends;
    ASSERT_EQ(pipe(ends.data()), 0);
    const attnrt::Descriptor reader(ends[0]);
    attnrt::Descriptor writer(ends[1]);
    const auto createAndDie = [&] {
      setpgid(0, 0);
      prctl(PR_SET_DUMPABLE, 0);
      std::signal(signal, SIG_DFL);
      const attnrt::TemporaryName name(folder);
      if (std::ofstream(name.path()) << "partial")
        kill(-getpid(), signal); // The whole group, as a terminal or `timeout` does it.
    };
    EXPECT_EXIT(createAndDie(), testing::KilledBySignal(signal), "");
    // The pipe closes with the last process that inherited it.
    writer = {};
    char byte = 0;
    EXPECT_EQ(read(*reader, &byte, 1), 0);
    EXPECT_EQ(listFolder(folder).size(), 0U) << signal;
  }
}

} // namespace
} // namespace attnc::test
