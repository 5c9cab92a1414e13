#include "tools/attn-serve/block_answer.h"

#include <nlohmann/json.hpp>

namespace attnrt::serve {

std::string BlockAnswer::open(Block block) {
  const std::string events = blocks_.empty() ? "" : closed(blocks_.back());
  block.index = blocks_.size();
  return events + opened(blocks_.emplace_back(std::move(block)));
}

std::string BlockAnswer::extend(Block::Kind kind, const std::string &more) {
  if (more.empty())
    return {};
  const std::string events = blocks_.empty() || blocks_.back().kind != kind ? open({kind}) : "";
  blocks_.back().text += more;
  return events + grew(blocks_.back(), more);
}

std::string BlockAnswer::progress(size_t /*choice*/, const Piece &piece, const Completion *end) {
  std::string events = showsReasoning_ ? extend(Block::Reasoning, piece.reasoning) : "";
  // A piece may hold both the end of a call and text that follows it.
  std::span<const CallDelta> calls = piece.calls;
  for (; !calls.empty() && calls.front().id.empty(); calls = calls.subspan(1))
    events += extend(Block::Call, calls.front().arguments);
  events += extend(Block::Text, piece.text);
  for (const CallDelta &call : calls) {
    if (!call.id.empty())
      events += open({.kind = Block::Call, .callId = call.id, .toolName = call.name});
    events += extend(Block::Call, call.arguments);
  }
  if (end == nullptr)
    return events;

  if (blocks_.empty()) // clients read the first block without looking whether there is one
    events += open({Block::Text});
  Block &last = blocks_.back();
  last.isCutOff =
      last.kind == Block::Call ? !end->calls.back().complete : end->reason == FinishReason::Length;
  return events + closed(last);
}

std::string BlockAnswer::whole(std::span<const Completion> completions) {
  const Completion &end = completions.front();
  Piece all = {.text = end.text, .reasoning = end.reasoning};
  for (const ToolCall &call : end.calls)
    all.calls.push_back({all.calls.size(), call.id, call.name, call.arguments});
  progress(0, all, &end);
  return toText(describe(end));
}

} // namespace attnrt::serve
