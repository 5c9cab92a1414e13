#include "runtime/cuda/step_uploader.h"

#include "runtime/backend/operands.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace attnrt::cuda {
namespace {

constexpr int64_t kEntryBytes = sizeof(std::byte *);
/// Tables grow by this many pages at once, so that those of later sequences seldom move. It is also
/// the smallest summary block, so that many token pages need at most one of summaries.
constexpr int64_t kPagesAtOnce = 16;
/// With 32 layers, enough for 7 million tokens in the sequences of one step.
constexpr int64_t kAmpleTableBytes = int64_t{32} << 20;

int64_t summaryRows(int64_t length) { return ceilDiv(length, kPagesAtOnce * kPageEntries); }
int64_t tableRows(int64_t length) { return summaryRows(length) * (1 + kPagesAtOnce); }

int64_t arrayBytes(const StepLimits &limits) {
  return limits.tokens * int64_t{sizeof(DeviceSequence) + 4 * sizeof(int32_t)};
}

} // namespace

std::vector<StepUploader::Column> StepUploader::columnsOf(std::span<const Kernel> program) {
  std::map<int, Column> byIndex;
  for (const Kernel &kernel : program)
    if (const CacheLayer *layer = layerOf(kernel))
      byIndex[layer->index] = {layer->index, layer->summaryBlock, layer->isRecurrent()};
  std::vector<Column> columns;
  columns.reserve(byIndex.size());
  for (const auto &[index, column] : byIndex)
    columns.push_back(column);
  return columns;
}

int64_t StepUploader::tableBytes(std::span<const Column> columns, const StepLimits &limits) {
  if (columns.empty())
    return 0;
  const int64_t longest = tableRows(limits.context) * (columns.back().index + 1) * kEntryBytes;
  return lesser(limits.tokens * longest, greater(kAmpleTableBytes, 2 * longest));
}

int64_t StepUploader::bytesFor(std::span<const Kernel> program, const StepLimits &limits) {
  return Allocator::charge(arrayBytes(limits)) +
         Allocator::charge(tableBytes(columnsOf(program), limits));
}

Status StepUploader::load(std::span<const Kernel> program, const StepLimits &limits,
                          Allocator &allocator) {
  columns_ = columnsOf(program);
  limits_ = limits;
  ATTN_TRY(arrays_.resize(arrayBytes(limits), allocator));
  return tables_.resize(tableBytes(columns_, limits), allocator);
}

Result<DeviceSequence> StepUploader::uploadTables(const StepSequence &sequence, int64_t &next,
                                                  Queue &queue) {
  DeviceSequence result = {.firstToken = static_cast<int32_t>(sequence.firstToken),
                           .tokenCount = static_cast<int32_t>(sequence.tokenCount),
                           .firstPosition = static_cast<int32_t>(sequence.firstPosition),
                           .phase = sequence.phase,
                           .wasCutBack = sequence.wasCutBack,
                           .state = sequence.state};
  if (columns_.empty())
    return result;
  const int64_t length = sequence.firstPosition + sequence.tokenCount;
  const int64_t layers = result.layers = columns_.back().index + 1;
  std::byte **summaries = tables_.host<std::byte *>() + next;
  next += tableRows(length) * layers;
  if (length > limits_.context || next * kEntryBytes > tables_.size())
    return fail("the sequences of this step are too long for the GPU's block tables; run fewer "
                "at once");
  std::byte **tokens = summaries + summaryRows(length) * layers;

  std::byte **firstChanged = tokens + (tableRows(length) - summaryRows(length)) * layers;
  std::byte **changedEnd = summaries;
  const auto update = [&](std::byte **entry, std::byte *page) {
    if (*entry == page)
      return;
    *entry = page;
    firstChanged = std::min(firstChanged, entry);
    changedEnd = std::max(changedEnd, entry + 1);
  };
  for (const auto &[index, block, isRecurrent] : columns_)
    for (int64_t page = 0; block > 0 && page * block * kPageEntries < length; ++page)
      update(summaries + page * layers + index, sequence.tables[index].summaryPages[page]);
  const int64_t pages = ceilDiv(length, kPageEntries);
  for (int64_t page = 0; page < greater(pages, kStatePages); ++page)
    for (const Column &column : columns_)
      if (page < (column.isRecurrent ? int64_t{kStatePages} : pages))
        update(tokens + page * layers + column.index,
               sequence.tables[column.index].tokenPages[page]);
  if (firstChanged < changedEnd)
    queue.copy(static_cast<void *>(tables_.onDevice(firstChanged)),
               static_cast<const void *>(firstChanged), (changedEnd - firstChanged) * kEntryBytes,
               cudaMemcpyHostToDevice);

  result.summaryPages = tables_.onDevice(summaries);
  result.tokenPages = tables_.onDevice(tokens);
  return result;
}

Result<DeviceStep> StepUploader::upload(const Step &step, Queue &queue) {
  const int64_t tokenCount =
      step.sequences.empty() ? 0
                             : step.sequences.back().firstToken + step.sequences.back().tokenCount;
  if (std::max({tokenCount, std::ssize(step.tokens), std::ssize(step.positions),
                std::ssize(step.outputRows)}) > limits_.tokens)
    return fail("a step has more than the {} tokens that the GPU has room for", limits_.tokens);

  if (std::exchange(forgotten_, false))
    std::fill_n(tables_.host<std::byte>(), tables_.size(), std::byte{});
  auto *sequences = arrays_.host<DeviceSequence>();
  auto *sequenceOfToken = reinterpret_cast<int32_t *>(sequences + step.sequences.size());
  int64_t nextEntry = 0;
  for (size_t i = 0; i < step.sequences.size(); ++i) {
    const StepSequence &sequence = step.sequences[i];
    ATTN_ASSIGN(sequences[i], uploadTables(sequence, nextEntry, queue));
    std::fill_n(sequenceOfToken + sequence.firstToken, sequence.tokenCount,
                static_cast<int32_t>(i));
  }
  int32_t *end = sequenceOfToken + tokenCount;
  const auto append = [&](std::span<const int32_t> values) {
    return arrays_.onDevice(std::exchange(end, std::ranges::copy(values, end).out));
  };
  const DeviceStep result = {.tokenCount = static_cast<int32_t>(tokenCount),
                             .sequenceCount = static_cast<int32_t>(step.sequences.size()),
                             .tokens = append(step.tokens),
                             .positions = append(step.positions),
                             .sequenceOfToken = arrays_.onDevice(sequenceOfToken),
                             .outputRows = append(step.outputRows),
                             .sequences = arrays_.onDevice(sequences)};
  queue.copy(arrays_.onDevice(sequences), sequences,
             reinterpret_cast<std::byte *>(end) - arrays_.host<std::byte>(),
             cudaMemcpyHostToDevice);
  return result;
}

} // namespace attnrt::cuda
