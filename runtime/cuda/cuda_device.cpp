#include "runtime/cuda/cuda_device.h"

#include "runtime/cuda/allocator.h"
#include "runtime/cuda/attention/attention.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/inspector.h"
#include "runtime/cuda/peers.h"
#include "runtime/cuda/products/products.h"
#include "runtime/cuda/recurrent/recurrent.h"
#include "runtime/cuda/step_uploader.h"
#include "runtime/cuda/tensors/tensors.h"
#include "runtime/support/errors.h"
#include "runtime/support/lasting_error.h"

#include <algorithm>

namespace attnrt::cuda {
namespace {

/// What NVIDIA recommends for Hopper. Weights pass through it on their way in.
constexpr int64_t kBlasWorkspaceBytes = int64_t{32} << 20;
/// The most of the budget that goes to a product's strips.
constexpr int64_t kStripShare = 64;

template <class Kernel>
void dispatch(const Kernel &kernel, const StepView &step, const Peers &peers, Queue &queue) {
  if constexpr (Kernel::kTraits.collective)
    peers.run(kernel, queue);
  else if constexpr (std::is_same_v<Kernel, kernel::Embed>)
    products::run(kernel, step.device.tokens, queue);
  else if constexpr (requires { products::run(kernel, queue); })
    products::run(kernel, queue);
  else if constexpr (requires { tensors::run(kernel, queue); })
    tensors::run(kernel, queue);
  else if constexpr (requires { tensors::run(kernel, step, queue); })
    tensors::run(kernel, step, queue);
  else if constexpr (requires { recurrent::run(kernel, step, queue); })
    recurrent::run(kernel, step, queue);
  else
    attention::run(kernel, step, queue);
}

class CudaDevice final : public Device {
public:
  explicit CudaDevice(const Gpu &gpu) : gpu_(gpu), allocator_(gpu.budgetBytes) {
    queue_.hardware = gpu.hardware;
    select();
    queue_.check(cudaStreamCreateWithFlags(&queue_.stream, cudaStreamNonBlocking),
                 "cudaStreamCreate");
  }

  ~CudaDevice() override {
    select();
    if (queue_.stream == nullptr)
      return;
    queue_.check(cudaStreamSynchronize(queue_.stream), "cudaStreamSynchronize");
    graphs_.clear();
    peers_.leave();
    stopBlas(queue_);
    queue_.check(cudaStreamDestroy(queue_.stream), "cudaStreamDestroy");
  }

  std::string name() const override { return "cuda/" + gpu_.name; }
  int64_t budgetBytes() const override { return allocator_.budgetBytes(); }

  PageSizes pageSizes(const CacheLayer &layer) const override {
    return layer.isRecurrent() ? statePageSizes(layer) : attention::pageSizes(layer);
  }

  int64_t bytesOf(const MatrixStack &matrices) const override {
    return matrices.count * deviceBytes(matrices.first);
  }

  int64_t overheadBytes(std::span<const Kernel> program, const StepLimits &limits) const override {
    return kBlasWorkspaceBytes + Allocator::charge(scratchBytes(program, limits)) +
           StepUploader::bytesFor(program, limits) + Inspector::bytesFor(limits);
  }

  Result<std::byte *> allocate(int64_t bytes) override {
    select();
    Result<Allocator::Buffer> buffer = allocator_.allocate(bytes);
    if (!buffer)
      return diagnose(buffer.error());
    return buffers_.emplace_back(*std::move(buffer)).get();
  }

  Status upload(const MatrixStack &matrices, std::byte *to) override {
    ATTN_TRY(start());
    if (format::isQuantised(matrices.first.type) || matrices.first.byRows)
      queue_.copy(to, matrices.first.data, bytesOf(matrices), cudaMemcpyHostToDevice);
    else
      uploadFloats(matrices, to);
    return finish();
  }

  void copy(void *to, const void *from, int64_t bytes, Direction direction) override {
    select();
    queue_.copy(to, from, bytes,
                direction == Direction::ToDevice ? cudaMemcpyHostToDevice
                : direction == Direction::ToHost ? cudaMemcpyDeviceToHost
                                                 : cudaMemcpyDeviceToDevice);
  }

  Status load(std::span<const Kernel> program, const StepLimits &limits) override {
    ATTN_TRY(start());
    ATTN_TRY(finish());
    graphs_.clear();
    program_ = program;
    step_ = {.limits = limits};
    scratch_.reset();
    const int64_t bytes = scratchBytes(program, limits);
    ATTN_ASSIGN(scratch_, allocator_.allocate(bytes));
    queue_.setScratch({scratch_.get(), static_cast<size_t>(bytes)});
    ATTN_TRY(inspector_.load(limits, allocator_));
    return uploader_.load(program, limits, allocator_);
  }

  Status begin(const Step &step) override {
    select();
    step_.host = step;
    ATTN_ASSIGN(step_.device, uploader_.upload(step, queue_));
    const auto decodes = [](const StepSequence &sequence) {
      return sequence.phase == Phase::Decode && sequence.tokenCount == 1;
    };
    replays_ = step_.limits.ragged && std::ranges::all_of(step.sequences, decodes);
    return {};
  }

  void launch(size_t first, size_t end) override {
    select();
    const auto launches = [&] {
      for (const Kernel &kernel : program_.subspan(first, end - first)) {
        const ScratchScope scope(queue_);
        std::visit([&](const auto &each) { dispatch(each, step_, peers_, queue_); }, kernel);
      }
    };
    if (!replays_ || end - first < 2)
      return launches();
    graphs_.run({.firstKernel = first,
                 .endKernel = end,
                 .sequences = step_.host.sequences.size(),
                 .outputs = step_.host.outputRows.size(),
                 .geometry = attention::decodeGeometry(step_.host)},
                std::cref(launches), queue_);
  }

  std::span<const int32_t> pickTokens(const Tensor &logits,
                                      std::span<const WantedPick> rows) override {
    select();
    return inspector_.pickTokens(logits, rows, queue_);
  }

  Result<std::string> peerInvitation() override { return peers_.invitation(); }

  Status joinPeers(std::string_view invitation, int rank, int ranks) override {
    select();
    return peers_.join(invitation, rank, ranks);
  }

  void leavePeers() override { peers_.leave(); }
  bool hasPeers() const override { return peers_.joined(); }

  Result<bool> allFinite(const Tensor &tensor) override {
    select();
    const int32_t &found = inspector_.findNonFinite(tensor, queue_);
    ATTN_TRY(finish());
    return found == 0;
  }

  Status finish() override {
    select();
    queue_.check(cudaStreamSynchronize(queue_.stream), "running the kernels");
    return takeFailure();
  }

  Status takeFailure() {
    if (!queue_.failed())
      return {};
    static_cast<void>(cudaGetLastError()); // cuBLAS could take it for its own
    uploader_.forget();
    return diagnose(fail("on cuda:{} ({}), {}", gpu_.index, gpu_.name, queue_.takeFailure()));
  }

  Status health() const override { return lost_.status(); }

private:
  /// After a fault in a kernel or in the card, every later call of the process fails too. So a
  /// harmless call tells a fatal error from one that concerns only this step.
  Error diagnose(Error error) {
    if (cudaStreamSynchronize(queue_.stream) == cudaSuccess)
      return error;
    lost_.set(fail("the GPU is unusable until this process is restarted: {}", error.message));
    return lost_.status().error();
  }

  /// The current device is each thread's own, and an engine may change threads.
  void select() { queue_.check(cudaSetDevice(gpu_.index), "cudaSetDevice"); }

  /// Not in the constructor, so that a budget too small for this gets the placement's explanation.
  Status start() {
    select();
    if (staging_ != nullptr)
      return {};
    ATTN_ASSIGN(staging_, allocate(kBlasWorkspaceBytes));
    startBlas({staging_, kBlasWorkspaceBytes}, queue_);
    return takeFailure();
  }

  void uploadFloats(const MatrixStack &matrices, std::byte *to) {
    const Matrix &matrix = matrices.first;
    const int64_t panelBytes = format::panelBytes(matrix.type, matrix.columns);
    const int64_t panels = matrices.count * paddedRows(matrix) / format::kPanelRows;
    const int64_t atOnce = kBlasWorkspaceBytes / panelBytes;
    if (atOnce == 0)
      return queue_.fail(
          fmt::format("a matrix of {} columns is too wide; use --device cpu", matrix.columns));
    for (int64_t first = 0; first < panels; first += atOnce) {
      const int64_t count = lesser(atOnce, panels - first);
      const Matrix part = {staging_, matrix.type, count * format::kPanelRows, matrix.columns};
      queue_.copy(staging_, matrix.data + first * panelBytes, count * panelBytes,
                  cudaMemcpyHostToDevice);
      products::rearrange(part, to, queue_);
      to += deviceBytes(part);
    }
  }

  int64_t scratchBytes(std::span<const Kernel> program, const StepLimits &limits) const {
    const int64_t stripBytes = lesser(products::kStripBytes, budgetBytes() / kStripShare);
    int64_t most = 0;
    for (const Kernel &kernel : program) {
      if (const auto *linear = std::get_if<kernel::Linear>(&kernel))
        most = greater(most, products::scratchBytes(*linear, stripBytes));
      else if (const auto *heads = std::get_if<kernel::HeadLinear>(&kernel))
        most = greater(most, products::scratchBytes(*heads, stripBytes));
      else if (const auto *experts = std::get_if<kernel::Experts>(&kernel))
        most = greater(most, products::scratchBytes(*experts));
      else if (const auto *ffn = std::get_if<kernel::SparseFfn>(&kernel))
        most = greater(most, products::scratchBytes(*ffn, stripBytes));
      else if (const auto *gather = std::get_if<kernel::Gather>(&kernel))
        most = greater(most, Peers::scratchBytes(*gather));
      else
        most = greater(most, attention::scratchBytes(kernel, limits, gpu_.hardware));
    }
    return most;
  }

  Gpu gpu_;
  Allocator allocator_;
  std::vector<Allocator::Buffer> buffers_;
  Allocator::Buffer scratch_;
  std::byte *staging_ = nullptr;
  Queue queue_;
  StepUploader uploader_;
  Inspector inspector_;
  GraphCache graphs_;
  Peers peers_;
  std::span<const Kernel> program_;
  StepView step_;
  bool replays_ = false;
  LastingError lost_;
};

} // namespace

Result<std::unique_ptr<Device>> createDevice(const Gpu &gpu) {
  auto device = std::make_unique<CudaDevice>(gpu);
  ATTN_TRY(device->takeFailure());
  return std::unique_ptr<Device>(std::move(device));
}

} // namespace attnrt::cuda
