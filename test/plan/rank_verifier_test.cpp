#include "runtime/support/arithmetic.h"
#include "test/support/outcome.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_model.h"

#include <gtest/gtest.h>

namespace attnrt::test {
namespace {

/// One of two ranks, with half of an embedding, a sparse network and both collectives.
struct Part : PlanBuilder {
  explicit Part(int rank) {
    plan.vocab_size = 32;
    plan.context_length = 64;
    launch("embed", fb::EmbedT{.table_weight = zeros(16, 16),
                               .out = buffer({kT, 16}),
                               .first_token = 16 * rank,
                               .all_tokens = 32});
    launch("sum", fb::AllReduceT{.input = 0, .out = buffer({kT, 16})});
    const int down = zeros(20, 16);
    plan.weights[down]->layout = fb::WeightLayout::Rows;
    launch("mlp", fb::SparseFfnT{.input = 1,
                                 .gate_weight = zeros(20, 16),
                                 .down_weight = down,
                                 .out = buffer({kT, 16})});
    plan.logits = buffer({kT, 32});
    launch("gather", fb::GatherT{.input = 2, .unit = 16, .out = plan.logits});
  }

  int zeros(int64_t rows, int64_t columns) {
    return matrix(rows, columns, std::vector<float>(rows * columns));
  }
  fb::KernelUnion &operator[](std::string_view name) { return find(name).kernel; }
};

Result<std::unique_ptr<Plan>> openSecond(PlanBuilder first, PlanBuilder second) {
  first.weightSection.resize(roundUp(first.weightSection.size(), 64));
  for (const auto &weight : second.plan.weights)
    weight->offset += first.weightSection.size();
  first.weightSection.insert(first.weightSection.end(), second.weightSection.begin(),
                             second.weightSection.end());
  first.plan.other_ranks.push_back(std::make_unique<fb::PlanT>(std::move(second.plan)));
  return Plan::open(PlanFile(first.bytes()).path(), 1);
}

void expectRefusal(void (*edit)(Part &), std::string_view message) {
  Part second(1);
  edit(second);
  EXPECT_TRUE(failsWith(openSecond(Part(0), std::move(second)), message));
}

#define SECOND(message, ...) expectRefusal([](Part &p) { __VA_ARGS__; }, message)

TEST(RankVerifier, AcceptsTheSubject) { EXPECT_TRUE(succeeded(openSecond(Part(0), Part(1)))); }

TEST(RankVerifier, SparseNetworks) {
  SECOND("Rows layout", p["mlp"].AsSparseFfn()->down_weight = p.zeros(20, 16));
  SECOND("expected [20, 16]", p["mlp"].AsSparseFfn()->up_weight = p.zeros(19, 16));
  SECOND("expected [20]",
         p["mlp"].AsSparseFfn()->floors_weight = p.dense({4}, std::vector<float>(4)));
  SECOND("`wanted` has shape", p["mlp"].AsSparseFfn()->wanted = 1);
  SECOND("layout", p.plan.weights[0]->layout = fb::WeightLayout::Rows);
}

TEST(RankVerifier, Parts) {
  EXPECT_TRUE(failsWith(openPlan(Part(0).bytes()), "not a rank's part"));
  SECOND("not a rank's part", p["embed"].AsEmbed()->first_token = 17);
  SECOND("not a rank's part", p["embed"].AsEmbed()->first_token = INT32_MAX);
  SECOND("the rank's share is 0", p["gather"].AsGather()->unit = 32);
}

TEST(RankVerifier, RanksAgree) {
  SECOND("collectives are not those of rank 0", p["sum"].Set(fb::CopyT{.input = 0, .out = 1}));
  SECOND("collectives are not those of rank 0", p["gather"].AsGather()->unit = 8);
  EXPECT_TRUE(succeeded(openSecond(tinyModel(), tinyModel())));
  for (const std::vector<TinyLayer> &layers :
       {std::vector<TinyLayer>{{}}, {{}, {.window = 9}}, {{}, {.recurrent = true}}})
    EXPECT_TRUE(failsWith(openSecond(tinyModel(), tinyModel({.layers = layers})), "cache layers"));
}

} // namespace
} // namespace attnrt::test
