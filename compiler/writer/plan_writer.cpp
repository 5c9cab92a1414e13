#include "compiler/writer/plan_writer.h"

#include "runtime/format/container.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/memory.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

namespace attnc {

namespace fb = attnrt::fb;
using attnrt::ceilDiv;
using attnrt::roundUp;
using attnrt::Status;
using attnrt::format::FileHeader;
using attnrt::format::kPieceBytes;

namespace {

/// Writes of whole, aligned huge pages let the page cache keep the plan in huge pages, which the
/// runtime then maps.
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
/// For the buffers of all threads together.
constexpr int64_t kMemoryBudget = int64_t{512} << 20;

/// Cuts the file into equal windows. Each thread fills one at a time, and then waits for its turn
/// to checksum and append it, so the file is written in order while later windows are being made.
class WeightStream {
public:
  WeightStream(std::span<fb::WeightT *const> entries, std::span<const WeightRecipe> recipes,
               int64_t weightsOffset, attnrt::OutputFile &file, const WriteOptions &options)
      : weights_(recipes.size()), file_(file), options_(options), fileBytes_(weightsOffset) {
    for (size_t i = 0; i < weights_.size(); ++i) {
      Weight &weight = weights_[i];
      weight.entry = entries[i];
      weight.recipe = &recipes[i];
      weight.begin = weightsOffset + static_cast<int64_t>(weight.entry->offset);
      fileBytes_ = weight.end = weight.begin + static_cast<int64_t>(weight.entry->bytes);
      largestSlice_ = std::max(largestSlice_, recipes[i].sliceBytes());
      largestScratch_ = std::max(largestScratch_, recipes[i].scratchBytes());
    }
    // A slice across the edge of a window is made twice; this keeps that waste small.
    windowBytes_ = roundUp(std::max(2 * kHugePageBytes, 4 * largestSlice_), kHugePageBytes);
  }

  int64_t fileBytes() const { return fileBytes_; }

  Status write() {
    // An encoder that a thread has made may be about as large as its scratch.
    const int64_t affordable = kMemoryBudget / (bufferBytes() + 2 * largestScratch_);
    const int64_t threads =
        std::min({int64_t{options_.threads}, affordable, ceilDiv(fileBytes_, windowBytes_)});
    std::vector<std::jthread> helpers;
    try {
      while (std::ssize(helpers) + 1 < threads)
        helpers.emplace_back([this] { work(); });
    } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    work();
    helpers.clear();
    return status_;
  }

private:
  struct Weight {
    fb::WeightT *entry = nullptr;
    const WeightRecipe *recipe = nullptr;
    /// In the file.
    int64_t begin = 0;
    int64_t end = 0;
    /// Made by the first thread to need it, and dropped when the weight has been written.
    std::optional<WeightEncoder> encoder;
    std::once_flag encoderMade;
  };

  struct Window {
    int64_t begin;
    int64_t end;
    /// Holds the file's byte `begin`, and has room for a slice before that and after `end`.
    std::byte *data;

    std::byte *at(int64_t offset) const { return data + (offset - begin); }
  };

  int64_t marginBytes() const { return roundUp(largestSlice_, attnrt::format::kWeightAlignment); }
  int64_t bufferBytes() const { return windowBytes_ + 2 * marginBytes(); }

  std::span<Weight> weightsIn(const Window &window) {
    return {std::ranges::upper_bound(weights_, window.begin, {}, &Weight::end),
            std::ranges::lower_bound(weights_, window.end, {}, &Weight::begin)};
  }

  void work() {
    attnrt::Memory buffer;
    if (!buffer.reserve(bufferBytes())) {
      const std::lock_guard lock(mutex_);
      status_ = outOfMemory();
      turn_.notify_all();
      return;
    }
    for (int64_t begin = claim(); begin < fileBytes_; begin = claim()) {
      const Window window = {begin, std::min(begin + windowBytes_, fileBytes_),
                             buffer.data() + marginBytes()};
      const Status filled = tryFill(window);
      // Errors wait their turn too, so that the one reported is the first in the file.
      std::unique_lock lock(mutex_);
      turn_.wait(lock, [&] { return written_ == begin || !status_; });
      if (status_)
        status_ = filled ? append(window) : filled;
      written_ = window.end;
      turn_.notify_all();
      if (!status_)
        return;
    }
  }

  int64_t claim() { return claimed_.fetch_add(windowBytes_); }

  /// A thread that threw would never take its turn, and the others would wait for ever.
  Status tryFill(const Window &window) {
    try {
      return fill(window);
    } catch (const std::bad_alloc &) {
      return outOfMemory();
    }
  }

  static attnrt::Error outOfMemory() { return {"out of memory while writing the weights"}; }

  Status fill(const Window &window) {
    int64_t filled = window.begin;
    const auto padTo = [&](int64_t offset) {
      if (filled < offset)
        std::memset(window.at(filled), 0, offset - filled);
    };
    for (Weight &weight : weightsIn(window)) {
      padTo(weight.begin);
      std::call_once(weight.encoderMade, [&] { weight.encoder.emplace(*weight.recipe); });
      const int64_t slice = weight.recipe->sliceBytes();
      const int64_t first = (std::max(window.begin, weight.begin) - weight.begin) / slice;
      const int64_t last = ceilDiv(std::min(window.end, weight.end) - weight.begin, slice);
      ATTN_TRY(
          weight.encoder->encode(first, last - first, window.at(weight.begin + first * slice)));
      filled = weight.end;
    }
    padTo(window.end);
    return {};
  }

  Status append(const Window &window) {
    for (Weight &weight : weightsIn(window)) {
      hash(weight, window);
      if (weight.end <= window.end)
        weight.encoder.reset();
    }
    ATTN_TRY(file_.append({window.data, window.at(window.end)}));
    if (options_.progress)
      options_.progress(window.end, fileBytes_);
    return {};
  }

  /// A piece may begin in an earlier window, and end in a later one.
  void hash(const Weight &weight, const Window &window) {
    for (int64_t begin = std::max(window.begin, weight.begin);
         begin < std::min(window.end, weight.end);) {
      const int64_t piece = (begin - weight.begin) / kPieceBytes;
      const int64_t pieceBegin = weight.begin + piece * kPieceBytes;
      const int64_t pieceEnd = std::min(pieceBegin + kPieceBytes, weight.end);
      const int64_t end = std::min(pieceEnd, window.end);
      if (begin == pieceBegin)
        XXH3_64bits_reset(&hash_);
      XXH3_64bits_update(&hash_, window.at(begin), end - begin);
      if (end == pieceEnd)
        weight.entry->piece_checksums[piece] = XXH3_64bits_digest(&hash_);
      begin = end;
    }
  }

  XXH3_state_t hash_ = {};
  std::vector<Weight> weights_;
  attnrt::OutputFile &file_;
  const WriteOptions &options_;
  int64_t fileBytes_;
  int64_t windowBytes_ = 0;
  int64_t largestSlice_ = 0;
  int64_t largestScratch_ = 0;
  std::atomic<int64_t> claimed_ = 0;

  // The mutex guards these, the file and the hash.
  std::mutex mutex_;
  std::condition_variable turn_;
  int64_t written_ = 0;
  Status status_;
};

flatbuffers::DetachedBuffer serialise(const fb::PlanT &plan) {
  flatbuffers::FlatBufferBuilder builder;
  fb::FinishPlanBuffer(builder, fb::Plan::Pack(builder, &plan));
  return builder.Release();
}

} // namespace

Status writePlan(fb::PlanT &plan, std::span<const WeightRecipe> recipes, attnrt::OutputFile &file,
                 const WriteOptions &options) {
  // The program comes first in the file but is finished last, so its checksums get their room now.
  std::vector<fb::WeightT *> weights;
  for (size_t rank = 0; rank <= plan.other_ranks.size(); ++rank)
    for (const auto &weight : (rank == 0 ? plan : *plan.other_ranks[rank - 1]).weights)
      weights.push_back(weight.get());
  for (fb::WeightT *weight : weights)
    weight->piece_checksums.resize(ceilDiv(static_cast<int64_t>(weight->bytes), kPieceBytes));
  FileHeader header = {.programOffset = sizeof(FileHeader)};
  const int64_t weightsOffset =
      roundUp(static_cast<int64_t>(sizeof header + serialise(plan).size()),
              attnrt::format::kSectionAlignment);

  WeightStream stream(weights, recipes, weightsOffset, file, options);
  ATTN_TRY(file.reserve(stream.fileBytes()));
  ATTN_TRY(stream.write());

  const flatbuffers::DetachedBuffer program = serialise(plan);
  header.programBytes = program.size();
  header.programChecksum = XXH3_64bits(program.data(), program.size());
  header.weightsOffset = weightsOffset;
  header.weightsBytes = stream.fileBytes() - weightsOffset;
  header.headerChecksum = XXH3_64bits(&header, offsetof(FileHeader, headerChecksum));
  ATTN_TRY(file.overwrite(0, std::as_bytes(std::span(&header, 1))));
  return file.overwrite(sizeof header, std::as_bytes(std::span(program.data(), program.size())));
}

} // namespace attnc
