#pragma once

#include "tools/attn-serve/answer.h"

#include <vector>

namespace attnrt::serve {

/// For the APIs whose one choice is a list of blocks, each of which opens, grows and closes before
/// the next.
class BlockAnswer : public Answer {
public:
  using Answer::Answer;

  std::string whole(std::span<const Completion> completions) final;
  std::string progress(size_t choice, const Piece &piece, const Completion *end) final;

protected:
  struct Block {
    enum Kind : uint8_t { Reasoning, Text, Call };

    Kind kind = Text;
    size_t index = 0;
    /// A call's arguments.
    std::string text;
    std::string callId;
    std::string toolName;
    bool isCutOff = false;
  };

  const std::vector<Block> &blocks() const { return blocks_; }
  void hideReasoning() { showsReasoning_ = false; }

  /// The whole reply, once the blocks are all there.
  virtual Json describe(const Completion &completion) const = 0;
  /// Events. A block opens without text.
  virtual std::string opened(const Block &block) = 0;
  virtual std::string grew(const Block &block, const std::string &more) = 0;
  virtual std::string closed(const Block &block) = 0;

private:
  std::string open(Block block);
  std::string extend(Block::Kind kind, const std::string &more);

  std::vector<Block> blocks_;
  bool showsReasoning_ = true;
};

} // namespace attnrt::serve
