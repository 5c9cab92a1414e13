#include "runtime/cpu/vector_backend.h"

#include "runtime/backend/collectives.h"
#include "runtime/backend/rows.h"
#include "runtime/cpu/attention_runner.h"
#include "runtime/cpu/expert_runner.h"
#include "runtime/cpu/index_runner.h"
#include "runtime/cpu/linear_runner.h"
#include "runtime/cpu/recurrent_runner.h"
#include "runtime/cpu/routing.h"
#include "runtime/cpu/sparse_runner.h"
#include "runtime/cpu/strided_kernels.h"
#include "runtime/support/errors.h"

namespace attnrt::cpu {
namespace {

/// Whether `rows` is `tensor` with all but its first dimension flattened.
bool isFlattened(const Tensor &tensor, const Tensor &rows) {
  int64_t length = 1;
  for (int axis = tensor.rank - 1; axis > 0; length *= tensor.shape[axis--])
    if (tensor.strides[axis] != length)
      return false;
  return tensor.data == rows.data && tensor.shape[0] == rows.shape[0] &&
         tensor.strides[0] == rows.strides[0] && length == rows.shape[1];
}

class VectorBackend final : public Backend {
public:
  VectorBackend(const InstructionSet &set, std::shared_ptr<ThreadPool> pool)
      : name_(set.name), pool_(std::move(pool)), workers_{*pool_, *set.kernels, watcher_},
        linear_(workers_), experts_(workers_), sparse_(workers_), attention_(workers_),
        index_(workers_), recurrent_(workers_) {}

  std::string name() const override { return "cpu/" + name_; }

  PageSizes pageSizes(const CacheLayer &layer) const override {
    if (layer.isRecurrent())
      return statePageSizes(layer);
    const PageLayout page = pageLayout(layer);
    return {layer.heads * (page.headBytes + page.sketchBytes),
            layer.summaryBlock > 0 ? layer.heads * page.summaryHeadBytes : 0};
  }

  void load(std::span<const Kernel> program) override { program_ = program; }

  Status begin(const Step &step) override {
    step_ = step;
    ATTN_TRY(linear_.begin(program_));
    ATTN_TRY(experts_.begin(program_));
    ATTN_TRY(sparse_.begin(program_));
    ATTN_TRY(index_.begin(program_, step));
    ATTN_TRY(recurrent_.begin(program_, step));
    return attention_.begin(program_, step);
  }

  void launch(size_t index) override {
    next_ = index + 1 < program_.size() ? &program_[index + 1] : nullptr;
    std::visit([this](const auto &kernel) { run(kernel); }, program_[index]);
  }

  void watchWeights(WeightWatcher *watcher) override { watcher_ = watcher; }

  void runTasks(int64_t count, const std::function<void(int64_t)> &task) override {
    pool_->run(count, [&](int64_t index, int) { task(index); });
  }

private:
  /// The next launch, if it is a Linear that takes `out` as it is. The producer then converts each
  /// part of `out` to that Linear's operand while it is still in the cache.
  const kernel::Linear *consumerOf(const Tensor &out) const {
    const auto *linear = std::get_if<kernel::Linear>(next_);
    const bool direct =
        linear != nullptr && linear->norm.gain == nullptr && isFlattened(out, *linear->input);
    return direct ? linear : nullptr;
  }

  void run(const kernel::Linear &linear) { linear_.run(linear, consumerOf(*linear.out)); }

  void run(const kernel::HeadLinear &linear) {
    if (LinearRunner::takes(linear))
      linear_.run(linear);
    else
      cpu::run(linear, step_, workers_);
  }

  void run(const kernel::Attention &attention) {
    const kernel::Linear *consumer =
        AttentionRunner::fillsWholeBlocks(attention) ? consumerOf(*attention.out) : nullptr;
    attention_.run(attention, consumer != nullptr ? linear_.sinkFor(*consumer) : nullptr);
  }

  void run(const kernel::CacheAppend &append) { attention_.run(append); }
  void run(const kernel::CacheRead &read) { attention_.run(read); }
  void run(const kernel::MobaSelect &select) { attention_.run(select); }
  void run(const kernel::SketchSelect &select) { attention_.run(select); }
  void run(const kernel::LatentAttention &latent) { attention_.run(latent); }
  void run(const kernel::TiedAttention &tied) { attention_.run(tied); }
  void run(const kernel::Pool &pool) { attention_.run(pool); }
  void run(const kernel::DsaSelect &select) { index_.run(select); }

  void run(const kernel::CausalConv &conv) { recurrent_.run(conv); }

  void run(const kernel::DeltaRule &rule) {
    const kernel::Linear *consumer =
        rowLength(*rule.out) % format::kBlockColumns == 0 ? consumerOf(*rule.out) : nullptr;
    recurrent_.run(rule, consumer != nullptr ? linear_.sinkFor(*consumer) : nullptr);
  }

  void run(const kernel::Route &route) {
    workers_.forRows(route.logits->shape[0], rowLength(*route.logits),
                     [&](Range tokens) { routeTokens(route, tokens); });
  }

  void run(const kernel::Experts &experts) { experts_.run(experts); }
  void run(const kernel::SparseFfn &ffn) { sparse_.run(ffn); }

  template <class K>
  void run(const K &kernel) {
    if constexpr (K::kTraits.rowwise)
      workers_.forRows(rowCount(*kernel.out), rowLength(*kernel.out), [&](Range rows) {
        workers_.kernels.rowwise(K::kTraits.index, &kernel, rows);
      });
    else if constexpr (K::kTraits.collective)
      step_.collectives->run(kernel);
    else
      cpu::run(kernel, step_, workers_);
  }

  std::string name_;
  std::shared_ptr<ThreadPool> pool_;
  WeightWatcher *watcher_ = nullptr;
  Workers workers_;
  LinearRunner linear_;
  ExpertRunner experts_;
  SparseRunner sparse_;
  AttentionRunner attention_;
  IndexRunner index_;
  RecurrentRunner recurrent_;
  std::span<const Kernel> program_;
  Step step_;
  const Kernel *next_ = nullptr;
};

} // namespace

std::unique_ptr<Backend> createVectorBackend(const InstructionSet &set,
                                             std::shared_ptr<ThreadPool> pool) {
  return std::make_unique<VectorBackend>(set, std::move(pool));
}

} // namespace attnrt::cpu
