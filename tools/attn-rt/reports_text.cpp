#include "runtime/request/option_table.h"
#include "tools/attn-rt/reports.h"
#include "tools/common/console.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace attnrt::tool {
namespace {

template <class... Args>
void addLine(std::string &text, std::string_view label, fmt::format_string<Args...> format,
             Args &&...args) {
  text += fmt::format("{:<16} {}\n", label,
                      printable(fmt::format(format, std::forward<Args>(args)...)));
}

std::string describeDevice(const std::string &device, int threads) {
  return fmt::format("{}, {} thread{}", device, threads, threads == 1 ? "" : "s");
}

std::string describeCache(const LayerInfo &layer) {
  if (layer.stateBytes > 0)
    return fmt::format("{} of {} state, {} heads of {} x {}", formatBytes(layer.stateBytes),
                       layer.cacheType, layer.kvHeads, layer.keyDim, layer.valueDim);
  std::string text = layer.latent ? fmt::format("{} cache, a latent of {} + a RoPE key of {} (MLA)",
                                                layer.cacheType, layer.valueDim, layer.keyDim)
                                  : fmt::format("{} cache, {} KV heads of {} + {}", layer.cacheType,
                                                layer.kvHeads, layer.keyDim, layer.valueDim);
  if (layer.valueDim == 0)
    text = fmt::format("{} cache, keys of {} that are also values", layer.cacheType, layer.keyDim);
  if (layer.indexerKeyDim > 0)
    text += fmt::format("; {} indexer keys of {}", layer.indexerCacheType, layer.indexerKeyDim);
  return text;
}

/// Neighbouring layers that are alike share a line.
void addLayers(std::string &text, std::string_view noun, const std::vector<LayerInfo> &layers) {
  for (size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    const LayerInfo &layer = layers[first];
    while (last + 1 < layers.size() && layers[last + 1] == layer)
      ++last;
    const std::string attention = layer.prefillAttention == layer.decodeAttention
                                      ? layer.prefillAttention
                                      : fmt::format("{} in prefill, {} in decode",
                                                    layer.prefillAttention, layer.decodeAttention);
    addLine(text,
            first == last ? fmt::format("{} {}", noun, first)
                          : fmt::format("{}s {}-{}", noun, first, last),
            "{}; {}", attention, describeCache(layer));
  }
}

void addEmbedding(std::string &text, const EmbeddingInfo &embedding) {
  std::vector<std::string_view> modes;
  modes.reserve(embedding.pooling.size());
  for (const PoolingMode mode : embedding.pooling)
    modes.push_back(kPoolingModeNames[static_cast<size_t>(mode)]);
  addLine(text, "embedding", "{} dimensions, pooled by {}{}{}", embedding.dimensions,
          fmt::join(modes, " and "), embedding.poolsPrompt ? "" : " without the prompt",
          embedding.normalised ? ", normalised" : "");
  for (const auto &[name, prompt] : embedding.prompts)
    addLine(text, "prompt", "{}{}: {}", name,
            name == embedding.defaultPromptName ? " (the default)" : "", toText(Json(prompt)));
}

} // namespace

double rate(int64_t tokens, double seconds) {
  return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

double overallRate(const Timings &timings) {
  return rate(timings.prefillTokens + timings.decodeTokens,
              timings.prefillSeconds + timings.decodeSeconds);
}

const char *describe(FinishReason reason) {
  switch (reason) {
  case FinishReason::Stop:
    return "stop";
  case FinishReason::Length:
    return "length";
  case FinishReason::Cancelled:
    return "interrupted";
  case FinishReason::ToolCalls:
    return "tool_calls";
  case FinishReason::Failed:
    break;
  }
  return "error";
}

std::string toText(const RunReport &run, int threads) {
  const Completion &completion = run.choices.front();
  const Timings &timings = completion.timings;
  const auto time = [](const char *label, double seconds) {
    return fmt::format("{:<8} {:>10.2f} ms", label, seconds * 1e3);
  };
  const auto phase = [&](const char *label, int64_t tokens, double seconds) {
    return fmt::format("{} {:>8} tokens {:>10.2f} tokens/s", time(label, seconds), tokens,
                       rate(tokens, seconds));
  };
  const std::string guesses =
      timings.draftedTokens == 0
          ? ""
          : fmt::format(" ({} of {} guesses right)", timings.acceptedTokens, timings.draftedTokens);
  return fmt::format(
      "{}\n{}\n{}\n{} (prefill and decode together)\n{}\n{}\nfinish: {}; {}; peak KV cache {}\n",
      time("load", run.loadSeconds),
      phase("prefill", timings.prefillTokens, timings.prefillSeconds),
      phase("decode", timings.decodeTokens, timings.decodeSeconds) + guesses,
      phase("overall", timings.prefillTokens + timings.decodeTokens,
            timings.prefillSeconds + timings.decodeSeconds),
      time("sample", timings.sampleSeconds), time("total", run.totalSeconds),
      describe(completion.reason), describeDevice(run.device, threads),
      formatBytes(completion.peakKvBytes));
}

std::string toText(const Evaluation &evaluation) {
  std::string text;
  addLine(text, "tokens", "{}", evaluation.tokens);
  addLine(text, "perplexity", "{:.4f} ({})", evaluation.perplexity, evaluation.plan);
  if (const std::optional<Comparison> &comparison = evaluation.comparison) {
    addLine(text, "", "{:.4f} ({}, the reference)", comparison->referencePerplexity,
            comparison->reference);
    addLine(text, "KL divergence", "{:.6g} mean, {:.6g} max (nats, from the reference)",
            comparison->meanDivergence, comparison->maxDivergence);
    addLine(text, "top-1 agreement", "{:.2f}%", 100 * comparison->top1Agreement);
  }
  return text;
}

std::string toText(const ModelInfo &info) {
  std::string text;
  addLine(text, "plan", "{} ({}, format {})", info.path, formatBytes(info.fileBytes),
          info.formatVersion);
  addLine(text, "model", "{}{}", info.modelType, info.randomWeights ? ", random weights" : "");
  addLine(text, "compiled by", "{} at -O{}", info.producer, info.optLevel);
  if (info.ranks > 1)
    addLine(text, "ranks", "{}, of which these figures are the first's", info.ranks);
  addLine(text, "program", "{} launches, for {}", info.launches,
          info.ragged ? "ragged batches" : "one sequence at a time");
  addLine(text, "vocabulary", "{}", info.vocabSize);
  addLine(text, "context", "{}", info.contextLength);
  for (const WeightSummary &weights : info.weights)
    addLine(text, weights.type + " weights", "{} parameters in {} tensors, {}", weights.parameters,
            weights.tensors, formatBytes(weights.bytes));
  addLayers(text, "layer", info.layers);
  addLayers(text, "predictor", info.predictionLayers);
  if (info.embedding)
    addEmbedding(text, *info.embedding);
  addLine(text, "tokenizer", "{}", info.hasTokenizer ? "yes" : "none: prompts are token ids");
  addLine(text, "chat template", "{}", info.hasChatTemplate ? "yes" : "none");
  addLine(text, "stop ids", "{}",
          info.stopIds.empty() ? "none" : fmt::to_string(fmt::join(info.stopIds, ", ")));
  const Json sampling = checkpointOptions(info.sampling);
  std::vector<std::string> settings;
  for (const auto &[name, value] : sampling.items())
    settings.push_back(fmt::format("{} {}", name, value.get<double>()));
  addLine(text, "sampling", "{}", fmt::join(settings, ", "));
  return text;
}

std::string benchHeading(const std::string &device, int threads) {
  return fmt::format("{}\n{:<8} {:>8} {:>8} {:>6} {:>16} {:>10} {:>10}\n",
                     describeDevice(device, threads), "phase", "tokens", "depth", "batch",
                     "median tokens/s", "min", "max");
}

std::string toText(const BenchResult &result) {
  const BenchCase &measured = result.measured;
  return fmt::format("{:<8} {:>8} {:>8} {:>6} {:>16.2f} {:>10.2f} {:>10.2f}\n", measured.phase(),
                     measured.tokens, measured.depth, measured.batch, result.median, result.min,
                     result.max);
}

} // namespace attnrt::tool
