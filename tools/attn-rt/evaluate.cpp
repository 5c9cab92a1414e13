#include "runtime/support/errors.h"
#include "tools/attn-rt/commands.h"
#include "tools/attn-rt/files.h"
#include "tools/attn-rt/interrupt.h"
#include "tools/attn-rt/prompt.h"
#include "tools/attn-rt/session.h"
#include "tools/common/console.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace attnrt::tool {
namespace {

/// The softmax of a row of logits, in float64.
class Distribution {
public:
  explicit Distribution(std::span<const float> logits)
      : logits_(logits), top_(std::max_element(logits.begin(), logits.end()) - logits.begin()) {
    double sum = 0;
    for (const double logit : logits)
      sum += std::exp(logit - logits[top_]);
    logSum_ = logits[top_] + std::log(sum);
  }

  size_t top() const { return top_; }
  double logProbability(size_t id) const { return logits_[id] - logSum_; }

  /// KL(this || other)
  double divergenceTo(const Distribution &other) const {
    double sum = 0;
    for (size_t id = 0; id < logits_.size(); ++id)
      sum += std::exp(logProbability(id)) * (logProbability(id) - other.logProbability(id));
    return std::max(sum, 0.0);
  }

private:
  std::span<const float> logits_;
  size_t top_;
  double logSum_ = 0;
};

/// Sums over the positions of a prompt, a row of logits at a time.
class Scores {
public:
  explicit Scores(std::span<const int32_t> prompt) : prompt_(prompt) {}

  int64_t rows() const { return rows_; }

  /// `reference` is empty if there is none.
  void add(std::span<const float> logits, std::span<const float> reference) {
    ++rows_;
    const Distribution ours(logits);
    surprise_ += surpriseOfNext(ours);
    if (reference.empty())
      return;
    const Distribution theirs(reference);
    const double divergence = theirs.divergenceTo(ours);
    referenceSurprise_ += surpriseOfNext(theirs);
    divergence_ += divergence;
    maxDivergence_ = std::max(maxDivergence_, divergence);
    agreements_ += ours.top() == theirs.top() ? 1 : 0;
  }

  Evaluation summarise(const Options &options) const {
    const int64_t predictions = std::min<int64_t>(rows_, std::ssize(prompt_) - 1);
    Evaluation evaluation = {options.plan, rows_, std::exp(surprise_ / predictions)};
    if (!options.referencePlan.empty())
      evaluation.comparison = {.reference = options.referencePlan,
                               .referencePerplexity = std::exp(referenceSurprise_ / predictions),
                               .meanDivergence = divergence_ / rows_,
                               .maxDivergence = maxDivergence_,
                               .top1Agreement = static_cast<double>(agreements_) / rows_};
    return evaluation;
  }

private:
  double surpriseOfNext(const Distribution &distribution) const {
    return rows_ < std::ssize(prompt_) ? -distribution.logProbability(prompt_[rows_]) : 0;
  }

  std::span<const int32_t> prompt_;
  int64_t rows_ = 0;
  double surprise_ = 0;
  double referenceSurprise_ = 0;
  double divergence_ = 0;
  double maxDivergence_ = 0;
  int64_t agreements_ = 0;
};

/// Has the session read the prompt, without generating.
Status submitPrompt(Session &session, const std::vector<int32_t> &prompt,
                    std::function<void(std::span<const float>)> onRow) {
  const auto onFinish = [&session](const Completion &completion) {
    if (completion.reason == FinishReason::Failed)
      session.require(completion.error);
  };
  return session.submit(
      {.prompt = prompt, .maxTokens = 0, .onPromptLogits = std::move(onRow), .onFinish = onFinish});
}

/// The reference plan's rows on demand, so that no more than one step's are ever held.
class Reference {
public:
  /// The reference runs with the same engine flags, but is not profiled or dumped.
  explicit Reference(const Options &options)
      : options_{
            .plan = options.referencePlan, .prompt = options.prompt, .engine = options.engine} {}

  Status start(const Model &compared, const std::vector<int32_t> &prompt) {
    ATTN_ASSIGN(session_, Session::open(options_.plan, options_));
    const ModelInfo &info = session_->model().info();
    if (info.vocabSize != compared.info().vocabSize)
      return fail("{} has a vocabulary of {}, but {} has one of {}; compare plans of one model",
                  compared.info().path, compared.info().vocabSize, info.path, info.vocabSize);
    const auto keep = [this](std::span<const float> row) {
      rows_.emplace_back(row.begin(), row.end());
    };
    return named(submitPrompt(*session_, prompt, keep));
  }

  /// Empty if the reference has failed or was interrupted.
  std::vector<float> nextRow() {
    while (rows_.empty() && !session_->idle())
      session_->step();
    if (rows_.empty())
      return {};
    std::vector<float> row = std::move(rows_.front());
    rows_.pop_front();
    return row;
  }

  Status status() const { return named(session_->status()); }

private:
  Status named(const Status &status) const {
    return status ? status : fail("the reference, {}: {}", options_.plan, status.error().message);
  }

  Options options_;
  std::unique_ptr<Session> session_;
  std::deque<std::vector<float>> rows_;
};

} // namespace

Status evaluate(const Options &given) {
  Options options = given;
  options.engine.prefixReuse = false; // every token's logits are needed
  ATTN_ASSIGN(const auto session, Session::open(options.plan, options));
  const Model &model = session->model();
  PromptReader prompts(options);
  ATTN_ASSIGN(const Task task, prompts.read(session->reader()));
  const std::vector<int32_t> &prompt = task.prompts.front().ids;
  if (prompt.size() < 2)
    return fail("the prompt is too short to score; expected at least 2 tokens, found {}",
                prompt.size());
  catchInterrupts();
  ATTN_ASSIGN(const auto promptLogits,
              createLogitsFile("--prompt-logits", options.promptLogitsFile, options, model));

  std::optional<Reference> reference;
  Scores scores(prompt);
  ATTN_TRY(submitPrompt(*session, prompt, [&](std::span<const float> row) {
    const std::vector<float> referenceRow = reference ? reference->nextRow() : std::vector<float>();
    if (reference && referenceRow.empty())
      return session->require(reference->status());
    scores.add(row, referenceRow);
    if (promptLogits)
      session->require(promptLogits->append(row));
  }));
  if (!options.referencePlan.empty())
    ATTN_TRY(reference.emplace(options).start(model, prompt));
  while (!session->idle()) {
    session->step();
    showProgress("prompt", scores.rows(), std::ssize(prompt));
  }

  ATTN_TRY(session->status());
  ATTN_TRY(prompts.checkNothingCameLate());
  if (promptLogits)
    ATTN_TRY(promptLogits->finish());
  if (scores.rows() < std::ssize(prompt))
    warn(fmt::format("interrupted after {} of {} tokens", scores.rows(), prompt.size()));
  if (scores.rows() > 0) {
    const Evaluation evaluation = scores.summarise(options);
    ATTN_TRY(writeResult(options.json ? toJson(evaluation) : toText(evaluation)));
  }
  session->printProfile();
  return {};
}

} // namespace attnrt::tool
