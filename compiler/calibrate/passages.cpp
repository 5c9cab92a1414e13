#include "compiler/calibrate/passages.h"

#include "attnrt/chat.h"
#include "attnrt/engine.h"
#include "runtime/support/errors.h"

#include <random>

namespace attnc {

using namespace attnrt;

namespace {

/// Two make a passage. Short texts have more subjects between them, and need less cache.
constexpr int64_t kTextTokens = kPassageTokens / 2;
/// Enough that writing is bound by arithmetic, and not by reading the weights.
constexpr int64_t kTextsAtOnce = 32;

constexpr std::array kOpenings = {
    "The history of",
    "import os\nimport",
    "In this paper, we",
    "Once upon a time",
    "#include <",
    "According to officials,",
    "Problem: Find",
    "# Installation\n\n",
    "Die Geschichte",
    "def ",
    "\"I never",
    "Chapter 1\n\n",
    "function ",
    "Patients with",
    "El gobierno",
    "To configure",
    "{\n  \"",
    "Theorem. Let",
    "我们",
    "Yesterday I",
    "public class ",
    "Section 2. The",
    "Dans cette",
    "A species of",
    "SELECT ",
    "When the user",
    "Q: Why",
    "The market",
    "Это",
};

constexpr std::array kQuestions = {
    "Explain an idea from physics that people often get wrong.",
    "Write a Python class with a few methods, and tests for it.",
    "Make up a word problem with fractions, and solve it step by step.",
    "Tell me a story with plenty of dialogue.",
    "Compare two programming languages in a table, then advise me.",
    "Draft a formal letter about a contract.",
    "Summarise a turning point in history, with names and dates.",
    "Plan a week of meals, with quantities.",
    "Write a shell script that tidies a folder, and explain each line.",
    "Write a paragraph in English, and translate it into two other languages.",
    "Describe three invented products as JSON.",
};

int64_t passageTokens(const Model &model) {
  return lesser(kPassageTokens, model.info().contextLength);
}

/// In turn: an opening, a question, another opening, and a token at random, whose subject nobody
/// chose. The last stands in for any that the model cannot take.
Passage promptFor(const Model &model, const Result<ChatTemplate> &chat, int64_t index,
                  int64_t most) {
  Result<Passage> prompt = Passage();
  if (index % 2 == 0)
    prompt = model.encode(kOpenings[index / 2 % kOpenings.size()]);
  else if (index % 4 == 1 && chat)
    prompt = chat->encode({.messages = {{"user", kQuestions[index / 4 % kQuestions.size()]}}});
  if (prompt && !prompt->empty() && std::ssize(*prompt) <= most)
    return *prompt;

  prompt = model.encode("");
  Passage start = prompt && std::ssize(*prompt) < most ? *prompt : Passage();
  // Lower ids are the commoner pieces.
  start.push_back(static_cast<int32_t>(std::mt19937(index)() % ceilDiv(model.info().vocabSize, 2)));
  return start;
}

} // namespace

Result<std::vector<Passage>> cutPassages(const Model &model, std::string_view text,
                                         int64_t tokens) {
  // Only this much is tokenised for each passage, so a large file costs no more than a small one.
  constexpr int64_t kMostTokenBytes = 8;
  const int64_t length = passageTokens(model);
  const int64_t wanted = ceilDiv(tokens, length);
  const auto startOfCharacter = [&](int64_t at) {
    while (at < std::ssize(text) && (text[at] & 0xC0) == 0x80)
      ++at;
    return lesser(at, std::ssize(text));
  };

  std::vector<Passage> passages;
  for (int64_t at = 0; at < std::ssize(text) && std::ssize(passages) < wanted;) {
    const int64_t end = startOfCharacter(at + length * kMostTokenBytes);
    ATTN_ASSIGN(Passage passage, model.encode(text.substr(at, end - at)));
    const int64_t found = std::ssize(passage);
    const int64_t used = found > length ? ceilDiv((end - at) * length, found) : end - at;
    passage.resize(lesser(found, length));
    if (!passage.empty())
      passages.push_back(std::move(passage));
    at = startOfCharacter(greater(at + used, std::ssize(text) * std::ssize(passages) / wanted));
  }
  return passages;
}

Result<std::vector<Passage>> writePassages(const Model &model, int64_t tokens, int threads,
                                           const std::function<void(int64_t)> &wrote) {
  const int64_t length = lesser(kTextTokens, passageTokens(model));
  ATTN_ASSIGN(Engine engine, Engine::create(model, {.threads = threads,
                                                    .context = length,
                                                    .prefixReuse = false,
                                                    .speculation = false}));
  const Result<ChatTemplate> chat = ChatTemplate::create(model);
  std::vector<Passage> texts(ceilDiv(tokens, length));
  Status status;
  for (int64_t index = 0; index < std::ssize(texts); ++index) {
    Passage &text = texts[index] = promptFor(model, chat, index, greater(length / 2, 1));
    Request request = {.prompt = text,
                       .maxTokens = length - std::ssize(text),
                       .sampling = Sampling{.temperature = 1, .seed = index},
                       .ignoreEos = true};
    request.onFinish = [&](const Completion &completion) {
      text.insert(text.end(), completion.tokens.begin(), completion.tokens.end());
      if (completion.reason == FinishReason::Failed)
        status = completion.error;
    };
    ATTN_TRY(engine.submit(std::move(request)));
    if ((index + 1) % kTextsAtOnce != 0 && index + 1 < std::ssize(texts))
      continue;
    while (!engine.idle()) {
      const StepReport step = engine.step();
      wrote(step.prefillTokens + step.decodeTokens);
    }
    ATTN_TRY(status);
  }

  if (2 * length > passageTokens(model))
    return texts;
  // In an order that lets each kind of text come first.
  std::vector<Passage> passages(ceilDiv(std::ssize(texts), 2));
  for (size_t i = 0; i < texts.size(); ++i) {
    Passage &passage = passages[i % passages.size()];
    passage.insert(passage.end(), texts[i].begin(), texts[i].end());
  }
  return passages;
}

Result<std::vector<Passage>> obtainPassages(const TextSource &source, int64_t tokens, int threads,
                                            const std::function<void(int64_t)> &wrote) {
  constexpr int64_t kLeastTokens = 256; // of which up to a quarter are held out
  ATTN_ASSIGN(const Model model, Model::open(source.plan));
  if (!source.text && model.info().embedding)
    return fail("an embedding model cannot write its own text; give {} a {}", source.flag,
                source.argument);
  if (!source.text)
    return writePassages(model, tokens, threads, wrote);
  if (!model.info().hasTokenizer)
    return fail("{}: the checkpoint has no tokenizer to read this with; give {} no {}", source.name,
                source.flag, source.argument);
  ATTN_ASSIGN(std::vector<Passage> passages, cutPassages(model, *source.text, tokens));
  int64_t found = 0;
  for (const Passage &passage : passages)
    found += std::ssize(passage);
  if (found < kLeastTokens)
    return fail("{}: the text has {} tokens; expected at least {}, and at best {}", source.name,
                found, kLeastTokens, tokens);
  return passages;
}

} // namespace attnc
