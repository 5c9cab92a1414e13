// How a request's tokens become its text, and where it stops.

#include "runtime/scheduling/answer_text.h"
#include "runtime/support/files.h"
#include "runtime/text/compile_tokenizer.h"
#include "test/api/harness.h"

#include <gtest/gtest.h>

#include <cmath>

namespace attnrt::test {
namespace {

struct Vocabulary {
  explicit Vocabulary(const std::string &name)
      : compiled(take(compileTokenizer(
            take(readFile(ATTNC_FIXTURES "/tokenizers/" + name + ".json", 1 << 20))))),
        tokenizer(take(Tokenizer::load(compiled))) {}

  Ids encode(std::string_view text) const { return take(tokenizer.encode(text, false)); }

  /// Pushes the text's tokens until one stops it.
  bool push(AnswerText &answer, std::string_view text) const {
    return std::ranges::any_of(encode(text), [&](int32_t id) { return answer.push(id, true); });
  }

  /// The answer to a model that would write `text`, followed by "|" if it stopped.
  std::string answer(const Request &request, std::string_view text) const {
    AnswerText answer(&tokenizer, request, request.prompt);
    const bool stopped = push(answer, text) || answer.finish();
    return answer.take().text + (stopped ? "|" : "");
  }

  std::vector<uint8_t> compiled;
  Tokenizer tokenizer;
};

TEST(AnswerText, HoldsBackOnlyWhatMayBeginAStopString) {
  const Vocabulary words("smollm2");
  AnswerText answer(&words.tokenizer, {.stop = {"\n\nQ:", "END"}}, {});
  EXPECT_FALSE(words.push(answer, "one\n"));
  EXPECT_EQ(answer.take().text, "one");
  EXPECT_FALSE(words.push(answer, "\n\n"));
  EXPECT_EQ(answer.take().text, "\n");
  EXPECT_FALSE(words.push(answer, "two EN"));
  EXPECT_EQ(answer.take().text, "\n\ntwo ");
  EXPECT_FALSE(answer.finish());
  EXPECT_EQ(answer.take().text, "EN");
}

TEST(AnswerText, CutsWhereASearchOfTheWholeTextDoes) {
  const Vocabulary words("smollm2");
  std::mt19937 random(4);
  const auto word = [&](size_t length) {
    std::string text(length, 'a');
    std::ranges::generate(text, [&] { return "the"[random() % 3]; });
    return text;
  };
  for (int trial = 0; trial < 1000; ++trial) {
    const Request request = {.stop = {word(2 + random() % 4), word(3 + random() % 4)}};
    AnswerText answer(&words.tokenizer, request, {});
    std::string whole;
    size_t cut = std::string::npos;
    for (const int32_t id : words.encode(word(30))) {
      whole += words.tokenizer.bytesOf(id, true);
      cut = std::min(whole.find(request.stop[0]), whole.find(request.stop[1]));
      ASSERT_EQ(answer.push(id, true), cut != std::string::npos) << "trial " << trial;
      if (cut != std::string::npos)
        break;
    }
    answer.finish();
    ASSERT_EQ(answer.take().text, whole.substr(0, cut)) << "trial " << trial;
  }
}

TEST(AnswerText, AStopStringMaySpellASpecialToken) {
  const Vocabulary words("smollm2");
  const char *text = "a<|im_start|>b\n<|im_start|>user c";
  EXPECT_EQ(words.answer({}, text), "ab\nuser c");
  EXPECT_EQ(words.answer({.stop = {"<|im_start|>"}}, text), "a|");
  EXPECT_EQ(words.answer({.stop = {"\n<|im_start|>user"}}, text), "ab|");
  EXPECT_EQ(words.answer({.stop = {"<|im_start|>system"}}, text), "ab\nuser c");
  // Other stop strings see only the text.
  EXPECT_EQ(words.answer({.stop = {"<|im_start|>system", "im_"}}, text), "ab\nuser c");
  EXPECT_EQ(words.answer({.stop = {"<|im_start|>system", "\nuser"}}, text), "ab|");
  EXPECT_EQ(words.answer({.stop = {"user"}, .skipSpecialTokens = false}, text),
            "a<|im_start|>b\n<|im_start|>|");
}

TEST(AnswerText, AMessageDropsSentencePiecesFirstSpace) {
  const Vocabulary words("llama2");
  EXPECT_EQ(words.answer({.prompt = words.encode("Q")}, "the end"), " the end");
  EXPECT_EQ(words.answer({.prompt = words.encode("Q"), .startsMessage = true}, "the end"),
            "the end");
}

/// A request that would draw one token for ever.
Request insisting(int32_t token) {
  return {.prompt = {1}, .maxTokens = 8, .sampling = Sampling{.logitBiases = {{token, 1000}}}};
}

TEST(Stopping, NothingStopsBeforeTheLeastLength) {
  const Vocabulary words("smollm2");
  PlanBuilder builder = tinyModel({.vocabSize = 1000});
  builder.plan.text->tokenizer = words.compiled;
  builder.plan.text->stop_ids = {2};
  const Model model = open(builder);
  const int32_t x = words.encode("x").front();

  Request own = insisting(2), given = insisting(x), spelt = insisting(x);
  given.stopIds = {x};
  spelt.stop = {"x"};
  for (Request request : {own, given, spelt}) {
    const int32_t wanted = request.sampling->logitBiases.front().token;
    EXPECT_EQ(runAlone(model, request).tokens, Ids{wanted});
    request.minTokens = 3;
    const Completion completion = runAlone(model, request).completion;
    EXPECT_EQ(completion.reason, FinishReason::Stop);
    EXPECT_EQ(completion.tokens.size(), 4u);
    EXPECT_EQ(std::ranges::count(completion.tokens, wanted), request.stop.empty() ? 1 : 4);
  }
}

TEST(Logprobs, EveryTokenHasOneAndSoHasThePrompt) {
  PlanBuilder builder = tinyModel();
  builder.plan.text->stop_ids = {2};
  Request request = insisting(2);
  request.prompt = {5, 6, 7};
  request.logprobs = 0;
  request.promptLogprobs = 2;
  const Model model = open(builder);
  const Record record = runAlone(model, request, true);
  std::vector<Logprobs> places = record.completion.promptLogprobs;
  ASSERT_EQ(places.size(), 2u);
  EXPECT_EQ(places[0].top.size(), 2u);
  ASSERT_EQ(record.completion.logprobs.size(), 1u);
  places.push_back(record.completion.logprobs.front());
  const int64_t vocabulary = model.info().vocabSize;
  for (size_t i = 0; const int32_t token : {6, 7, 2}) {
    const auto row = std::span(record.promptLogits).subspan(i * vocabulary, vocabulary);
    double total = 0;
    for (const double logit : row)
      total += std::exp(logit);
    EXPECT_EQ(places[i].chosen.token, token);
    EXPECT_NEAR(places[i++].chosen.logprob, row[token] - std::log(total), 1e-5);
  }
}

} // namespace
} // namespace attnrt::test
