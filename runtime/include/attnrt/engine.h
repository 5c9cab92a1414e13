#pragma once

#include "attnrt/kernel_event.h"
#include "attnrt/model.h"
#include "attnrt/placement.h"
#include "attnrt/request.h"
#include "attnrt/result.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace attnrt {

inline constexpr int kMaxEngineThreads = 1024;
inline constexpr int64_t kMaxChunk = int64_t{1} << 16;
/// RoPE takes positions as f32, which counts exactly up to here.
inline constexpr int64_t kMaxContext = int64_t{1} << 24;

struct EngineOptions {
  /// "cpu", "cuda" or "cuda:N".
  std::string device = "cpu";
  /// One of instructionSets(); empty for the fastest.
  std::string instructionSet;
  /// 0 for the physical cores that this process may use, container limits included.
  int threads = 0;
  /// The most tokens in a sequence, prompt included; it may exceed the model's. 0 is the model's,
  /// or on a GPU as much of that as leaves room for the weights.
  int64_t context = 0;
  /// The most tokens in a step; 0 for 256, or up to 1024 with many experts and 2048 on a GPU.
  int64_t chunk = 0;
  /// The most memory for the KV cache; 0 for most of what is available.
  int64_t cacheBytes = 0;
  /// Keeps the pages of finished requests, for later prompts that begin with the same tokens.
  bool prefixReuse = true;
  /// The most of the cache that such pages may hold; running requests take them as they need. 0 for
  /// all of it, or for a quarter if cacheBytes is 0 too.
  int64_t prefixCacheBytes = 0;
  /// The most of a GPU's memory for weights, cache and workspace; 0 for what is free. What does not
  /// fit runs on the CPU.
  int64_t vramBytes = 0;
  /// Lets a step check guesses at the next tokens, and so yield several. It changes no token.
  bool speculation = true;
  /// The plan of a smaller model with the same vocabulary, to make such guesses; empty for none.
  std::string draft;
};

/// What this processor can run, fastest first. The last is always "reference".
std::vector<std::string> instructionSets();

using RequestId = uint64_t;

/// What one step did.
struct StepReport {
  int64_t prefillTokens = 0;
  /// With the guesses that were right.
  int64_t decodeTokens = 0;
  /// Running the model, sampling and callbacks.
  double seconds = 0;
  /// Cache pages that running requests use afterwards.
  int64_t kvBytes = 0;
};

/// An engine's state after its latest step, and its totals since it was created.
struct EngineStats {
  int64_t runningRequests = 0;
  /// Submitted, and not yet started or paused for want of cache.
  int64_t waitingRequests = 0;
  /// Pages that running requests use, and pages kept only for reuse.
  int64_t activeKvBytes = 0;
  int64_t reusableKvBytes = 0;

  int64_t steps = 0;
  double stepSeconds = 0;
  /// Tokens run through the model, those of paused requests that were run again included.
  int64_t prefillTokens = 0;
  int64_t decodeTokens = 0;
  /// Guesses that the model ran, and those of them that were right, which count as decoded too.
  int64_t draftedTokens = 0;
  int64_t acceptedTokens = 0;
  /// Prompt tokens found in the cache.
  int64_t cachedTokens = 0;
  /// How often a request gave up its pages to older ones.
  int64_t preemptions = 0;
};

/// Runs requests together, a step at a time. A request's result does not depend on the others.
///
/// One thread at a time may call step and setObserver, and any thread the rest, at any time.
/// Destroying an engine drops its unfinished requests without callbacks.
class Engine {
public:
  static Result<Engine> create(const Model &model, const EngineOptions &options = {});

  Engine(Engine &&) noexcept;
  Engine &operator=(Engine &&) noexcept;
  ~Engine();

  /// The options in effect: threads, context, chunk and the cache's sizes are not 0.
  const EngineOptions &options() const;
  /// Such as "cpu/avx2", "cuda/NVIDIA L4" or "cuda/NVIDIA L4 + cpu/avx2".
  const std::string &deviceName() const;
  /// Nothing on the CPU.
  const std::optional<Placement> &placement() const;

  /// Queues a request. Requests start in order, as the cache has room, but a short one may pass.
  /// One that is invalid or can never fit is refused here, and none of its callbacks is called.
  Result<RequestId> submit(Request request);

  /// The request ends at the start of the next step, unless it has ended by then.
  void cancel(RequestId request);
  /// The same for every request submitted so far.
  void cancelAll();

  /// Whether every request has ended.
  bool idle() const;
  EngineStats stats() const;

  /// Fails, for good, once no request can succeed: the GPU has had a fatal error, the plan's file
  /// has changed, or a weight is damaged.
  Status health() const;

  /// Decodes the sequences that are past their prompts, and fills the rest of the chunk from
  /// prompts or with guesses. A failure ends only the requests that it touches, with
  /// FinishReason::Failed.
  StepReport step();

  /// Reports every launch from now on, inside step, which then makes no guesses. An empty function
  /// stops that.
  void setObserver(KernelObserver observer);

private:
  friend struct EngineInternals;
  struct Parts;
  explicit Engine(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

} // namespace attnrt
