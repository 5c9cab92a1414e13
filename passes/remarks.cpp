#include "passes/remarks.h"

#include "dialects/attn/names.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Remarks.h>

using namespace mlir;

namespace attnc {
namespace {

/// A remark has only text, so its function is this and the layer's number.
constexpr StringLiteral kLayer = "layers.";

class Collector : public remark::detail::MLIRRemarkStreamerBase {
public:
  explicit Collector(std::vector<PassRemark> &remarks) : remarks_(remarks) {}

  void streamOptimizationRemark(const remark::detail::Remark &remark) override {
    PassRemark &collected = remarks_.emplace_back();
    collected.pass = remark.getCategoryName();
    if (int64_t layer = 0; llvm::to_integer(remark.getFunction().substr(kLayer.size()), layer))
      collected.layer = layer;
    collected.applied = remark.getRemarkType() != llvm::remarks::Type::Missed;
    for (const auto &part : remark.getArgs())
      collected.message += part.val;
  }

private:
  std::vector<PassRemark> &remarks_;
};

template <auto Emit>
void report(const Pass &pass, Operation *op, const Twine &message) {
  if (!op->getContext()->getRemarkEngine())
    return;
  const std::optional<int64_t> layer = attn::layerOf(op);
  // The remark does not own its text.
  const auto function =
      StringAttr::get(op->getContext(), layer ? kLayer.str() + std::to_string(*layer) : "");
  Emit(op->getLoc(), remark::RemarkOpts::name(pass.getName())
                         .category(pass.getArgument())
                         .function(function.strref()))
      << StringRef(message.str());
}

} // namespace

void collectRemarks(MLIRContext &context, std::vector<PassRemark> &remarks) {
  // The engine has no lock, and the order should not vary.
  context.disableMultithreading();
  // Only a streamer that opens a file can fail.
  (void)remark::enableOptimizationRemarks(
      context, std::make_unique<Collector>(remarks),
      std::make_unique<remark::RemarkEmittingPolicyAll>(),
      {.all = "", .passed = ".*", .missed = ".*", .analysis = ".*", .failed = ""});
}

void reportApplied(const Pass &pass, Operation *op, const Twine &message) {
  report<remark::passed>(pass, op, message);
}

void reportMissed(const Pass &pass, Operation *op, const Twine &message) {
  report<remark::missed>(pass, op, message);
}

std::string localName(Operation *op) {
  return attn::partOf(attn::opName(op), attn::layerOf(op)).str();
}

} // namespace attnc
