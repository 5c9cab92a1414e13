#include "compiler/calibrate/neuron_study.h"

#include "compiler/calibrate/neuron_choice.h"
#include "compiler/calibrate/passages.h"
#include "compiler/calibrate/probes.h"
#include "passes/measured_weights.h"
#include "runtime/backend/rows.h"
#include "runtime/support/errors.h"

#include <algorithm>

namespace attnc {

using namespace attnrt;

namespace {

/// Of every so many passages one sets the thresholds, and one is held out.
constexpr int64_t kFolds = 8;

class Study {
public:
  Study(const StudyJob &job, const Lapack &lapack, LayerWalk &walk, const Cores &cores)
      : job_(job), lapack_(lapack), walk_(walk), cores_(cores) {}

  Result<NeuronStudy> run() {
    ATTN_ASSIGN(const std::vector<Passage> passages, obtainText());
    for (int64_t index = 0; const Passage &passage : passages) {
      const int64_t fold = (index + index / kFolds) % kFolds; // so that kinds of text mix
      ++index;
      result_.foundTokens += std::ssize(passage);
      (fold == 1 ? tuning_ : fold == kFolds / 2 ? exact_ : fitting_).push_back({passage});
    }
    result_.wantedTokens = wantedTokens();
    approximate_ = exact_;
    const size_t last = walk_.stages().size() - 1;
    for (size_t stage = 0; stage < last; ++stage) {
      ATTN_TRY(studyStage(stage));
      job_.progress(kStageWork * static_cast<int64_t>(stage + 1) + writingWork(), totalWork());
    }
    ATTN_TRY(compareOutputs(last));
    const auto ratio = [](int64_t part, int64_t whole) {
      return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 1;
    };
    result_.firing = ratio(counts_.firing, counts_.all);
    result_.computed = ratio(counts_.computed, counts_.all);
    result_.recall = ratio(counts_.found, counts_.firing);
    return std::move(result_);
  }

private:
  static constexpr int64_t kStageWork = 1000;

  int64_t stagesWork() const { return kStageWork * (std::ssize(walk_.stages()) - 1); }
  int64_t writingWork() const { return job_.text ? 0 : stagesWork() / 2; }
  int64_t totalWork() const { return stagesWork() + writingWork(); }

  int64_t wantedTokens() const {
    int64_t tokens = kFolds * kPassageTokens;
    for (const Kernel &kernel : walk_.program().kernels)
      if (const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel))
        tokens = greater(tokens, 8 * predictorFor(ffn->gate.type, ffn->gate.rows, ffn->gate.columns,
                                                  job_.settings.rank.value_or(-1))
                                         .rank);
    return job_.settings.tokens.value_or(tokens);
  }

  /// At least kFolds.
  Result<std::vector<Passage>> obtainText() const {
    const int64_t wanted = wantedTokens();
    int64_t written = 0;
    ATTN_ASSIGN(
        std::vector<Passage> passages,
        obtainPassages({job_.plan, job_.text, job_.settings.text, "--sparse-ffn", "text=FILE"},
                       wanted, job_.threads, [&](int64_t tokens) {
                         written = lesser(written + tokens, wanted);
                         job_.progress(writingWork() * written / wanted, totalWork());
                       }));
    while (std::ssize(passages) < kFolds) {
      Passage &longest = *std::ranges::max_element(passages, {}, &Passage::size);
      Passage half(longest.begin() + std::ssize(longest) / 2, longest.end());
      longest.resize(longest.size() / 2);
      passages.push_back(std::move(half));
    }
    return passages;
  }

  kernel::SparseFfn *networkAt(size_t launch) const {
    return std::get_if<kernel::SparseFfn>(&walk_.kernel(launch));
  }

  Result<std::map<size_t, NeuronChoice>> fitStage(size_t stage) {
    std::map<size_t, std::vector<float>> inputs; // by launch
    const auto collect = [&](size_t launch) {
      const kernel::SparseFfn *ffn = networkAt(launch);
      for (int64_t row = 0; ffn != nullptr && row < ffn->input->shape[0]; ++row)
        inputs[launch].insert(inputs[launch].end(), rowAt(*ffn->input, row),
                              rowAt(*ffn->input, row) + ffn->gate.columns);
      return Status();
    };
    int64_t tuningRows = 0;
    for (std::vector<Stream> *streams : {&fitting_, &tuning_})
      for (Stream &stream : *streams) {
        ATTN_TRY(walk_.advance(stream, stage, {.watch = collect}));
        tuningRows += streams == &tuning_ ? std::ssize(stream.tokens) : 0;
      }

    std::map<size_t, NeuronChoice> choices;
    for (auto &[launch, values] : inputs) {
      const kernel::SparseFfn &ffn = *networkAt(launch);
      const NeuronChoice::Network network = {ffn, job_.recipes[walk_.weightOf(ffn.gate)],
                                             job_.recipes[walk_.weightOf(ffn.down)]};
      const int64_t width = ffn.gate.columns;
      const int64_t rows = std::ssize(values) / width;
      values.resize(values.size() + format::kBlockColumns); // Kernels may read past a row.
      Result<NeuronChoice> choice =
          NeuronChoice::fit(network, rowsAt(values.data(), rows, width, width), tuningRows,
                            job_.settings, cores_, lapack_);
      if (!choice)
        return fail("tensor '{}' {}", network.gate.name, choice.error().message);
      choices.emplace(launch, *std::move(choice));
    }
    return choices;
  }

  Status studyStage(size_t stage) {
    ATTN_ASSIGN(auto choices, fitStage(stage));
    for (Stream &stream : exact_)
      ATTN_TRY(walk_.advance(stream, stage, {}));
    const auto choose = [&](size_t launch) {
      const auto choice = choices.find(launch);
      return choice != choices.end() ? choice->second.apply(*networkAt(launch), counts_) : Status();
    };
    for (Stream &stream : approximate_)
      ATTN_TRY(walk_.advance(stream, stage, {.watch = choose}));
    for (auto &[launch, choice] : choices) {
      networkAt(launch)->wanted = nullptr;
      networkAt(launch)->floors = nullptr;
      std::move(choice).moveInto(result_.measurements);
    }
    return {};
  }

  Status compareOutputs(size_t stage) {
    const attnrt::Tensor &output = walk_.output();
    for (size_t i = 0; i < exact_.size(); ++i) {
      ATTN_TRY(walk_.advance(exact_[i], stage, {}));
      const int64_t width = rowLength(output);
      const std::vector<float> expected(output.data, output.data + output.shape[0] * width);
      ATTN_TRY(walk_.advance(approximate_[i], stage, {}));
      for (int64_t row = 0; row < output.shape[0]; ++row, ++result_.tokens)
        result_.divergence += outputDistance(walk_, std::span(expected).subspan(row * width, width),
                                             rowAt(output, row));
    }
    result_.divergence /= static_cast<double>(result_.tokens);
    return {};
  }

  const StudyJob &job_;
  const Lapack &lapack_;
  LayerWalk &walk_;
  const Cores &cores_;
  std::vector<Stream> fitting_;
  std::vector<Stream> tuning_;
  /// The held-out passages, through both models.
  std::vector<Stream> exact_;
  std::vector<Stream> approximate_;
  NeuronChoice::Counts counts_;
  NeuronStudy result_;
};

} // namespace

Result<NeuronStudy> studyNeurons(const StudyJob &job, const Lapack &lapack) {
  ATTN_ASSIGN(const std::unique_ptr<Plan> plan, Plan::open(job.plan));
  ATTN_ASSIGN(const Cores cores, Cores::create(job.threads));
  ATTN_ASSIGN(const std::unique_ptr<LayerWalk> walk, LayerWalk::create(*plan, cores));
  return Study(job, lapack, *walk, cores).run();
}

} // namespace attnc
