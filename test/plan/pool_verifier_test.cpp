#include "test/support/outcome.h"
#include "test/support/plan_builder.h"
#include "test/support/plan_file.h"

#include <gtest/gtest.h>

namespace attnrt::test {
namespace {

/// A valid plan with pools, tied attention and two streams, for one edit to break.
struct Pooled : PlanBuilder {
  Pooled() {
    plan.vocab_size = 16;
    plan.context_length = 64;
    plan.text = std::make_unique<fb::TextT>();
    for (const fb::CacheLayerT &layer :
         {fb::CacheLayerT{.heads = 1, .key_dim = 8, .window = 5, .tied = true},
          fb::CacheLayerT{.heads = 1, .key_dim = 8, .tied = true, .stride = 4},
          fb::CacheLayerT{.heads = 2, .key_dim = 8, .value_dim = 8, .window = 8}})
      plan.cache_layers.push_back(std::make_unique<fb::CacheLayerT>(layer));
    const int table = matrix(16, 16, std::vector<float>(256));
    launch("embed", fb::EmbedT{.table_weight = table, .out = buffer({kT, 16})});
    for (const int index : {0, 1})
      launch("append", fb::CacheAppendT{.layer = index, .keys = shaped({kT, 1, 8}), .values = -1});
    const int heads = shaped({kT, 2, 8});
    launch("append", fb::CacheAppendT{.layer = 2, .keys = heads, .values = heads});
    launch("pool",
           fb::PoolT{
               .layer = 2, .bias_weight = zeros({4, 16}), .stride = 4, .out = buffer({kT, 1, 8})});
    launch("attention", fb::TiedAttentionT{.pooled = 1,
                                           .queries = heads,
                                           .positions = shaped({kT, 3}),
                                           .sinks_weight = zeros({2}),
                                           .window = 5,
                                           .prefill_kernel = fb::AttentionKernel::Swa,
                                           .decode_kernel = fb::AttentionKernel::Swa,
                                           .out = buffer({kT, 2, 8})});
    const int logits = shaped({kT, 8});
    const int merged = buffer({kT, 8});
    plan.logits = buffer({kT, 16});
    launch("merge", fb::MergeStreamsT{.logits = logits,
                                      .scales_weight = zeros({3}),
                                      .bias_weight = zeros({8}),
                                      .out = merged});
    launch("update", fb::UpdateStreamsT{.logits = logits,
                                        .scales_weight = zeros({3}),
                                        .bias_weight = zeros({8}),
                                        .update = merged,
                                        .iterations = 20,
                                        .out = plan.logits});
  }

  int zeros(const std::vector<int64_t> &shape) {
    return dense(shape, std::vector<float>(shape.size() == 1 ? shape[0] : shape[0] * shape[1]));
  }
  int shaped(const std::vector<Dim> &shape) {
    return view(0, shape, std::vector<Dim>(shape.size(), 1));
  }
  fb::CacheLayerT &layer(int index) { return *plan.cache_layers[index]; }
  fb::TiedAttentionT &attention() { return *find("attention").kernel.AsTiedAttention(); }
  fb::PoolT &pool() { return *find("pool").kernel.AsPool(); }
  fb::MergeStreamsT &merge() { return *find("merge").kernel.AsMergeStreams(); }
  fb::UpdateStreamsT &update() { return *find("update").kernel.AsUpdateStreams(); }
};

void expectRefusal(void (*edit)(Pooled &), std::string_view message) {
  Pooled subject;
  edit(subject);
  EXPECT_TRUE(failsWith(openPlan(subject.bytes()), message));
}

// Edits `p`, and expects that fragment in the error.
#define POOLED(message, ...) expectRefusal([](Pooled &p) { __VA_ARGS__; }, message)

TEST(PoolVerifier, AcceptsTheSubject) { EXPECT_TRUE(succeeded(openPlan(Pooled().bytes()))); }

TEST(PoolVerifier, TiedAttention) {
  POOLED("both kernels to be Swa", p.attention().decode_kernel = fb::AttentionKernel::Dense);
  POOLED("cache layer 0 must be tied", p.layer(0).tied = false);
  POOLED("cache layer 1 must be tied, and have no stride", p.attention().layer = 1);
  POOLED("further back than the 5 keys", p.attention().window = 6);
  POOLED("`queries` has shape [T, 2, 4]", p.attention().queries = p.shaped({kT, 2, 4}));
  POOLED("expected [T, 2, 8]", p.attention().out = p.buffer({kT, 1, 8}));
  POOLED("has shape [3], expected [2]", p.attention().sinks_weight = p.zeros({3}));
  POOLED("has shape [3], expected [8]", p.attention().norm_gain_weight = p.zeros({3}));
  POOLED("the window's size and type", p.layer(1).type = fb::CacheType::F16);
  POOLED("cache layer 0 must be tied, and have a stride", p.attention().pooled = 0);
  POOLED("`pooled` is 3, but the plan has 3 cache layers", p.attention().pooled = 3);
  POOLED("it has `positions` but no `pooled`", p.attention().pooled = -1);
  POOLED("`positions` has shape [2, 3]", p.attention().positions = p.shaped({2, 3}));
}

TEST(PoolVerifier, Pool) {
  POOLED("must have f32 keys and values", p.layer(2).type = fb::CacheType::F16);
  POOLED("must have f32 keys and values", p.pool().layer = 0);
  POOLED("`stride` is 0", p.pool().stride = 0);
  POOLED("further back than the 7 keys", p.layer(2).window = 7);
  POOLED("has shape [4, 16], expected [2, 16]", p.pool().stride = 2);
  POOLED("expected [T, 1, 8]", p.pool().out = p.buffer({kT, 2, 8}));
}

TEST(PoolVerifier, Streams) {
  POOLED("`streams` is 16, expected 1 to 8", p.merge().out = p.buffer({kT, 1}));
  POOLED("`streams` has shape [T, 16], expected [T, 14]", p.merge().out = p.buffer({kT, 7}));
  POOLED("has shape [3], expected [1]", p.merge().logits = p.shaped({kT, 2}));
  POOLED("`logits` has shape [T, 2], expected [T, 8]", p.update().logits = p.shaped({kT, 2}));
  POOLED("has shape [2], expected [8]", p.update().bias_weight = p.zeros({2}));
  POOLED("`out` has shape [T, 8]", p.update().out = p.buffer({kT, 8}));
  POOLED("`iterations` is 1001", p.update().iterations = 1001);
}

} // namespace
} // namespace attnrt::test
