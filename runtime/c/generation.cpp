// A request's settings, its stream and its completion.

#include "runtime/c/handles.h"
#include "runtime/request/option_table.h"

#include <nlohmann/json.hpp>

#include <cmath>

using namespace attnrt;
using namespace attnrt::c;

struct attnrt_settings {
  RequestOptions options;
};

struct attnrt_piece {
  Piece piece;
};

struct attnrt_completion {
  const StreamResult *result;
};

struct attnrt_stream {
  Stream stream;
  attnrt_piece latest;
  attnrt_completion completion;
  std::vector<attnrt_stream> laterChoices;
};

namespace {

int64_t nanoseconds(double seconds) { return std::llround(seconds * 1e9); }

int64_t codeOf(FinishReason reason) {
  if (reason == FinishReason::Stop)
    return ATTNRT_FINISH_STOP;
  if (reason == FinishReason::ToolCalls)
    return ATTNRT_FINISH_TOOL_CALLS;
  return reason == FinishReason::Length ? ATTNRT_FINISH_LENGTH : ATTNRT_FINISH_CANCELLED;
}

Status start(attnrt_engine &engine, const Result<Task> &task, attnrt_stream **stream) {
  ATTN_TRY(task);
  ATTN_ASSIGN(std::vector<Stream> choices, engine.streaming.start(*task));
  std::vector<attnrt_stream> later;
  for (Stream &choice : std::span(choices).subspan(1))
    later.push_back({std::move(choice)});
  *stream = new attnrt_stream{.stream = std::move(choices[0]), .laterChoices = std::move(later)};
  return {};
}

/// What either of them sets, holds.
Status addConversation(RequestOptions &options, const Conversation &given) {
  Conversation &whole = options.conversation;
  whole.messages = given.messages;
  whole.messagesJson = given.messagesJson;
  if (!given.toolsJson.empty())
    whole.toolsJson = given.toolsJson;
  whole.addGenerationPrompt &= given.addGenerationPrompt;
  whole.continueFinalMessage |= given.continueFinalMessage;
  whole.trustSpecialTokens |= given.trustSpecialTokens;
  if (given.variablesJson.empty())
    return {};
  ATTN_ASSIGN(const Json variables,
              parseJson(given.variablesJson, "template variables", kRequestLimits));
  return options.set({{"chat_template_kwargs", variables}});
}

template <class T>
void give(T *output, T value) {
  if (output)
    *output = value;
}

bool findLogprob(const std::vector<Logprobs> &kept, size_t index, size_t rank, int32_t *token,
                 float *logprob) {
  if (index >= kept.size() || rank > kept[index].top.size())
    return false;
  const TokenLogprob &entry = rank == 0 ? kept[index].chosen : kept[index].top[rank - 1];
  *token = entry.token;
  *logprob = entry.logprob;
  return true;
}

} // namespace

attnrt_error *attnrt_settings_create(const attnrt_model *model, attnrt_settings **settings) {
  return guarded({{"model", model}, {"settings", settings}}, [&] {
    *settings = new attnrt_settings{RequestOptions(model->model.info())};
    return Status();
  });
}

void attnrt_settings_free(attnrt_settings *settings) { delete settings; }

attnrt_error *attnrt_settings_set_json(attnrt_settings *settings, const char *json) {
  return guarded({{"settings", settings}, {"json", json}}, [&]() -> Status {
    ATTN_ASSIGN(const Json options, parseJson(json, "options", kRequestLimits));
    return settings->options.set(options);
  });
}

void attnrt_settings_set_max_tokens(attnrt_settings *settings, int64_t tokens) {
  settings->options.maxTokens = tokens;
}

void attnrt_settings_set_temperature(attnrt_settings *settings, float temperature) {
  settings->options.request.sampling->temperature = temperature;
}

void attnrt_settings_set_top_k(attnrt_settings *settings, int32_t top_k) {
  settings->options.request.sampling->topK = top_k;
}

void attnrt_settings_set_top_p(attnrt_settings *settings, float top_p) {
  settings->options.request.sampling->topP = top_p;
}

void attnrt_settings_set_min_p(attnrt_settings *settings, float min_p) {
  settings->options.request.sampling->minP = min_p;
}

void attnrt_settings_set_repetition_penalty(attnrt_settings *settings, float penalty) {
  settings->options.request.sampling->repetitionPenalty = penalty;
}

void attnrt_settings_set_presence_penalty(attnrt_settings *settings, float penalty) {
  settings->options.request.sampling->presencePenalty = penalty;
}

void attnrt_settings_set_frequency_penalty(attnrt_settings *settings, float penalty) {
  settings->options.request.sampling->frequencyPenalty = penalty;
}

void attnrt_settings_set_seed(attnrt_settings *settings, uint64_t seed) {
  settings->options.request.sampling->seed = seed;
}

void attnrt_settings_set_ignore_eos(attnrt_settings *settings, bool ignore) {
  settings->options.request.ignoreEos = ignore;
}

void attnrt_settings_set_logprobs(attnrt_settings *settings, int32_t top) {
  settings->options.request.logprobs = top;
}

attnrt_error *attnrt_settings_add_stop(attnrt_settings *settings, const char *text) {
  return guarded({{"settings", settings}, {"text", text}}, [&] {
    settings->options.request.stop.emplace_back(text);
    return Status();
  });
}

attnrt_error *attnrt_settings_add_logit_bias(attnrt_settings *settings, int32_t token, float bias) {
  return guarded({{"settings", settings}}, [&] {
    settings->options.request.sampling->logitBiases.push_back({token, bias});
    return Status();
  });
}

attnrt_error *attnrt_generate(attnrt_engine *engine, const int32_t *prompt, size_t count,
                              const attnrt_settings *settings, attnrt_stream **stream) {
  return guarded({{"engine", engine}, {"prompt", prompt, count}, {"stream", stream}}, [&] {
    const TaskReader &reader = engine->reader;
    return start(*engine,
                 reader.complete(settings ? settings->options : reader.defaults(),
                                 std::vector(prompt, prompt + count)),
                 stream);
  });
}

attnrt_error *attnrt_chat_generate(attnrt_engine *engine, const attnrt_chat_template *chat,
                                   const attnrt_conversation *conversation,
                                   const attnrt_settings *settings, attnrt_stream **stream) {
  const auto body = [&]() -> Status {
    RequestOptions options = settings ? settings->options : engine->reader.defaults();
    ATTN_TRY(addConversation(options, conversation->conversation));
    const TaskReader reader = chat ? engine->reader.withChatTemplate(chat->chat) : engine->reader;
    return start(*engine, reader.chat(std::move(options)), stream);
  };
  return guarded({{"engine", engine}, {"conversation", conversation}, {"stream", stream}}, body);
}

attnrt_stream *attnrt_stream_choice(attnrt_stream *stream, size_t index) {
  if (index > stream->laterChoices.size())
    return nullptr;
  return index == 0 ? stream : &stream->laterChoices[index - 1];
}

void attnrt_stream_cancel(attnrt_stream *stream) { stream->stream.cancel(); }
void attnrt_stream_free(attnrt_stream *stream) { delete stream; }

const attnrt_piece *attnrt_stream_next(attnrt_stream *stream) {
  stream->stream.waitForPiece();
  std::optional<Piece> piece = stream->stream.take();
  if (!piece)
    return nullptr;
  stream->latest.piece = *std::move(piece);
  return &stream->latest;
}

bool attnrt_stream_poll(const attnrt_stream *stream, uint32_t milliseconds) {
  return stream->stream.waitForPiece(std::chrono::milliseconds(milliseconds));
}

attnrt_error *attnrt_stream_wait(attnrt_stream *stream, const attnrt_completion **completion) {
  return guarded({{"stream", stream}}, [&]() -> Status {
    const StreamResult *result = stream->stream.waitForResult();
    if (result->completion.reason == FinishReason::Failed)
      return result->completion.error;
    stream->completion.result = result;
    if (completion)
      *completion = &stream->completion;
    return {};
  });
}

const char *attnrt_piece_text(const attnrt_piece *piece, size_t *length) {
  return lend(piece->piece.text, length);
}

const int32_t *attnrt_piece_tokens(const attnrt_piece *piece, size_t *count) {
  return lend(piece->piece.tokens, count);
}

const char *attnrt_piece_reasoning(const attnrt_piece *piece, size_t *length) {
  return lend(piece->piece.reasoning, length);
}

bool attnrt_piece_call(const attnrt_piece *piece, size_t *index, const char **id, const char **name,
                       const char **arguments) {
  if (piece->piece.calls.empty())
    return false;
  const CallDelta &delta = piece->piece.calls.front(); // a stream's pieces have at most one
  give(index, delta.index);
  give(id, delta.id.c_str());
  give(name, delta.name.c_str());
  give(arguments, delta.arguments.c_str());
  return true;
}

const char *attnrt_completion_reasoning(const attnrt_completion *completion, size_t *length) {
  return lend(completion->result->completion.reasoning, length);
}

bool attnrt_completion_call(const attnrt_completion *completion, size_t index, const char **id,
                            const char **name, const char **arguments, bool *complete) {
  const std::vector<ToolCall> &calls = completion->result->completion.calls;
  if (index >= calls.size())
    return false;
  give(id, calls[index].id.c_str());
  give(name, calls[index].name.c_str());
  give(arguments, calls[index].arguments.c_str());
  give(complete, calls[index].complete);
  return true;
}

const char *attnrt_completion_text(const attnrt_completion *completion, size_t *length) {
  return lend(completion->result->completion.text, length);
}

const int32_t *attnrt_completion_tokens(const attnrt_completion *completion, size_t *count) {
  return lend(completion->result->completion.tokens, count);
}

int64_t attnrt_completion_get(const attnrt_completion *completion, int key) {
  const Completion &ended = completion->result->completion;
  switch (key) {
  case ATTNRT_COMPLETION_FINISH_REASON:
    return codeOf(ended.reason);
  case ATTNRT_COMPLETION_CACHED_TOKENS:
    return ended.cachedTokens;
  case ATTNRT_COMPLETION_PREFILL_TOKENS:
    return ended.timings.prefillTokens;
  case ATTNRT_COMPLETION_PREFILL_NANOSECONDS:
    return nanoseconds(ended.timings.prefillSeconds);
  case ATTNRT_COMPLETION_DECODE_TOKENS:
    return ended.timings.decodeTokens;
  case ATTNRT_COMPLETION_DECODE_NANOSECONDS:
    return nanoseconds(ended.timings.decodeSeconds);
  case ATTNRT_COMPLETION_PEAK_KV_BYTES:
    return ended.peakKvBytes;
  case ATTNRT_COMPLETION_DRAFTED_TOKENS:
    return ended.timings.draftedTokens;
  case ATTNRT_COMPLETION_ACCEPTED_TOKENS:
    return ended.timings.acceptedTokens;
  default:
    return -1;
  }
}

bool attnrt_completion_logprob(const attnrt_completion *completion, size_t index, size_t rank,
                               int32_t *token, float *logprob) {
  return findLogprob(completion->result->completion.logprobs, index, rank, token, logprob);
}

bool attnrt_completion_prompt_logprob(const attnrt_completion *completion, size_t index,
                                      size_t rank, int32_t *token, float *logprob) {
  return index > 0 && findLogprob(completion->result->completion.promptLogprobs, index - 1, rank,
                                  token, logprob);
}
