// The engine's side of embeddings. test/parity/test_embeddings.py has their values.

#include "test/entries/compiled.h"
#include "test/support/outcome.h"

namespace attnrt::test {
namespace {

Request embeddingOf(Ids prompt, int64_t instructionTokens = 0) {
  return {.prompt = std::move(prompt),
          .maxTokens = 0,
          .embedding = EmbeddingSettings{.instructionTokens = instructionTokens}};
}

TEST(Embeddings, AreTheSameBitsWhateverTheChunksTheBatchAndThePrefixCache) {
  for (const auto &[fixture, flags] : {std::pair{"embedders/qwen3-last", "--weight-type q8"},
                                       {"embedders/llama-all", ""},
                                       {"embedders/llama-all", "-O0"}}) {
    const Model model = open(compiled(fixture, flags));
    std::vector<Request> requests;
    for (const size_t length : {200, 71, 130, 200, 75})
      requests.push_back(embeddingOf(randomPrompt(length), 70));
    Harness harness(model, {.threads = 2, .chunk = 37});
    std::vector<const Record *> found;
    found.reserve(requests.size());
    for (const Request &request : requests)
      found.push_back(&harness.submit(request));
    harness.drain();
    for (size_t i = 0; i < found.size(); ++i) {
      const Completion &completion = found[i]->completion;
      EXPECT_EQ(std::ssize(completion.embedding), model.info().embedding->dimensions);
      EXPECT_EQ(completion.embedding, runAlone(model, requests[i]).completion.embedding) << i;
      EXPECT_TRUE(completion.tokens.empty());
    }
    EXPECT_GT(harness.engine.stats().cachedTokens, 0);
  }
}

TEST(Embeddings, AreRefusedWhereTheyMakeNoSense) {
  Harness embedder(open(compiled("embedders/llama-all")));
  EXPECT_TRUE(failsWith(embedder.engine.submit({.prompt = {1}}), "this is an embedding model"));
  EXPECT_TRUE(failsWith(embedder.engine.submit(embeddingOf({1, 2}, 2)), "beside its prompt"));
  EXPECT_TRUE(failsWith(embedder.engine.submit(embeddingOf({})), "empty"));
  Request request = embeddingOf({1});
  request.embedding->dimensions = 97;
  EXPECT_TRUE(failsWith(embedder.engine.submit(request), "expected 1 to 96"));
  request.maxTokens = 1;
  EXPECT_TRUE(failsWith(embedder.engine.submit(request), "can ask for no tokens"));
  Harness generator(open(tinyModel()));
  EXPECT_TRUE(failsWith(generator.engine.submit(embeddingOf({1})), "this model generates text"));
}

} // namespace
} // namespace attnrt::test
