#include "runtime/engine/weight_checker.h"

#include "runtime/backend/operands.h"
#include "runtime/backend/weight_parts.h"
#include "runtime/plan/limits.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <bitset>

namespace attnrt {
namespace {

using Sum = StagedChecksum::Sum;

constexpr int64_t kBlockBytes = StagedChecksum::kBlockBytes;
constexpr int64_t kTaskBlocks = format::kPieceBytes / kBlockBytes;
/// Of a long piece, at a time: their sums stay in the cache.
constexpr int64_t kWindowBlocks = 256 * kTaskBlocks;

bool isLong(const WeightSeal &seal) { return seal.pieceBytes() > format::kPieceBytes; }

bool holds(const WeightSeal &seal, const std::byte *address) {
  return address >= seal.data().data() && address < std::to_address(seal.data().end());
}

std::span<const std::byte> bytesOf(const Matrix &matrix) {
  return {matrix.data,
          static_cast<size_t>(format::matrixBytes(matrix.type, matrix.rows, matrix.columns))};
}

struct SealFinder {
  const Plan &plan;
  std::vector<const WeightSeal *> found;

  void add(const void *address) {
    if (const WeightSeal *seal = plan.sealAt(address))
      found.push_back(seal);
  }
  void operator()(const Tensor *) const {}
  void operator()(const float *values, int64_t) { add(values); }
  void operator()(const Matrix &matrix) { add(matrix.data); }
  void operator()(const MatrixStack &stack) { add(stack.first.data); }
};

} // namespace

WeightChecker::WeightChecker(const Plan &plan, Backend &backend, size_t entry)
    : plan_(plan), program_(plan.program(entry)), backend_(backend) {
  for (Kernel kernel : program_.kernels) {
    SealFinder finder = {plan};
    visitOperands(kernel, finder);
    operands_.push_back(std::move(finder.found));
  }
}

bool WeightChecker::watches(size_t launch) const {
  return !std::ranges::all_of(operands_[launch], &WeightSeal::allPassed);
}

void WeightChecker::reserveSums(int64_t count) {
  if (count <= sumsReserved_)
    return;
  sums_ = std::make_unique_for_overwrite<Sum[]>(count);
  sumsReserved_ = count;
}

std::span<Sum> WeightChecker::sums(int64_t first, int64_t end) const {
  return std::span(sums_.get(), end).subspan(first);
}

void WeightChecker::before(size_t launch) {
  watched_ = operands_[launch];
  long_ = nullptr;
  nextBlock_ = summedBlocks_ = 0;
  if (const auto *linear = std::get_if<kernel::Linear>(&program_.kernels[launch])) {
    const WeightSeal *seal = plan_.sealAt(linear->matrix.data);
    if (isLong(*seal) && !seal->allPassed()) {
      longBlocks_ = staged_.emplace(seal->data()).blocks();
      reserveSums(longBlocks_);
      long_ = seal;
    }
  }
  backend_.watchWeights(this);
}

void WeightChecker::justRead(std::span<const std::byte> bytes) {
  for (const WeightSeal *seal : watched_) {
    if (!holds(*seal, bytes.data()))
      continue;
    const int64_t begin = bytes.data() - seal->data().data();
    const int64_t end = begin + std::ssize(bytes);
    // A block or a piece belongs to the part in which it ends.
    if (seal == long_) {
      justReadLong(lesser(begin / kBlockBytes, longBlocks_),
                   lesser(end / kBlockBytes, longBlocks_));
    } else if (!isLong(*seal)) {
      const bool reachesEnd = end == std::ssize(seal->data());
      const int64_t last = reachesEnd ? seal->pieces() : end / format::kPieceBytes;
      for (int64_t index = begin / format::kPieceBytes; index < last; ++index)
        if (!seal->passed(index))
          check({seal, index});
    }
  }
}

void WeightChecker::justReadLong(int64_t first, int64_t end) {
  if (first == end)
    return;
  if (first == nextBlock_.load(std::memory_order_acquire)) {
    staged_->sumAndMix(end - first);
    nextBlock_.store(end, std::memory_order_release);
  } else {
    StagedChecksum(long_->data()).sum(first, sums(first, end));
    summedBlocks_.fetch_add(end - first, std::memory_order_relaxed);
  }
}

void WeightChecker::after(const Kernel &kernel, const Step &step) {
  backend_.watchWeights(nullptr);
  if (long_ != nullptr && nextBlock_ + summedBlocks_ == longBlocks_) {
    staged_->mix(sums(staged_->mixed(), longBlocks_));
    plan_.judge(*long_, 0, staged_->finish());
  }
  // Only these two leave parts of a weight unread.
  if (const auto *experts = std::get_if<kernel::Experts>(&kernel)) {
    wantChosen(*experts);
  } else if (const auto *embed = std::get_if<kernel::Embed>(&kernel)) {
    const int64_t panelBytes = format::panelBytes(embed->table.type, embed->table.columns);
    for (const int32_t token : step.tokens)
      if (const int64_t row = ownRow(*embed, token); row >= 0)
        wantPart(bytesOf(embed->table).subspan(row / format::kPanelRows * panelBytes, panelBytes));
  } else {
    for (const WeightSeal *seal : watched_)
      want(*seal, seal->data());
  }
}

void WeightChecker::wantChosen(const kernel::Experts &experts) {
  std::bitset<limits::kExperts> seen;
  const Tensor &routes = *experts.routes;
  for (int64_t token = 0; token < routes.shape[0]; ++token)
    for (const float route : std::span(rowAt(routes, token, 0), rowLength(routes)))
      if (const int64_t expert = ownExpert(experts, route); expert >= 0 && !seen[expert]) {
        seen[expert] = true;
        wantPart(bytesOf(experts.gateUp[expert]));
        wantPart(bytesOf(experts.down[expert]));
      }
}

void WeightChecker::wantPart(std::span<const std::byte> part) {
  for (const WeightSeal *seal : watched_)
    if (holds(*seal, part.data()))
      want(*seal, part);
}

void WeightChecker::want(const void *address) {
  if (const WeightSeal *seal = plan_.sealAt(address))
    want(*seal, seal->data());
}

void WeightChecker::want(const WeightSeal &seal, std::span<const std::byte> part) {
  const int64_t begin = part.data() - seal.data().data();
  const int64_t last = ceilDiv(begin + std::ssize(part), seal.pieceBytes());
  for (int64_t index = begin / seal.pieceBytes(); index < last; ++index)
    if (!seal.passed(index))
      wanted_.push_back({&seal, index});
}

void WeightChecker::check(Piece piece) const {
  plan_.judge(*piece.seal, piece.index, checksum(piece.seal->piece(piece.index)));
}

void WeightChecker::checkLong(const WeightSeal &seal) {
  StagedChecksum staged(seal.data());
  reserveSums(lesser(staged.blocks(), kWindowBlocks));
  for (int64_t first = 0; first < staged.blocks(); first += kWindowBlocks) {
    const int64_t count = lesser(kWindowBlocks, staged.blocks() - first);
    backend_.runTasks(ceilDiv(count, kTaskBlocks), [&](int64_t task) {
      const int64_t block = task * kTaskBlocks;
      staged.sum(first + block, sums(block, lesser(block + kTaskBlocks, count)));
    });
    staged.mix(sums(0, count));
  }
  plan_.judge(seal, 0, staged.finish());
}

void WeightChecker::checkWanted() {
  std::ranges::sort(wanted_);
  wanted_.erase(std::unique(wanted_.begin(), wanted_.end()), wanted_.end());
  backend_.runTasks(std::ssize(wanted_), [this](int64_t task) {
    if (!isLong(*wanted_[task].seal))
      check(wanted_[task]);
  });
  for (const Piece &piece : wanted_)
    if (isLong(*piece.seal))
      checkLong(*piece.seal);
  wanted_.clear();
  sums_.reset();
  sumsReserved_ = 0;
}

Status WeightChecker::settle() {
  // An embedding may have passed since, as the output head.
  std::erase_if(wanted_, [](const Piece &piece) { return piece.seal->passed(piece.index); });
  checkWanted();
  ATTN_ASSIGN(const int64_t revision, plan_.revision());
  if (revision == revision_)
    return {};
  // Only the contents can tell `touch` from a write.
  for (const WeightSeal &seal : plan_.seals())
    for (int64_t index = 0; index < seal.pieces(); ++index)
      if (seal.passed(index))
        wanted_.push_back({&seal, index});
  checkWanted();
  revision_ = revision;
  return plan_.health();
}

} // namespace attnrt
