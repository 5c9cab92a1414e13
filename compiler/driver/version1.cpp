#include "compiler/driver/version1.h"

#include "dialects/attn/ops.h"
#include "runtime/format/version1.h"

#include <llvm/ADT/StringSwitch.h>

namespace attnc {
namespace {

std::optional<attn::WeightRole> roleOf(llvm::StringRef name) {
  using enum attn::WeightRole;
  if (!name.consume_back(".weight"))
    return std::nullopt;
  return llvm::StringSwitch<std::optional<attn::WeightRole>>(name.substr(name.rfind('.') + 1))
      .Case("embed_tokens", Embedding)
      .Case("lm_head", Head)
      .Cases({"q_proj", "q_a_proj", "q_b_proj"}, Query)
      .Case("k_proj", Key)
      .Cases({"v_proj", "kv_a_proj_with_mqa"}, Value)
      .Case("kv_b_proj", Expansion)
      .Cases({"wk", "wq_b", "weights_proj"}, Indexer)
      .Case("o_proj", Output)
      .Cases({"gate_proj", "w1"}, Gate)
      .Cases({"up_proj", "w3"}, Up)
      .Cases({"down_proj", "w2"}, Down)
      .Case("gate", Router)
      .Default(std::nullopt);
}

} // namespace

void migrateVersion1(mlir::ModuleOp module) {
  llvm::SmallVector<attn::WeightOp> weights;
  module.walk([&](attn::WeightOp weight) { weights.push_back(weight); });
  if (llvm::any_of(weights, [](attn::WeightOp each) { return each.getLayer() || each.getRole(); }))
    return;
  for (attn::WeightOp weight : weights) {
    if (const auto found = attnrt::format::version1::findLayer(weight.getName()))
      weight.setLayer(found->layer);
    weight.setRole(roleOf(weight.getName()));
  }
}

} // namespace attnc
