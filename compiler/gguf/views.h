#pragma once

#include "compiler/checkpoint/safetensors.h"

#include <functional>

// A GGUF file's tensors as a checkpoint's: unpacked, and with what the converter did to them
// undone. Rows are made when they are read.
namespace attnc::gguf {

/// Picks `count` of `from` rows or columns. Without `at`, they all stay as they are.
struct Order {
  int64_t from = 0;
  int64_t count = 0;
  /// The file's index for the checkpoint's.
  std::function<int64_t(int64_t)> at;
};

struct Change {
  /// Of a matrix's rows or a vector's elements.
  Order rows;
  Order columns;
  float (*value)(float) = nullptr;
  /// A plan is to have it in q8, although it could keep its codes.
  bool losesCodes = false;
};

/// For a vector or a matrix. Fails if the orders are for another shape.
attnrt::Result<StoredTensor> view(StoredTensor stored, const Change &change = {});

/// `stack[index]`, not yet a view.
StoredTensor entryOf(StoredTensor stack, int64_t index);

/// MLA's kv_b_proj from its halves: `keys[heads][latent][key]` and `values[heads][value][latent]`.
attnrt::Result<StoredTensor> joinExpansion(StoredTensor keys, StoredTensor values);

} // namespace attnc::gguf
