#include "runtime/ranks/step_relay.h"

#include "runtime/support/errors.h"

namespace attnrt {
namespace {

constexpr int64_t kPageAlignment = 64;

int64_t pageBytesOf(size_t list, std::span<const CacheLayer> layers, const Backend &backend) {
  const PageSizes sizes = backend.pageSizes(layers[list / 2]);
  return roundUp(list % 2 == 0 ? sizes.tokenPageBytes : sizes.summaryPageBytes, kPageAlignment);
}

/// How many pages the step may touch in that list.
int64_t pagesIn(size_t list, std::span<const CacheLayer> layers, const StepSequence &sequence) {
  const CacheLayer &layer = layers[list / 2];
  const int64_t length = sequence.firstPosition + sequence.tokenCount;
  if (list % 2 == 0)
    return layer.isRecurrent() ? int64_t{kStatePages} : ceilDiv(length, kPageEntries);
  return layer.summaryBlock > 0 ? ceilDiv(length, layer.summaryBlock * kPageEntries) : 0;
}

} // namespace

StepSender::StepSender(std::span<const CacheLayer> layers, Backend &backend) : layers_(layers) {
  backend.copyLog = &copies_;
}

void StepSender::write(const StepOrder &order, MessageWriter &message) {
  const Step &step = order.step;
  message.put(order.reach).putAll(step.tokens).putAll(step.positions).putAll(step.outputRows);
  message.putAll(step.sequences).putAll(order.givenStates).putAll(copies_);
  if (!copies_.empty() && copies_.front().to == nullptr)
    sent_ = {};
  copies_.clear();
  for (const StepSequence &sequence : step.sequences) {
    PageLists &sent = sent_.of(sequence.tables);
    sent.resize(2 * layers_.size());
    changes_.clear();
    for (size_t list = 0; list < sent.size(); ++list) {
      const BlockTable &table = sequence.tables[list / 2];
      std::byte *const *pages = list % 2 == 0 ? table.tokenPages : table.summaryPages;
      sent[list].resize(pagesIn(list, layers_, sequence));
      for (size_t index = 0; index < sent[list].size(); ++index)
        if (sent[list][index] != pages[index])
          changes_.push_back({static_cast<int32_t>(list), static_cast<int32_t>(index),
                              sent[list][index] = pages[index]});
    }
    message.putAll(changes_);
  }
  sent_.endStep();
}

StepReceiver::StepReceiver(std::span<const CacheLayer> layers, const Backend &backend)
    : layers_(layers), backend_(backend) {
  for (size_t list = 0; list < 2 * layers.size(); ++list)
    sizeClasses_.push_back(
        pool_.addSize(pageBytesOf(list, layers, backend), backend.pageMemory(layers[list / 2])));
}

Result<std::byte *> StepReceiver::ownPage(size_t list, std::byte *theirs) {
  if (theirs == nullptr)
    return nullptr;
  const std::pair key(theirs, sizeClasses_[list]);
  if (const auto known = pages_.find(key); known != pages_.end())
    return known->second;
  ATTN_ASSIGN(std::byte *const own, pool_.take(key.second));
  return pages_[key] = own;
}

void StepReceiver::dropPages() {
  for (const auto &[key, own] : std::exchange(pages_, {}))
    pool_.give(key.second, own);
  received_ = {};
}

Status StepReceiver::readTables(MessageReader &message, StepSequence &sequence) {
  Tables &known = received_.of(sequence.tables);
  known.own.resize(2 * layers_.size());
  known.tables.resize(layers_.size());
  for (size_t list = 0; list < known.own.size(); ++list) {
    known.own[list].resize(pagesIn(list, layers_, sequence));
    BlockTable &table = known.tables[list / 2];
    (list % 2 == 0 ? table.tokenPages : table.summaryPages) = known.own[list].data();
  }
  message.takeAll(changes_);
  for (const auto &[list, index, page] : changes_) {
    ATTN_ASSIGN(known.own.at(list).at(index), ownPage(list, page));
  }
  sequence.tables = known.tables.data();
  return {};
}

Result<StepOrder> StepReceiver::read(MessageReader &message) {
  const auto reach = message.take<Reach>();
  for (std::vector<int32_t> *values : {&tokens_, &positions_, &outputRows_})
    message.takeAll(*values);
  message.takeAll(sequences_);
  message.takeAll(givenStates_);
  message.takeAll(copies_);
  for (const PageCopy &copy : copies_) {
    if (copy.to == nullptr) {
      dropPages();
      continue;
    }
    const size_t list = 2 * static_cast<size_t>(copy.layer) + (copy.ofSummaries ? 1 : 0);
    ATTN_ASSIGN(const std::byte *from, ownPage(list, copy.from));
    ATTN_ASSIGN(std::byte * to, ownPage(list, copy.to));
    backend_.copyPage(layers_[copy.layer], from, to, pool_.pageBytes(sizeClasses_[list]));
  }
  for (StepSequence &sequence : sequences_)
    ATTN_TRY(readTables(message, sequence));
  received_.endStep();
  return StepOrder{{tokens_, positions_, outputRows_, sequences_}, reach, givenStates_};
}

} // namespace attnrt
