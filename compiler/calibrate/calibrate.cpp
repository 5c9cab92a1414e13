#include "compiler/calibrate/calibrate.h"

#include "compiler/calibrate/bit_budget.h"
#include "compiler/calibrate/matrix_feedback.h"
#include "compiler/calibrate/passages.h"
#include "compiler/calibrate/probes.h"
#include "compiler/calibrate/product_inputs.h"
#include "compiler/quantise/widths.h"
#include "runtime/backend/operands.h"
#include "runtime/format/container.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <set>

namespace attnc {

using namespace attnrt;
using namespace attnrt::format;

namespace {

constexpr int64_t kProbePassages = 4;

/// Every later token attends to the first, whose state is made and unmade by a few huge terms that
/// must cancel. Its rows count this many times their size.
constexpr float kFirstTokenFactor = 4;
constexpr float kBorrowedFactor = 0.5F;

// What a token costs, in halves of a plain pass through the model.
constexpr int64_t kCostOfWriting = 3;
constexpr int64_t kCostOfMeasuring = 5;
constexpr int64_t kCostOfProbing = 2;

/// Correlations need several tokens for each column, and more still help where they are cheap.
int64_t tokensFor(int64_t widestColumns) {
  return greater(4 * widestColumns, std::clamp<int64_t>(16 * widestColumns, 4096, 16384));
}

/// Every fork runs half the model on average, so deep models get shorter probes.
int64_t probeTokensFor(int64_t tokens, int64_t forks) {
  return std::clamp<int64_t>(tokens / forks / kProbePassages, 48, 128);
}

/// What the plan may have beyond the uncalibrated one's size: an eighth of a bit for each weight,
/// or three at 3 bits. Small models lose most and their bytes cost least, so they get up to three
/// eighths more.
int64_t spareBytes(WeightType type, int64_t weights) {
  constexpr int64_t kCheapBytes = 33'000'000;
  const int64_t eighths = bitsOf(type) == 3 ? 3 : 1;
  return std::clamp(kCheapBytes, weights * eighths / 64, weights * (eighths + 3) / 64);
}

int64_t countTokens(std::span<const Passage> passages) {
  int64_t count = 0;
  for (const Passage &passage : passages)
    count += std::ssize(passage);
  return count;
}

/// Moves the starts of a few passages to the probes. Errors on text that the rounding has seen
/// would look smaller than they are, and most of all in wide matrices.
std::vector<Passage> setAside(std::vector<Passage> &passages, int64_t length) {
  std::vector<Passage> aside;
  const int64_t count = lesser(kProbePassages, std::ssize(passages) / 4);
  if (count == 0) { // Too short a text to spare a whole passage.
    Passage &first = passages.front();
    const int64_t taken = lesser(length, ceilDiv(std::ssize(first), 4));
    aside.emplace_back(first.end() - taken, first.end());
    first.resize(greater(std::ssize(first) - taken, 1));
  }
  // An odd stride meets each kind of text that the model writes.
  const int64_t stride = count > 0 ? (std::ssize(passages) / count - 1) | 1 : 0;
  for (int64_t i = count - 1; i >= 0; --i) {
    Passage &passage = aside.emplace_back(std::move(passages[i * stride]));
    passage.resize(lesser(length, std::ssize(passage)));
    passages.erase(passages.begin() + i * stride);
  }
  return aside;
}

class Calibrator final : private InputListener {
public:
  Calibrator(const CalibrationJob &job, const Lapack &lapack, LayerWalk &walk, const Cores &cores)
      : job_(job), lapack_(lapack), walk_(walk), cores_(cores), stages_(measurableWeights(walk)) {
    for (const Kernel &kernel : walk.program().kernels)
      if (const auto *embed = std::get_if<kernel::Embed>(&kernel))
        lookedUp_.insert(walk.weightOf(embed->table));
    for (std::vector<size_t> &weights : stages_) {
      std::erase_if(weights, std::not_fn(job.isFree));
      for (const size_t weight : weights)
        planRoundings(weight);
    }
  }

  Result<Calibration> run() {
    if (roundings_.empty())
      return fail(
          "--calibrate has no matrix to round: all are already quantised or fixed; leave it "
          "out, or name a smaller --weight-type");
    ATTN_ASSIGN(result_.storage,
                ScratchFile::create(job_.scratchFolder, job_.scratchFlag, scratchBytes_));
    result_.wantedTokens = tokensFor(widestColumns_);
    const int64_t probeTokens = probeTokensFor(result_.wantedTokens, std::ssize(roundings_));
    expectWork(result_.wantedTokens, kProbePassages * probeTokens);
    ATTN_ASSIGN(std::vector<Passage> passages, obtainText());
    result_.tokens = countTokens(passages);
    const std::vector<Passage> aside =
        hasChoices() ? setAside(passages, probeTokens) : std::vector<Passage>();
    expectWork(countTokens(passages), countTokens(aside));

    std::vector<Stream> streams;
    streams.reserve(passages.size());
    for (const Passage &passage : passages)
      streams.push_back({passage});
    Probes probes(walk_, cores_, aside);
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      ATTN_TRY(measureStage(walk_, stage, streams, cores_, *this, counter(kCostOfMeasuring)));
      std::vector<Substitute> rounded;
      for (const size_t weight : stages_[stage])
        rounded.push_back({weight, job_.type, bytesOf(roundings_[weight].front())});
      ATTN_TRY(probes.advance(stage, rounded, counter(kCostOfProbing)));
      result_.storage.putAway();
    }
    choose(probes.divergences());
    return std::move(result_);
  }

private:
  /// Which type a matrix deserves is known only at the end, long after its Gram matrix is gone. So
  /// it is rounded to each that it may get.
  struct Rounding {
    WeightType type;
    int64_t offset; // in the storage
    int64_t bytes;
    double cost = 0;
  };

  static int64_t sizeOf(const Tensor &tensor, WeightType type) {
    return tensor.count() * matrixBytes(type, tensor.matrixRows(), tensor.columns());
  }

  std::byte *bytesOf(const Rounding &rounding) const {
    return result_.storage.data() + rounding.offset;
  }

  bool hasChoices() const { return widened(job_.type, 1) != job_.type; }

  void planRoundings(size_t weight) {
    const Tensor &tensor = *job_.recipes[weight].tensor;
    widestColumns_ = greater(widestColumns_, tensor.columns());
    // Experts are most of their model: the budget would not reach to two more bits.
    const int mostSteps = tensor.count() > 1 ? 1 : 2;
    std::vector<Rounding> &roundings = roundings_[weight];
    for (int steps = 0; steps <= mostSteps; ++steps) {
      const WeightType type = widened(job_.type, steps);
      if (steps > 0 && type == roundings.back().type)
        break;
      roundings.push_back({type, scratchBytes_, sizeOf(tensor, type)});
      scratchBytes_ = roundUp(scratchBytes_ + roundings.back().bytes, kWeightAlignment);
    }
  }

  Result<std::vector<Passage>> obtainText() {
    return obtainPassages({job_.plan, job_.text, job_.textName, "--calibrate", "FILE"},
                          result_.wantedTokens, job_.threads, [&](int64_t tokens) {
                            count(tokens * kCostOfWriting * std::ssize(stages_));
                          });
  }

  void expectWork(int64_t tokens, int64_t probeTokens) {
    const bool toWrite = !job_.text && result_.tokens == 0;
    total_ = done_;
    for (int64_t forks = 0; const std::vector<size_t> &weights : stages_) {
      forks += std::ssize(weights);
      total_ += tokens * (kCostOfMeasuring + (toWrite ? kCostOfWriting : 0)) +
                forks * probeTokens * kCostOfProbing;
    }
  }

  void count(int64_t work) {
    done_ += work;
    job_.progress(lesser(done_, total_), total_);
  }

  std::function<void(const Stream &)> counter(int64_t cost) {
    return [this, cost](const Stream &stream) { count(cost * std::ssize(stream.tokens)); };
  }

  bool wants(size_t weight) const override { return roundings_.contains(weight); }

  int64_t leastExpertRows(const Matrix &gateUp) const override { return gateUp.columns; }

  Result<Gram *> gramOf(MatrixId matrix) {
    if (!grams_.contains(matrix)) {
      ATTN_ASSIGN(Gram gram, Gram::create(job_.recipes[matrix.weight].tensor->columns(), cores_));
      grams_.emplace(matrix, std::move(gram));
    }
    return &grams_.at(matrix);
  }

  Status take(MatrixId matrix, const attnrt::Tensor &rows,
              std::span<const RowOrigin> origins) override {
    std::vector<float> factors;
    for (const RowOrigin &origin : origins)
      factors.push_back(origin.borrowed        ? kBorrowedFactor
                        : origin.position == 0 ? kFirstTokenFactor
                                               : 1);
    ATTN_ASSIGN(Gram * gram, gramOf(matrix));
    return gram->add(rows, factors);
  }

  Status finish(MatrixId matrix) override {
    if (const Status status = round(matrix); !status)
      return fail("tensor '{}' {}", job_.recipes[matrix.weight].name, status.error().message);
    return {};
  }

  Status round(MatrixId matrix) {
    ATTN_ASSIGN(Gram * gram, gramOf(matrix));
    ATTN_ASSIGN(Gram::Sum sum, std::move(*gram).finish());
    grams_.erase(matrix);
    ATTN_ASSIGN(
        const MatrixFeedback feedback,
        MatrixFeedback::create(std::move(sum), lookedUp_.contains(matrix.weight), cores_, lapack_));
    const Tensor &tensor = *job_.recipes[matrix.weight].tensor;
    for (Rounding &rounding : roundings_[matrix.weight]) {
      std::byte *out = bytesOf(rounding) + matrix.index * (rounding.bytes / tensor.count());
      ATTN_ASSIGN(const double cost,
                  feedback.round(rowsOf(tensor, matrix.index), rounding.type, out));
      rounding.cost += cost;
    }
    return {};
  }

  /// A wider type's divergence is the probed one's, in proportion to their costs.
  void choose(const std::map<size_t, double> &divergences) {
    std::vector<std::vector<Offer>> offers;
    int64_t budget = 0;
    int64_t weights = 0;
    for (const auto &[weight, roundings] : roundings_) {
      const WeightRecipe &recipe = job_.recipes[weight];
      budget += sizeOf(*recipe.tensor, *recipe.packing);
      weights += recipe.tensor->rows() * recipe.tensor->columns();
      std::optional<double> &divergence = result_.weights[weight].divergence;
      if (divergences.contains(weight))
        divergence = divergences.at(weight);
      const double least = roundings.front().cost;
      offers.emplace_back();
      for (const Rounding &rounding : roundings)
        offers.back().push_back(
            {rounding.bytes, least > 0 ? divergence.value_or(0) * rounding.cost / least : 0});
    }
    const std::vector<size_t> picks = spendBytes(offers, budget + spareBytes(job_.type, weights));
    for (auto pick = picks.begin(); const auto &[weight, roundings] : roundings_) {
      const Rounding &chosen = roundings[*pick++];
      result_.weights[weight].type = chosen.type;
      result_.weights[weight].encoded = bytesOf(chosen);
    }
  }

  const CalibrationJob &job_;
  const Lapack &lapack_;
  LayerWalk &walk_;
  const Cores &cores_;
  /// The weights to round in each.
  std::vector<std::vector<size_t>> stages_;
  std::set<size_t> lookedUp_;
  std::map<size_t, std::vector<Rounding>> roundings_;
  std::map<MatrixId, Gram> grams_;
  int64_t widestColumns_ = 0;
  int64_t scratchBytes_ = 0;
  int64_t done_ = 0;
  int64_t total_ = 0;
  Calibration result_;
};

} // namespace

Result<Calibration> calibrate(const CalibrationJob &job, const Lapack &lapack) {
  ATTN_ASSIGN(const std::unique_ptr<Plan> plan, Plan::open(job.plan));
  ATTN_ASSIGN(const Cores cores, Cores::create(job.threads));
  ATTN_ASSIGN(const std::unique_ptr<LayerWalk> walk, LayerWalk::create(*plan, cores));
  return Calibrator(job, lapack, *walk, cores).run();
}

} // namespace attnc
