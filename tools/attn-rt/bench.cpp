#include "runtime/api/engine_internals.h"
#include "runtime/support/errors.h"
#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/attn-rt/session.h"
#include "tools/common/console.h"

#include <algorithm>
#include <random>

namespace attnrt::tool {
namespace {

std::vector<BenchCase> listCases(const BenchOptions &options) {
  std::vector<BenchCase> cases;
  for (const bool decode : {false, true})
    for (const int64_t tokens : decode ? options.decode : options.prefill)
      for (const int64_t depth : options.depths)
        for (const int64_t batch : options.batches)
          if (tokens > 0)
            cases.push_back({decode, tokens, depth, batch});
  return cases;
}

/// Decoding has to start from a prompt, which is one token and counts towards the depth.
int64_t fillerTokens(const BenchCase &measured) {
  return measured.decode ? std::max<int64_t>(measured.depth - 1, 0) : measured.depth;
}
int64_t promptTokens(const BenchCase &measured) { return measured.decode ? 1 : measured.tokens; }
int64_t generatedTokens(const BenchCase &measured) {
  return measured.decode ? measured.tokens + 1 : 1;
}

int64_t contextNeeded(std::span<const BenchCase> cases) {
  int64_t most = 0;
  for (const BenchCase &one : cases)
    most = std::max(most, fillerTokens(one) + promptTokens(one) + generatedTokens(one));
  return most;
}

/// Tokens a second in one run, counting only the steps of the measured phase.
double runOnce(Session &session, const BenchCase &measured) {
  std::minstd_rand random(measured.tokens);
  const int64_t vocabulary = session.model().info().vocabSize;
  EngineInternals::setFillerTokens(session.engine(), fillerTokens(measured));
  for (int64_t i = 0; i < measured.batch && !session.stopping(); ++i) {
    Request request = {.prompt = std::vector<int32_t>(promptTokens(measured)),
                       .maxTokens = generatedTokens(measured),
                       .sampling = Sampling(),
                       .ignoreEos = true};
    std::ranges::generate(request.prompt, [&] { return random() % vocabulary; });
    request.onFinish = [&session](const Completion &completion) {
      if (completion.reason == FinishReason::Failed)
        session.require(completion.error);
    };
    session.require(session.submit(std::move(request)));
  }

  double seconds = 0;
  while (!session.idle()) {
    const StepReport step = session.step();
    if (measured.decode == (step.decodeTokens > 0))
      seconds += step.seconds;
    if (step.decodeTokens > 0 && step.decodeTokens < measured.batch)
      session.require(fail("only {} of {} sequences can be decoded together at depth {}; lower "
                           "--bench-batch, or raise --chunk or --cache-memory",
                           step.decodeTokens, measured.batch, measured.depth));
  }
  return rate(measured.tokens * measured.batch, seconds);
}

/// Nothing if the session stopped first.
std::optional<BenchResult> measure(Session &session, const BenchCase &measured, int repeat) {
  // A step or two of the same kind is enough to size the buffers.
  const int64_t warmUp = measured.decode ? 2 : session.engine().options().chunk;
  runOnce(session, {measured.decode, std::min(measured.tokens, warmUp), 0, measured.batch});
  session.profile().clear();

  std::vector<double> rates;
  for (int run = 0; run < repeat && !session.stopping(); ++run) {
    showProgress(measured.phase(), run, repeat);
    rates.push_back(runOnce(session, measured));
  }
  if (session.stopping())
    return std::nullopt;
  std::sort(rates.begin(), rates.end());
  const double median = (rates[(repeat - 1) / 2] + rates[repeat / 2]) / 2;
  return BenchResult{measured, median, rates.front(), rates.back()};
}

} // namespace

Status benchmark(const Options &given) {
  const std::vector<BenchCase> cases = listCases(given.bench);
  const int64_t needed = contextNeeded(cases);
  Options options = given;
  options.engine.prefixReuse = false; // every run repeats the same prompts
  options.engine.speculation = false; // and random weights repeat themselves
  if (options.engine.context == 0)
    options.engine.context = std::min(needed, kMaxContext);
  if (needed > options.engine.context)
    return fail("the benchmark needs a context of {} tokens, but it is {}; lower the depth or the "
                "length, or leave out --context",
                needed, options.engine.context);
  ATTN_ASSIGN(const auto session, Session::open(options.plan, options));
  const std::string &device = session->engine().deviceName();
  const int threads = session->engine().options().threads;
  // Pages in the experts that a warm-up would miss. Other ranks' parts belong in their own memory.
  if (session->model().info().ranks == 1)
    ATTN_TRY(session->model().checkWeights());
  catchInterrupts();

  if (!options.json)
    ATTN_TRY(writeResult(benchHeading(device, threads)));
  std::vector<BenchResult> results;
  for (const BenchCase &measured : cases) {
    const std::optional<BenchResult> result = measure(*session, measured, options.bench.repeat);
    if (!result)
      break;
    results.push_back(*result);
    if (!options.json)
      ATTN_TRY(writeResult(toText(*result)));
    if (options.profile)
      writeNote(fmt::format("\n{} of {} tokens at depth {}, batch {}, all {} runs:{}\n",
                            measured.phase(), measured.tokens, measured.depth, measured.batch,
                            options.bench.repeat, session->profile().table(measured.decode)));
  }
  ATTN_TRY(session->status());
  return options.json ? writeResult(toJson(results, device, threads)) : Status();
}

} // namespace attnrt::tool
