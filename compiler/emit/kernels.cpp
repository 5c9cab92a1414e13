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

std::unique_ptr<fb::SketchT> toSketch(attn::SketchAttr attribute) {
  if (!attribute)
    return nullptr;
  auto sketch = std::make_unique<fb::SketchT>();
  sketch->keys = attribute.getKeys();
  sketch->prefill_keys = attribute.getPrefillKeys();
  sketch->one_in = attribute.getOneIn();
  sketch->dense_below = attribute.getDenseBelow();
  sketch->prefill_dense_below = attribute.getPrefillDenseBelow();
  sketch->keep_first = attribute.getKeepFirst();
  sketch->keep_recent = attribute.getKeepRecent();
  return sketch;
}

} // namespace

#include "compiler/emit/emit_kernel.cpp.inc"

} // namespace attnc::emit
