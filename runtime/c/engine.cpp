// Engines, their options, and logits.

#include "runtime/c/handles.h"

#include <algorithm>

using namespace attnrt;
using namespace attnrt::c;

struct attnrt_options {
  EngineOptions engine;
};

attnrt_error *attnrt_options_create(attnrt_options **options) {
  return guarded({{"options", options}}, [&] {
    *options = new attnrt_options;
    return Status();
  });
}

void attnrt_options_free(attnrt_options *options) { delete options; }

attnrt_error *attnrt_options_set_device(attnrt_options *options, const char *device) {
  return guarded({{"options", options}, {"device", device}}, [&] {
    options->engine.device = device;
    return Status();
  });
}

void attnrt_options_set_vram_bytes(attnrt_options *options, int64_t bytes) {
  options->engine.vramBytes = bytes;
}

attnrt_error *attnrt_options_set_isa(attnrt_options *options, const char *instruction_set) {
  return guarded({{"options", options}, {"instruction_set", instruction_set}}, [&] {
    options->engine.instructionSet = instruction_set;
    return Status();
  });
}

void attnrt_options_set_threads(attnrt_options *options, int threads) {
  options->engine.threads = threads;
}

void attnrt_options_set_context(attnrt_options *options, int64_t tokens) {
  options->engine.context = tokens;
}

void attnrt_options_set_chunk(attnrt_options *options, int64_t tokens) {
  options->engine.chunk = tokens;
}

void attnrt_options_set_cache_bytes(attnrt_options *options, int64_t bytes) {
  options->engine.cacheBytes = bytes;
}

void attnrt_options_set_prefix_reuse(attnrt_options *options, bool reuse) {
  options->engine.prefixReuse = reuse;
}

void attnrt_options_set_prefix_cache_bytes(attnrt_options *options, int64_t bytes) {
  options->engine.prefixCacheBytes = bytes;
}

void attnrt_options_set_speculation(attnrt_options *options, bool speculate) {
  options->engine.speculation = speculate;
}

attnrt_error *attnrt_options_set_draft(attnrt_options *options, const char *path) {
  return guarded({{"options", options}, {"path", path}}, [&] {
    options->engine.draft = path;
    return Status();
  });
}

attnrt_error *attnrt_engine_create(const attnrt_model *model, const attnrt_options *options,
                                   attnrt_engine **engine) {
  return guarded({{"model", model}, {"engine", engine}}, [&]() -> Status {
    ATTN_ASSIGN(StreamingEngine created,
                StreamingEngine::create(model->model, options ? options->engine : EngineOptions()));
    TaskReader reader(model->model, {.context = created.engine().options().context});
    *engine = new attnrt_engine{std::move(created), std::move(reader)};
    return {};
  });
}

void attnrt_engine_free(attnrt_engine *engine) { delete engine; }

const char *attnrt_engine_device(const attnrt_engine *engine) {
  return engine->streaming.engine().deviceName().c_str();
}

int64_t attnrt_engine_get(const attnrt_engine *engine, int key) {
  const EngineOptions &options = engine->streaming.engine().options();
  const EngineStats stats = engine->streaming.engine().stats();
  switch (key) {
  case ATTNRT_ENGINE_THREADS:
    return options.threads;
  case ATTNRT_ENGINE_CONTEXT:
    return options.context;
  case ATTNRT_ENGINE_CACHE_BYTES:
    return options.cacheBytes;
  case ATTNRT_ENGINE_RUNNING_REQUESTS:
    return stats.runningRequests;
  case ATTNRT_ENGINE_WAITING_REQUESTS:
    return stats.waitingRequests;
  case ATTNRT_ENGINE_ACTIVE_KV_BYTES:
    return stats.activeKvBytes;
  case ATTNRT_ENGINE_REUSABLE_KV_BYTES:
    return stats.reusableKvBytes;
  case ATTNRT_ENGINE_STEPS:
    return stats.steps;
  case ATTNRT_ENGINE_PREFILL_TOKENS:
    return stats.prefillTokens;
  case ATTNRT_ENGINE_DECODE_TOKENS:
    return stats.decodeTokens;
  case ATTNRT_ENGINE_CACHED_TOKENS:
    return stats.cachedTokens;
  case ATTNRT_ENGINE_PREEMPTIONS:
    return stats.preemptions;
  case ATTNRT_ENGINE_DRAFTED_TOKENS:
    return stats.draftedTokens;
  case ATTNRT_ENGINE_ACCEPTED_TOKENS:
    return stats.acceptedTokens;
  default:
    return -1;
  }
}

attnrt_error *attnrt_logits(attnrt_engine *engine, const int32_t *tokens, size_t count, size_t rows,
                            float *logits) {
  return guarded(
      {{"engine", engine}, {"tokens", tokens, count}, {"logits", logits}}, [&]() -> Status {
        ATTN_ASSIGN(const Stream stream, engine->streaming.logits({tokens, tokens + count}, rows));
        const StreamResult &result = *stream.waitForResult();
        if (result.completion.reason == FinishReason::Failed)
          return result.completion.error;
        std::copy(result.logits.begin(), result.logits.end(), logits);
        return {};
      });
}
