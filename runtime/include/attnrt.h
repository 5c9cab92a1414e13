/* The C interface of the attn-rt runtime, for C99 and later and for C++. See docs/c-api.md.
 *
 * - A function that can fail returns an error, which the caller frees, or NULL. After a failure
 *   its outputs are as they were. Such functions refuse NULL where they need a pointer; the others
 *   must be given a valid handle.
 * - Handles may be freed in any order, and freeing NULL does nothing. Arguments are copied.
 * - Models, engines and chat templates may be shared between threads. So may options, settings and
 *   conversations while nothing changes them. One thread at a time reads a stream.
 * - Text is UTF-8. What the library returns ends with a NUL that its length does not count.
 * - Functions and constants are only ever added, so a program keeps working with later releases.
 */
#ifndef ATTNRT_H
#define ATTNRT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */
typedef struct attnrt_error attnrt_error;
typedef struct attnrt_model attnrt_model;
typedef struct attnrt_conversation attnrt_conversation;
typedef struct attnrt_chat_template attnrt_chat_template;
typedef struct attnrt_options attnrt_options;
typedef struct attnrt_engine attnrt_engine;
typedef struct attnrt_settings attnrt_settings;
typedef struct attnrt_stream attnrt_stream;
typedef struct attnrt_piece attnrt_piece;
typedef struct attnrt_completion attnrt_completion;
/* NOLINTEND(modernize-use-using) */

/* The release of the library that is loaded, such as "0.1.0". */
const char *attnrt_version(void);

/* Frees an array of tokens or a text that an output parameter was given. */
void attnrt_free(void *memory);

/* The cause, what was expected and what to do. It lasts as long as the error. */
const char *attnrt_error_message(const attnrt_error *error);
void attnrt_error_free(attnrt_error *error);

/* ---- Models: a mapped plan and its tokenizer ---- */

attnrt_error *attnrt_model_open(const char *path, attnrt_model **model);
void attnrt_model_free(attnrt_model *model);

/* Reads every weight and compares its checksum. */
attnrt_error *attnrt_model_check(const attnrt_model *model);

/* Such as "llama". It lasts as long as the handle, and so do the stop ids. */
const char *attnrt_model_type(const attnrt_model *model);
const int32_t *attnrt_model_stop_ids(const attnrt_model *model, size_t *count);

enum {
  ATTNRT_MODEL_VOCAB_SIZE = 1,
  ATTNRT_MODEL_CONTEXT = 2,
  ATTNRT_MODEL_LAYERS = 3,
  ATTNRT_MODEL_PARAMETERS = 4,
  ATTNRT_MODEL_FILE_BYTES = 5,
  ATTNRT_MODEL_HAS_TOKENIZER = 6,
  ATTNRT_MODEL_HAS_CHAT_TEMPLATE = 7,
  ATTNRT_MODEL_HAS_RANDOM_WEIGHTS = 8,
  ATTNRT_MODEL_EMBEDDING_DIMENSIONS = 9 /* 0 for a model that generates text */
};
/* Like every _get function, it gives -1 for a key that this release does not know. */
int64_t attnrt_model_get(const attnrt_model *model, int key);

/* `add_special_tokens` asks for those that the tokenizer puts around a text, such as a BOS. */
attnrt_error *attnrt_tokenize(const attnrt_model *model, const char *text, size_t length,
                              bool add_special_tokens, int32_t **tokens, size_t *count);
/* `length` may be NULL, here and wherever text is returned. */
attnrt_error *attnrt_detokenize(const attnrt_model *model, const int32_t *tokens, size_t count,
                                bool skip_special_tokens, char **text, size_t *length);

/* ---- Chat: from messages to a prompt ---- */

attnrt_error *attnrt_conversation_create(attnrt_conversation **conversation);
void attnrt_conversation_free(attnrt_conversation *conversation);

attnrt_error *attnrt_conversation_add(attnrt_conversation *conversation, const char *role,
                                      const char *content);

enum {
  ATTNRT_JSON_MESSAGES = 1, /* an array of objects, instead of attnrt_conversation_add */
  ATTNRT_JSON_TOOLS = 2,    /* an array of the tools' schemas */
  ATTNRT_JSON_VARIABLES = 3 /* an object of further variables for the template */
};
attnrt_error *attnrt_conversation_set_json(attnrt_conversation *conversation, int part,
                                           const char *json);
/* Ends the prompt with what starts the assistant's turn. Default: true. */
void attnrt_conversation_set_generation_prompt(attnrt_conversation *conversation, bool add);
/* Ends it inside the last message instead, for the model to go on with. Default: false. */
void attnrt_conversation_set_continue_final(attnrt_conversation *conversation, bool go_on);
/* Lets a special token that is spelt out in a message become that token. Default: false. */
void attnrt_conversation_set_trust_special_tokens(attnrt_conversation *conversation, bool trust);

/* `source` is a Jinja template, or NULL for the checkpoint's own. */
attnrt_error *attnrt_chat_template_create(const attnrt_model *model, const char *source,
                                          attnrt_chat_template **chat);
void attnrt_chat_template_free(attnrt_chat_template *chat);

attnrt_error *attnrt_chat_render(const attnrt_chat_template *chat,
                                 const attnrt_conversation *conversation, char **text,
                                 size_t *length);
attnrt_error *attnrt_chat_tokenize(const attnrt_chat_template *chat,
                                   const attnrt_conversation *conversation, int32_t **tokens,
                                   size_t *count);

/* ---- Engines: the threads and the cache that run a model's requests together ---- */

/* Values are checked when the engine is created. */
attnrt_error *attnrt_options_create(attnrt_options **options);
void attnrt_options_free(attnrt_options *options);

/* "cpu" (the default), "cuda" or "cuda:N". */
attnrt_error *attnrt_options_set_device(attnrt_options *options, const char *device);
/* The most of a GPU's memory to use; the rest runs on the CPU. Default: 0, what is free. */
void attnrt_options_set_vram_bytes(attnrt_options *options, int64_t bytes);
/* Such as "avx2". Default: the fastest. */
attnrt_error *attnrt_options_set_isa(attnrt_options *options, const char *instruction_set);
/* Default: 0, the physical cores that this process may use. */
void attnrt_options_set_threads(attnrt_options *options, int threads);
/* The most tokens in a sequence. Default: 0, the model's. */
void attnrt_options_set_context(attnrt_options *options, int64_t tokens);
/* The most tokens in a step. Default: 0, for 256, or more with many experts or on a GPU. */
void attnrt_options_set_chunk(attnrt_options *options, int64_t tokens);
/* The most memory for the KV cache. Default: 0, most of what is available. */
void attnrt_options_set_cache_bytes(attnrt_options *options, int64_t bytes);
/* Whether a prompt reuses what earlier requests left in the cache. Default: true. */
void attnrt_options_set_prefix_reuse(attnrt_options *options, bool reuse);
/* The most of the cache that is kept for that. Default: 0, all of a cache whose size was given and
 * a quarter of another. */
void attnrt_options_set_prefix_cache_bytes(attnrt_options *options, int64_t bytes);
/* Whether a step checks guesses at the next tokens, which changes none. Default: true. */
void attnrt_options_set_speculation(attnrt_options *options, bool speculate);
/* The plan of a smaller model with the same vocabulary, to make guesses. Default: "", none. */
attnrt_error *attnrt_options_set_draft(attnrt_options *options, const char *path);

/* `options` may be NULL. */
attnrt_error *attnrt_engine_create(const attnrt_model *model, const attnrt_options *options,
                                   attnrt_engine **engine);
/* Cancels its streams, which can still be read, and waits for the current step. */
void attnrt_engine_free(attnrt_engine *engine);

/* Such as "cpu/avx2". It lasts as long as the handle. */
const char *attnrt_engine_device(const attnrt_engine *engine);

enum {
  /* The options in effect. */
  ATTNRT_ENGINE_THREADS = 1,
  ATTNRT_ENGINE_CONTEXT = 2,
  ATTNRT_ENGINE_CACHE_BYTES = 3,
  /* After the latest step. */
  ATTNRT_ENGINE_RUNNING_REQUESTS = 4,
  ATTNRT_ENGINE_WAITING_REQUESTS = 5,
  ATTNRT_ENGINE_ACTIVE_KV_BYTES = 6,
  ATTNRT_ENGINE_REUSABLE_KV_BYTES = 7,
  /* Totals. */
  ATTNRT_ENGINE_STEPS = 8,
  ATTNRT_ENGINE_PREFILL_TOKENS = 9,
  ATTNRT_ENGINE_DECODE_TOKENS = 10,
  ATTNRT_ENGINE_CACHED_TOKENS = 11,
  ATTNRT_ENGINE_PREEMPTIONS = 12,
  ATTNRT_ENGINE_DRAFTED_TOKENS = 13,
  ATTNRT_ENGINE_ACCEPTED_TOKENS = 14
};
int64_t attnrt_engine_get(const attnrt_engine *engine, int key);

/* Waits for the logits of the last `rows` tokens, and writes them as [rows, vocabulary size]. */
attnrt_error *attnrt_logits(attnrt_engine *engine, const int32_t *tokens, size_t count, size_t rows,
                            float *logits);

/* Waits for an embedding model's embeddings of `count` texts, which run together, and gives them as
 * [count, *dimensions], for attnrt_free. Without `lengths`, each text ends with a zero. `options`
 * is NULL or a JSON object, such as {"prompt_name": "query"}. */
attnrt_error *attnrt_embed(attnrt_engine *engine, const char *const *texts, const size_t *lengths,
                           size_t count, const char *options, float **embeddings,
                           size_t *dimensions);

/* ---- Generation ---- */

/* Sampling starts from the checkpoint's defaults. Values are checked by attnrt_generate. */
attnrt_error *attnrt_settings_create(const attnrt_model *model, attnrt_settings **settings);
void attnrt_settings_free(attnrt_settings *settings);

/* Sets any of the options in docs/requests.md, given as a JSON object, and keeps the others. The
 * functions after it are short for the commonest. */
attnrt_error *attnrt_settings_set_json(attnrt_settings *settings, const char *json);

/* Default: 256. INT64_MAX goes on until the context or the cache is full. */
void attnrt_settings_set_max_tokens(attnrt_settings *settings, int64_t tokens);
/* 0 takes the likeliest token. */
void attnrt_settings_set_temperature(attnrt_settings *settings, float temperature);
void attnrt_settings_set_top_k(attnrt_settings *settings, int32_t top_k);
void attnrt_settings_set_top_p(attnrt_settings *settings, float top_p);
void attnrt_settings_set_min_p(attnrt_settings *settings, float min_p);
void attnrt_settings_set_repetition_penalty(attnrt_settings *settings, float penalty);
void attnrt_settings_set_presence_penalty(attnrt_settings *settings, float penalty);
void attnrt_settings_set_frequency_penalty(attnrt_settings *settings, float penalty);
/* Without one, every request draws its own. */
void attnrt_settings_set_seed(attnrt_settings *settings, uint64_t seed);
/* Never draws a stop id. */
void attnrt_settings_set_ignore_eos(attnrt_settings *settings, bool ignore);
/* Keeps each token's log-probability, and those of the `top` likeliest in its place. */
void attnrt_settings_set_logprobs(attnrt_settings *settings, int32_t top);
/* Generation ends once the text holds this. */
attnrt_error *attnrt_settings_add_stop(attnrt_settings *settings, const char *text);
attnrt_error *attnrt_settings_add_logit_bias(attnrt_settings *settings, int32_t token, float bias);

/* Starts a request and returns at once. It runs in one batch with the engine's others, whether or
 * not its stream is read, and its result does not depend on them. `settings` may be NULL. */
attnrt_error *attnrt_generate(attnrt_engine *engine, const int32_t *prompt, size_t count,
                              const attnrt_settings *settings, attnrt_stream **stream);
/* The same for the assistant's answer to a conversation. `chat` may be NULL, for the checkpoint's
 * template. Unlike a continuation, an answer does not begin with a tokenizer's leading space. */
attnrt_error *attnrt_chat_generate(attnrt_engine *engine, const attnrt_chat_template *chat,
                                   const attnrt_conversation *conversation,
                                   const attnrt_settings *settings, attnrt_stream **stream);

/* With the option "n": choice 0 is the stream itself, and it owns the others, which are not to be
 * freed. NULL past the last. */
attnrt_stream *attnrt_stream_choice(attnrt_stream *stream, size_t index);

/* The request ends when the current step does. Any thread may call this while another reads. */
void attnrt_stream_cancel(attnrt_stream *stream);
/* Cancels it too. */
void attnrt_stream_free(attnrt_stream *stream);

/* Waits for the next piece, which lasts until the next call. NULL once the request has ended. */
const attnrt_piece *attnrt_stream_next(attnrt_stream *stream);
/* Waits up to `milliseconds`, and tells whether attnrt_stream_next would return at once. */
bool attnrt_stream_poll(const attnrt_stream *stream, uint32_t milliseconds);
/* Waits for the end, and returns why the request failed, if it did. Unread pieces stay readable.
 * The completion lasts as long as the stream; `completion` may be NULL. */
attnrt_error *attnrt_stream_wait(attnrt_stream *stream, const attnrt_completion **completion);

/* Whole characters. The last piece, one with reasoning or a call, and a plan without a tokenizer
 * may give none. */
const char *attnrt_piece_text(const attnrt_piece *piece, size_t *length);
/* Those drawn since the piece before. */
const int32_t *attnrt_piece_tokens(const attnrt_piece *piece, size_t *count);
/* The next part of the reasoning, which comes before the text. */
const char *attnrt_piece_reasoning(const attnrt_piece *piece, size_t *length);
/* False unless the piece has the next part of a call's arguments. Calls come after the text, one
 * after the other; `id` and `name` are empty but in a call's first piece. Any output may be NULL.
 */
bool attnrt_piece_call(const attnrt_piece *piece, size_t *index, const char **id, const char **name,
                       const char **arguments);

/* Without special tokens, the stop id or the stop string. */
const char *attnrt_completion_text(const attnrt_completion *completion, size_t *length);
/* Every token drawn. */
const int32_t *attnrt_completion_tokens(const attnrt_completion *completion, size_t *count);
const char *attnrt_completion_reasoning(const attnrt_completion *completion, size_t *length);
/* False past the last call. `arguments` is a JSON object, or only its start unless the call is
 * `complete`. Any output may be NULL. */
bool attnrt_completion_call(const attnrt_completion *completion, size_t index, const char **id,
                            const char **name, const char **arguments, bool *complete);

enum {
  ATTNRT_FINISH_STOP = 1,   /* a stop id, a stop string, or the end of a grammar */
  ATTNRT_FINISH_LENGTH = 2, /* the most tokens, or the end of the context */
  ATTNRT_FINISH_CANCELLED = 3,
  ATTNRT_FINISH_TOOL_CALLS = 4
};
enum {
  ATTNRT_COMPLETION_FINISH_REASON = 1, /* an ATTNRT_FINISH_ value */
  ATTNRT_COMPLETION_CACHED_TOKENS = 2, /* of the prompt, found in the cache */
  ATTNRT_COMPLETION_PREFILL_TOKENS = 3,
  ATTNRT_COMPLETION_PREFILL_NANOSECONDS = 4,
  ATTNRT_COMPLETION_DECODE_TOKENS = 5,
  ATTNRT_COMPLETION_DECODE_NANOSECONDS = 6,
  ATTNRT_COMPLETION_PEAK_KV_BYTES = 7,
  ATTNRT_COMPLETION_DRAFTED_TOKENS = 8, /* guesses that were run */
  ATTNRT_COMPLETION_ACCEPTED_TOKENS = 9 /* and those that were right */
};
int64_t attnrt_completion_get(const attnrt_completion *completion, int key);

/* At the completion's token number `index`: for rank 0 the token drawn, and from 1 on the likeliest
 * in order. False if that was not kept. */
bool attnrt_completion_logprob(const attnrt_completion *completion, size_t index, size_t rank,
                               int32_t *token, float *logprob);
/* The same at the prompt's tokens, of which the first has none. */
bool attnrt_completion_prompt_logprob(const attnrt_completion *completion, size_t index,
                                      size_t rank, int32_t *token, float *logprob);

#ifdef __cplusplus
}
#endif

#endif
