#pragma once

#include "test/support/plan_builder.h"

#include <cstdint>
#include <vector>

namespace attnrt::test {

struct TinyLayer {
  int window = 0;
  int mobaBlock = 0; // 0 for no MoBA
  int mobaTopK = 3;  // the first block, the current one, and the best others
  bool decodesDensely = false;
  /// A gated delta net in the place of attention.
  bool recurrent = false;
};

struct TinyModelOptions {
  /// Fused and ragged as at -O2, or the plain graph of -O0 with logits for every token. Both
  /// compute the same function, and between them they use every kernel of a dense model.
  bool fused = true;
  std::vector<TinyLayer> layers = {{}, {}};
  int vocabSize = 50;
  int contextLength = 4096;
  fb::WeightType weightType = fb::WeightType::F32;
  fb::CacheType cacheType = fb::CacheType::F32;
  uint32_t seed = 1;
  /// A token whose embedding is infinite; -1 for none.
  int infiniteToken = -1;
};

/// A small Llama with seeded random weights and no tokenizer. `plan.text` is there to fill in.
PlanBuilder tinyModel(const TinyModelOptions &options = {});

} // namespace attnrt::test
