#include "attnrt/embedding.h"

#include "runtime/c/handles.h"
#include "runtime/request/option_table.h"

#include <nlohmann/json.hpp>

using namespace attnrt;
using namespace attnrt::c;

namespace {

Result<Json> requestOf(std::span<const char *const> texts, const size_t *lengths,
                       const char *options) {
  ATTN_ASSIGN(Json body, parseJson(options ? options : "{}", "options", kRequestLimits));
  if (!body.is_object() || body.contains("input"))
    return fail(R"(attnrt_embed: expected `options` to be a JSON object without "input")");
  if (texts.empty())
    return fail("attnrt_embed: `count` is 0; expected at least one text");
  Json &input = body["input"];
  for (size_t i = 0; i < texts.size(); ++i) {
    if (!texts[i])
      return fail("attnrt_embed: `texts[{}]` is NULL", i);
    input.push_back(lengths ? std::string(texts[i], lengths[i]) : std::string(texts[i]));
  }
  return body;
}

} // namespace

attnrt_error *attnrt_embed(attnrt_engine *engine, const char *const *texts, const size_t *lengths,
                           size_t count, const char *options, float **embeddings,
                           size_t *dimensions) {
  return guarded(
      {{"engine", engine},
       {"texts", texts, count},
       {"embeddings", embeddings},
       {"dimensions", dimensions}},
      [&]() -> Status {
        ATTN_ASSIGN(const Json body, requestOf({texts, count}, lengths, options));
        const int64_t context = engine->streaming.engine().options().context;
        ATTN_ASSIGN(const Task task,
                    readEmbeddingTask(engine->reader.model(), body, {.context = context}));
        ATTN_ASSIGN(const std::vector<Stream> streams, engine->streaming.start(task));
        std::vector<float> all;
        for (const Stream &stream : streams) {
          const Completion &completion = stream.waitForResult()->completion;
          if (completion.reason == FinishReason::Failed)
            return completion.error;
          all.insert(all.end(), completion.embedding.begin(), completion.embedding.end());
        }
        *dimensions = all.size() / count;
        return giveFloats(std::move(all), embeddings);
      });
}
