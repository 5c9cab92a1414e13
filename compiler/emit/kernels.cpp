#include "compiler/emit/kernels.h"

namespace attnc::emit {
namespace {

namespace fb = attnrt::fb;

std::unique_ptr<fb::MobaT> toMoba(attn::MobaAttr attribute) {
  if (!attribute)
    return nullptr;
  auto moba = std::make_unique<fb::MobaT>();
  moba->prefill = std::make_unique<fb::MobaBudget>(attribute.getTopK(), attribute.getDenseBelow());
  moba->decode =
      std::make_unique<fb::MobaBudget>(attribute.getDecodeTopK(), attribute.getDecodeDenseBelow());
  moba->keep_first = attribute.getKeepFirst();
  moba->keep_recent = attribute.getKeepRecent();
  moba->per_head = attribute.getShare() == attn::MobaShare::Head;
  return moba;
}

} // namespace

#include "compiler/emit/emit_kernel.cpp.inc"

} // namespace attnc::emit
