#include "attnrt.h"

#include "runtime/support/files.h"
#include "runtime/text/compile_tokenizer.h"
#include "test/support/plan_file.h"
#include "test/support/tiny_model.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

namespace {

using testing::HasSubstr;
using Ids = std::vector<int32_t>;

constexpr int kVocabulary = 331;
constexpr int32_t kStopId = 2;

/// Frees the error. Empty for success.
std::string messageOf(attnrt_error *error) {
  const std::string message = error ? attnrt_error_message(error) : "";
  attnrt_error_free(error);
  return message;
}

void check(attnrt_error *error) {
  if (error)
    throw std::runtime_error(messageOf(error));
}

std::string takeText(char *text, size_t length) {
  const std::string copy(text, length);
  EXPECT_EQ(text[length], '\0');
  attnrt_free(text);
  return copy;
}

Ids takeTokens(int32_t *tokens, size_t count) {
  const Ids copy(tokens, tokens + count);
  attnrt_free(tokens);
  return copy;
}

Ids counting(size_t length, int32_t first = 3) {
  Ids ids(length);
  std::generate(ids.begin(), ids.end(), [&] { return first++ % kVocabulary; });
  return ids;
}

Ids tokensOf(const attnrt_completion *completion) {
  size_t count = 0;
  const int32_t *tokens = attnrt_completion_tokens(completion, &count);
  return {tokens, tokens + count};
}

std::string textOf(const attnrt_completion *completion) {
  size_t length = 0;
  const char *text = attnrt_completion_text(completion, &length);
  return {text, length};
}

const attnrt_completion *finish(attnrt_stream *stream) {
  const attnrt_completion *completion = nullptr;
  check(attnrt_stream_wait(stream, &completion));
  return completion;
}

int64_t reasonOf(attnrt_stream *stream) {
  return attnrt_completion_get(finish(stream), ATTNRT_COMPLETION_FINISH_REASON);
}

class CApi : public testing::Test {
protected:
  using Stream = std::unique_ptr<attnrt_stream, decltype(&attnrt_stream_free)>;

  void SetUp() override {
    attnrt::test::PlanBuilder builder = attnrt::test::tinyModel({.vocabSize = kVocabulary});
    const auto json = attnrt::readFile(ATTNC_FIXTURES "/models/llama3.1/tokenizer.json", 1 << 20);
    builder.plan.text->tokenizer = *attnrt::compileTokenizer(*json);
    builder.plan.text->stop_ids = {kStopId};
    check(attnrt_model_open(attnrt::test::PlanFile(builder.bytes()).path().c_str(), &model));
    check(attnrt_options_create(&options));
    attnrt_options_set_threads(options, 1);
    attnrt_options_set_context(options, 1 << 18);
    restart();
    check(attnrt_settings_create(model, &settings));
    attnrt_settings_set_temperature(settings, 0);
    attnrt_settings_set_max_tokens(settings, 20);
    attnrt_settings_set_ignore_eos(settings, true);
  }

  void TearDown() override {
    attnrt_model_free(model); // first, since any order will do
    attnrt_options_free(options);
    attnrt_engine_free(engine);
    attnrt_settings_free(settings);
  }

  void restart() {
    attnrt_engine_free(std::exchange(engine, nullptr));
    check(attnrt_engine_create(model, options, &engine));
  }

  Stream start(const Ids &prompt) {
    attnrt_stream *stream = nullptr;
    check(attnrt_generate(engine, prompt.data(), prompt.size(), settings, &stream));
    return {stream, attnrt_stream_free};
  }

  Ids generate(const Ids &prompt) { return tokensOf(finish(start(prompt).get())); }

  std::vector<float> logits(const Ids &tokens, size_t rows) {
    std::vector<float> values(rows * kVocabulary);
    check(attnrt_logits(engine, tokens.data(), tokens.size(), rows, values.data()));
    return values;
  }

  Ids tokenize(std::string_view text, bool special) {
    int32_t *tokens = nullptr;
    size_t count = 0;
    check(attnrt_tokenize(model, text.data(), text.size(), special, &tokens, &count));
    return takeTokens(tokens, count);
  }

  std::string detokenize(const Ids &tokens, bool skip) {
    char *text = nullptr;
    size_t length = 0;
    check(attnrt_detokenize(model, tokens.data(), tokens.size(), skip, &text, &length));
    return takeText(text, length);
  }

  attnrt_model *model = nullptr;
  attnrt_options *options = nullptr;
  attnrt_engine *engine = nullptr;
  attnrt_settings *settings = nullptr;
};

TEST_F(CApi, DescribesTheModelAndTheEngine) {
  EXPECT_EQ(attnrt_model_get(model, ATTNRT_MODEL_VOCAB_SIZE), kVocabulary);
  EXPECT_EQ(attnrt_model_get(model, ATTNRT_MODEL_CONTEXT), 4096);
  EXPECT_EQ(attnrt_model_get(model, ATTNRT_MODEL_LAYERS), 2);
  EXPECT_EQ(attnrt_model_get(model, ATTNRT_MODEL_HAS_TOKENIZER), 1);
  EXPECT_EQ(attnrt_model_get(model, ATTNRT_MODEL_HAS_CHAT_TEMPLATE), 0);
  EXPECT_EQ(attnrt_model_get(model, 1000), -1);
  size_t count = 0;
  EXPECT_EQ(*attnrt_model_stop_ids(model, &count), kStopId);
  EXPECT_EQ(count, 1u);
  EXPECT_EQ(messageOf(attnrt_model_check(model)), "");

  check(attnrt_options_set_isa(options, "reference"));
  attnrt_options_set_cache_bytes(options, 1 << 24);
  attnrt_options_set_chunk(options, 4);
  attnrt_options_set_speculation(options, false);
  restart();
  EXPECT_STREQ(attnrt_engine_device(engine), "cpu/reference");
  EXPECT_EQ(attnrt_engine_get(engine, ATTNRT_ENGINE_THREADS), 1);
  EXPECT_EQ(attnrt_engine_get(engine, ATTNRT_ENGINE_CONTEXT), 1 << 18);
  EXPECT_EQ(attnrt_engine_get(engine, ATTNRT_ENGINE_CACHE_BYTES), 1 << 24);
  generate(counting(10));
  EXPECT_EQ(attnrt_engine_get(engine, ATTNRT_ENGINE_PREFILL_TOKENS), 10);
  EXPECT_EQ(attnrt_engine_get(engine, ATTNRT_ENGINE_DECODE_TOKENS), 19);
  EXPECT_EQ(attnrt_engine_get(engine, ATTNRT_ENGINE_STEPS), 3 + 19);
}

TEST_F(CApi, TextSurvivesTokenizing) {
  const std::string text("naïve \0 例", 12);
  const Ids tokens = tokenize(text, true);
  EXPECT_EQ(detokenize(tokens, true), text);
  EXPECT_EQ(detokenize(tokens, false), "<s>" + text);
  EXPECT_EQ(tokenize(text, false), Ids(tokens.begin() + 1, tokens.end()));
  EXPECT_EQ(tokenize({}, false), Ids());
  EXPECT_EQ(detokenize({}, true), "");
}

TEST_F(CApi, RendersAConversation) {
  attnrt_chat_template *chat = nullptr;
  EXPECT_THAT(messageOf(attnrt_chat_template_create(model, nullptr, &chat)), HasSubstr("template"));
  check(attnrt_chat_template_create(
      model,
      "{{ mood }}{{ tools | tojson if tools }}{% for m in messages %}[{{ m.role }}]{{ m.content }};"
      "{% endfor %}{{ '>' if add_generation_prompt }}",
      &chat));
  attnrt_conversation *conversation = nullptr;
  check(attnrt_conversation_create(&conversation));
  const auto render = [&] {
    char *text = nullptr;
    size_t length = 0;
    check(attnrt_chat_render(chat, conversation, &text, &length));
    return takeText(text, length);
  };

  check(attnrt_conversation_add(conversation, "user", "{{ 1 }}"));
  EXPECT_EQ(render(), "[user]{{ 1 }};>");
  int32_t *tokens = nullptr;
  size_t count = 0;
  check(attnrt_chat_tokenize(chat, conversation, &tokens, &count));
  EXPECT_EQ(takeTokens(tokens, count), tokenize(render(), false));
  attnrt_conversation_free(conversation);

  check(attnrt_conversation_create(&conversation));
  check(attnrt_conversation_set_json(conversation, ATTNRT_JSON_MESSAGES,
                                     R"([{"role": "assistant", "content": "so"}])"));
  check(attnrt_conversation_set_json(conversation, ATTNRT_JSON_TOOLS, R"([{"b": 1, "a": 2}])"));
  check(attnrt_conversation_set_json(conversation, ATTNRT_JSON_VARIABLES, R"({"mood": "calm"})"));
  attnrt_conversation_set_generation_prompt(conversation, false);
  EXPECT_EQ(render(), R"(calm[{"b": 1, "a": 2}][assistant]so;)");
  attnrt_conversation_set_continue_final(conversation, true);
  EXPECT_EQ(render(), R"(calm[{"b": 1, "a": 2}][assistant]so)");
  EXPECT_THAT(messageOf(attnrt_conversation_set_json(conversation, 9, "")), HasSubstr("part 9"));
  attnrt_conversation_free(conversation);
  attnrt_chat_template_free(chat);
}

TEST_F(CApi, GivesTheLastRowsOfLogits) {
  attnrt_options_set_context(options, 70);
  restart();
  for (const size_t length : {1, 69, 70}) { // the last leaves no room for a token
    const std::vector<float> all = logits(counting(length), length);
    for (const size_t rows : {size_t{1}, (length + 1) / 2})
      EXPECT_EQ(logits(counting(length), rows),
                std::vector(all.end() - rows * kVocabulary, all.end()));
  }
  EXPECT_NE(logits(counting(5), 1), logits(counting(6), 1));
}

TEST_F(CApi, LogprobsAreTheSoftmaxOfTheLogits) {
  attnrt_settings_set_logprobs(settings, 2);
  const Stream stream = start(counting(9));
  const attnrt_completion *completion = finish(stream.get());
  const std::vector<float> row = logits(counting(9), 1);
  const double total = std::accumulate(
      row.begin(), row.end(), 0.0, [](double sum, double logit) { return sum + std::exp(logit); });
  int32_t token = 0;
  float logprob = 0;
  for (const size_t rank : {2, 1, 0}) {
    ASSERT_TRUE(attnrt_completion_logprob(completion, 0, rank, &token, &logprob));
    EXPECT_NEAR(logprob, row[token] - std::log(total), 1e-4);
    if (rank > 0) {
      EXPECT_EQ(std::count_if(row.begin(), row.end(), [&](float x) { return x >= row[token]; }),
                static_cast<int64_t>(rank));
    }
  }
  EXPECT_EQ(token, tokensOf(completion)[0]);
  EXPECT_FALSE(attnrt_completion_logprob(completion, 0, 3, &token, &logprob));
  EXPECT_FALSE(attnrt_completion_logprob(completion, 20, 0, &token, &logprob));
}

TEST_F(CApi, PiecesMakeUpTheCompletion) {
  attnrt_settings_set_temperature(settings, 50);
  attnrt_settings_set_seed(settings, 7);
  const Stream stream = start(counting(9));
  std::string text;
  Ids tokens;
  while (const attnrt_piece *piece = attnrt_stream_next(stream.get())) {
    size_t size = 0;
    const char *bytes = attnrt_piece_text(piece, &size);
    text.append(bytes, size);
    const int32_t *ids = attnrt_piece_tokens(piece, &size);
    tokens.insert(tokens.end(), ids, ids + size);
  }
  EXPECT_TRUE(attnrt_stream_poll(stream.get(), 0));
  EXPECT_EQ(reasonOf(stream.get()), ATTNRT_FINISH_LENGTH);
  EXPECT_EQ(text, textOf(finish(stream.get())));
  EXPECT_EQ(tokens, generate(counting(9)));
  EXPECT_EQ(tokens.size(), 20u);
  attnrt_settings_set_seed(settings, 8);
  EXPECT_NE(tokens, generate(counting(9)));
}

TEST_F(CApi, StopsAtAStopString) {
  check(attnrt_settings_add_logit_bias(settings, tokenize("x", false).at(0), 100));
  check(attnrt_settings_add_stop(settings, "xxx"));
  const Stream stream = start(counting(9));
  EXPECT_EQ(reasonOf(stream.get()), ATTNRT_FINISH_STOP);
  EXPECT_EQ(textOf(finish(stream.get())), "");
  size_t count = 0; // tokens that never gave text still come, in a last piece
  attnrt_piece_tokens(attnrt_stream_next(stream.get()), &count);
  EXPECT_EQ(count, 3u);
  EXPECT_EQ(attnrt_stream_next(stream.get()), nullptr);
}

TEST_F(CApi, EachSamplingSettingReachesItsField) {
  const std::pair<void (*)(attnrt_settings *, float), const char *> setters[] = {
      {attnrt_settings_set_temperature, "temperature"},
      {attnrt_settings_set_top_p, "top_p"},
      {attnrt_settings_set_min_p, "min_p"},
      {attnrt_settings_set_repetition_penalty, "repetition"},
      {attnrt_settings_set_presence_penalty, "presence"},
      {attnrt_settings_set_frequency_penalty, "frequency"},
      {[](attnrt_settings *own, float) { attnrt_settings_set_top_k(own, -2); }, "top_k"}};
  for (const auto &[set, name] : setters) {
    attnrt_settings *own = nullptr;
    attnrt_stream *stream = nullptr;
    check(attnrt_settings_create(model, &own));
    set(own, NAN);
    EXPECT_THAT(messageOf(attnrt_generate(engine, &kStopId, 1, own, &stream)), HasSubstr(name));
    attnrt_settings_free(own);
  }
}

TEST_F(CApi, ThreadsShareAnEngine) {
  std::vector<Ids> together(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(together.size());
    for (int i = 0; i < std::ssize(together); ++i)
      threads.emplace_back([&, i] { together[i] = generate(counting(30 + i, 10 * i)); });
  }
  for (int i = 0; i < std::ssize(together); ++i)
    EXPECT_EQ(together[i], generate(counting(30 + i, 10 * i)));
}

TEST_F(CApi, ARequestCanBeEndedEarly) {
  attnrt_settings_set_max_tokens(settings, INT64_MAX);
  const Stream cancelled = start(counting(5));
  const Stream orphaned = start(counting(6));
  Stream freed = start(counting(200'000));
  EXPECT_FALSE(attnrt_stream_poll(freed.get(), 1));
  freed.reset();

  ASSERT_NE(attnrt_stream_next(cancelled.get()), nullptr);
  const std::jthread other([&] { attnrt_stream_cancel(cancelled.get()); });
  EXPECT_EQ(reasonOf(cancelled.get()), ATTNRT_FINISH_CANCELLED);
  logits(counting(3), 1); // which would wait behind the long prompt

  restart();
  EXPECT_EQ(reasonOf(orphaned.get()), ATTNRT_FINISH_CANCELLED);
}

TEST_F(CApi, ErrorsNameTheirCause) {
  attnrt_model *other = nullptr;
  EXPECT_THAT(messageOf(attnrt_model_open("no such.bin", &other)), HasSubstr("no such.bin"));
  EXPECT_EQ(messageOf(attnrt_model_open(nullptr, &other)), "attnrt_model_open: `path` is NULL");
  EXPECT_EQ(other, nullptr);

  attnrt_engine *second = nullptr;
  check(attnrt_options_set_device(options, "abacus"));
  EXPECT_THAT(messageOf(attnrt_engine_create(model, options, &second)), HasSubstr("abacus"));
  attnrt_options_set_vram_bytes(options, -7);
  EXPECT_THAT(messageOf(attnrt_engine_create(model, options, &second)),
              HasSubstr("VRAM budget is -7"));

  const int32_t wrong = kVocabulary;
  attnrt_stream *stream = nullptr;
  char *text = nullptr;
  float row[kVocabulary];
  EXPECT_THAT(messageOf(attnrt_generate(engine, &wrong, 1, nullptr, &stream)), HasSubstr("331"));
  EXPECT_THAT(messageOf(attnrt_generate(engine, nullptr, 0, nullptr, &stream)), HasSubstr("empty"));
  EXPECT_THAT(messageOf(attnrt_generate(engine, nullptr, 1, nullptr, &stream)), HasSubstr("NULL"));
  EXPECT_THAT(messageOf(attnrt_detokenize(model, &wrong, 1, true, &text, nullptr)),
              HasSubstr("331"));
  EXPECT_THAT(messageOf(attnrt_logits(engine, &kStopId, 1, 2, row)), HasSubstr("1 to 1"));
}

} // namespace
