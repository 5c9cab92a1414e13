#include "tools/attn-rt/reports.h"

#include "runtime/request/option_table.h"
#include "tools/common/openai_reply.h"

#include <nlohmann/json.hpp>

namespace attnrt::tool {
namespace {

std::string asLine(const Json &object) { return toText(object) + '\n'; }

Json describePlaces(std::span<const Logprobs> places) {
  const auto entry = [](const TokenLogprob &each) -> Json {
    return {{"token", each.token}, {"logprob", each.logprob}};
  };
  Json list = Json::array();
  for (const Logprobs &place : places) {
    Json &top = list.emplace_back(entry(place.chosen))["top"] = Json::array();
    std::ranges::transform(place.top, std::back_inserter(top), entry);
  }
  return list;
}

Json describeChoice(const Completion &completion) {
  Json object = {{"text", completion.text},
                 {"tokens", completion.tokens},
                 {"finish_reason", describe(completion.reason)}};
  if (!completion.reasoning.empty())
    object["reasoning_content"] = completion.reasoning;
  for (const ToolCall &call : completion.calls)
    object["tool_calls"].push_back(describeCall(call));
  if (!completion.logprobs.empty())
    object["logprobs"] = describePlaces(completion.logprobs);
  return object;
}

Json describeLayers(const std::vector<LayerInfo> &all) {
  Json layers = Json::array();
  for (const LayerInfo &layer : all)
    layers.push_back(
        {{"kv_type", layer.cacheType},
         {"kv_heads", layer.kvHeads},
         {"key_dim", layer.keyDim},
         {"value_dim", layer.valueDim},
         {"latent", layer.latent},
         {"state_bytes", layer.stateBytes},
         {"indexer", layer.indexerKeyDim == 0 ? Json()
                                              : Json{{"kv_type", layer.indexerCacheType},
                                                     {"key_dim", layer.indexerKeyDim}}},
         {"prefill_attention", layer.prefillAttention},
         {"decode_attention", layer.decodeAttention}});
  return layers;
}

Json describeEmbedding(const EmbeddingInfo &embedding) {
  Json pooling = Json::array();
  for (const PoolingMode mode : embedding.pooling)
    pooling.push_back(kPoolingModeNames[static_cast<size_t>(mode)]);
  const std::string &name = embedding.defaultPromptName;
  return {{"dimensions", embedding.dimensions},
          {"pooling", pooling},
          {"normalize", embedding.normalised},
          {"include_prompt", embedding.poolsPrompt},
          {"prompts", embedding.prompts},
          {"default_prompt_name", name.empty() ? Json() : Json(name)}};
}

} // namespace

Json describe(const RunReport &run) {
  const Completion &completion = run.choices.front();
  const Timings &timings = completion.timings;
  Json object = {{"text", nullptr}, {"prompt_tokens", run.prompt}};
  object.update(describeChoice(completion));
  if (!completion.promptLogprobs.empty())
    object["prompt_logprobs"] = describePlaces(completion.promptLogprobs);
  if (run.choices.size() > 1)
    std::ranges::transform(run.choices, std::back_inserter(object["choices"]), describeChoice);
  object["device"] = run.device;
  object["peak_kv_bytes"] = completion.peakKvBytes;
  object["timings"] = {
      {"load_ms", run.loadSeconds * 1e3},         {"cached_tokens", completion.cachedTokens},
      {"prefill_tokens", timings.prefillTokens},  {"prefill_ms", timings.prefillSeconds * 1e3},
      {"decode_tokens", timings.decodeTokens},    {"decode_ms", timings.decodeSeconds * 1e3},
      {"drafted_tokens", timings.draftedTokens},  {"accepted_tokens", timings.acceptedTokens},
      {"sample_ms", timings.sampleSeconds * 1e3}, {"total_ms", run.totalSeconds * 1e3},
      {"tokens_per_second", overallRate(timings)}};
  return object;
}

Json describeEmbeddings(const RunReport &run) {
  Json embeddings = Json::array();
  Json counts = Json::array();
  for (const Completion &completion : run.choices) {
    embeddings.push_back(completion.embedding.empty() ? Json() : Json(completion.embedding));
    counts.push_back(completion.promptTokens);
  }
  return {{"embeddings", std::move(embeddings)},
          {"token_counts", std::move(counts)},
          {"device", run.device}};
}

std::string toJson(const RunReport &run) { return asLine(describe(run)); }

std::string toJson(const Evaluation &evaluation) {
  Json object = {{"tokens", evaluation.tokens}, {"perplexity", evaluation.perplexity}};
  if (const std::optional<Comparison> &comparison = evaluation.comparison) {
    object["reference"] = comparison->reference;
    object["reference_perplexity"] = comparison->referencePerplexity;
    object["kl_divergence"] = comparison->meanDivergence;
    object["max_kl_divergence"] = comparison->maxDivergence;
    object["top1_agreement"] = comparison->top1Agreement;
  }
  return asLine(object);
}

std::string toJson(const ModelInfo &info, bool verified) {
  Json weights = Json::array();
  for (const WeightSummary &summary : info.weights)
    weights.push_back({{"type", summary.type},
                       {"tensors", summary.tensors},
                       {"parameters", summary.parameters},
                       {"bytes", summary.bytes}});
  Json object = {{"model_type", info.modelType},
                 {"producer", info.producer},
                 {"format_version", info.formatVersion},
                 {"file_bytes", info.fileBytes},
                 {"opt_level", info.optLevel},
                 {"random_weights", info.randomWeights},
                 {"vocab_size", info.vocabSize},
                 {"context", info.contextLength},
                 {"ragged", info.ragged},
                 {"launches", info.launches},
                 {"ranks", info.ranks},
                 {"weights", weights},
                 {"layers", describeLayers(info.layers)},
                 {"prediction_layers", describeLayers(info.predictionLayers)},
                 {"embedding", info.embedding ? describeEmbedding(*info.embedding) : Json()},
                 {"tokenizer", info.hasTokenizer},
                 {"chat_template", info.hasChatTemplate},
                 {"stop_ids", info.stopIds},
                 {"sampling", checkpointOptions(info.sampling)}};
  if (verified)
    object["checksums_ok"] = true;
  return asLine(object);
}

std::string toJson(std::span<const BenchResult> results, const std::string &device, int threads) {
  Json rows = Json::array();
  for (const BenchResult &result : results)
    rows.push_back({{"phase", result.measured.phase()},
                    {"tokens", result.measured.tokens},
                    {"depth", result.measured.depth},
                    {"batch", result.measured.batch},
                    {"tokens_per_second", result.median},
                    {"min", result.min},
                    {"max", result.max}});
  return asLine({{"device", device}, {"threads", threads}, {"results", rows}});
}

} // namespace attnrt::tool
