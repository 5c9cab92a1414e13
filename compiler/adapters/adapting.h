#pragma once

#include "compiler/adapters/adapter.h"
#include "compiler/frontend/model_spec.h"
#include "compiler/support/warnings.h"

#include <mlir/IR/BuiltinOps.h>

namespace attnc {

/// Puts adapters into a model's IR, as attn.adapt.
class Adapting {
public:
  /// As Adapter::open. They are merged in this order.
  attnrt::Status add(const std::filesystem::path &folder, double scale, std::string_view modelType);
  std::span<const Adapter> adapters() const { return adapters_; }

  /// Before the graph is built. An adapter may part the head from the embedding, and may bring
  /// another number of tokens.
  attnrt::Status reshape(ModelSpec &spec, const Warn &warn);
  /// The checkpoint's tensor for one that the graph names.
  std::string_view storedAs(std::string_view tensor) const;
  /// After it is built. Every change of every adapter must find its weight.
  attnrt::Status insert(mlir::ModuleOp module);

  /// Instead of all those, for IR that has its attn.adapt already.
  attnrt::Status match(mlir::ModuleOp module);

private:
  attnrt::Status checkAllPlaced() const;

  std::vector<Adapter> adapters_;
  bool untied_ = false;
  int64_t baseVocabulary_ = 0;
};

} // namespace attnc
