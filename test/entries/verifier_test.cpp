// What the loader checks of hidden states, predictors and pooling.

#include "runtime/format/container.h"
#include "test/entries/compiled.h"
#include "test/support/outcome.h"

#include <cstring>

namespace attnrt::test {
namespace {

using Bytes = std::vector<std::byte>;

void expectRefusal(const Bytes &file, void (*edit)(fb::PlanT &), std::string_view message) {
  format::FileHeader header;
  std::memcpy(&header, file.data(), sizeof header);
  PlanBuilder subject;
  fb::GetPlan(&file[header.programOffset])->UnPackTo(&subject.plan);
  subject.weightSection.assign(file.end() - static_cast<int64_t>(header.weightsBytes), file.end());
  ASSERT_TRUE(succeeded(openPlan(subject.bytes())));
  edit(subject.plan);
  EXPECT_TRUE(failsWith(openPlan(subject.bytes()), message));
}

// Edits `p`, and expects that fragment in the error.
#define REFUSED(message, ...) expectRefusal(file, [](fb::PlanT &p) { __VA_ARGS__; }, message)

TEST(EntryVerifier, Predictors) {
  const Bytes file = compiled("predictors/deepseek-v3.2");
  REFUSED("predictor 0: the entry before it gives no `states`", p.states = -1);
  REFUSED("`states` is 999", p.states = 999);
  REFUSED("predictor 1: the entry before it gives no `states` of T rows",
          std::swap(p.predictors[0], p.predictors[1]));
  REFUSED("predictor 0: `given_states` is -1", p.predictors[0]->given_states = -1);
  REFUSED("`given_states` has shape [R, 61]",
          p.predictors[0]->given_states = p.predictors[0]->logits);
  REFUSED("`given_states` does not have T rows",
          p.predictors[1]->given_states = p.predictors[1]->states);
  REFUSED("predictor 1: `states` is -1", p.predictors[1]->states = -1);
  REFUSED("`states` has shape [R, 61], expected [R, 36]",
          p.predictors[1]->states = p.predictors[1]->logits);
  REFUSED("predictor 0: `logits` has shape [T, 36]",
          p.predictors[0]->logits = p.predictors[0]->states);
  REFUSED("but slot", p.predictors[0]->views[p.predictors[0]->states]->offset = 1 << 20);
  REFUSED("`length of predictors` is 9",
          while (p.predictors.size() < 9) p.predictors.push_back(std::make_unique<fb::EntryT>()));
  REFUSED("`length of predictors` is 2, expected 0 to 0",
          p.pooling = std::make_unique<fb::PoolingT>());
}

TEST(EntryVerifier, Pooling) {
  const Bytes file = compiled("embedders/qwen3-last");
  REFUSED("`logits` is -1", p.pooling.reset());
  REFUSED("both `logits` and `pooling`", p.logits = p.states);
  REFUSED("`states` is -1", p.states = -1);
  REFUSED("`length of modes` is 0", p.pooling->modes.clear());
  REFUSED("unknown way of pooling", p.pooling->modes = {"median"});
  REFUSED("`dimensions` is -1", p.pooling->dimensions = -1);
  REFUSED("names none of the `prompts`", p.pooling->default_prompt_name = "passage");
}

} // namespace
} // namespace attnrt::test
