#pragma once

#include "attnrt/model.h"
#include "attnrt/request.h"
#include "runtime/support/json.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

// What the commands find out, and its two forms: text for people, and one line of JSON.
namespace attnrt::tool {

struct RunReport {
  std::vector<int32_t> prompt;
  std::vector<Completion> choices; // at least one
  std::string device;
  double loadSeconds = 0;
  /// From before loading until the completion.
  double totalSeconds = 0;
};

/// Of a plan against a reference plan, in nats, over every position of a prompt.
struct Comparison {
  std::string reference;
  double referencePerplexity = 0;
  double meanDivergence = 0; // KL(reference || plan)
  double maxDivergence = 0;
  double top1Agreement = 0;
};

struct Evaluation {
  std::string plan;
  int64_t tokens = 0;
  double perplexity = 0;
  std::optional<Comparison> comparison;
};

struct BenchCase {
  bool decode = false;
  int64_t tokens = 0; // for each sequence
  int64_t depth = 0;
  int64_t batch = 1;

  const char *phase() const { return decode ? "decode" : "prefill"; }
};

/// In tokens a second, of all sequences together.
struct BenchResult {
  BenchCase measured;
  double median = 0;
  double min = 0;
  double max = 0;
};

/// 0 if no time has passed.
double rate(int64_t tokens, double seconds);
/// Prefill and decode together.
double overallRate(const Timings &timings);
const char *describe(FinishReason reason);

using attnrt::toText;
std::string toText(const RunReport &run, int threads);
std::string toText(const Evaluation &evaluation);
std::string toText(const ModelInfo &info);
std::string benchHeading(const std::string &device, int threads);
std::string toText(const BenchResult &result);

Json describe(const RunReport &run);
/// Of a task that has a choice for each input.
Json describeEmbeddings(const RunReport &run);
std::string toJson(const RunReport &run);
std::string toJson(const Evaluation &evaluation);
/// Has "checksums_ok" if they were verified.
std::string toJson(const ModelInfo &info, bool verified);
std::string toJson(std::span<const BenchResult> results, const std::string &device, int threads);

} // namespace attnrt::tool
