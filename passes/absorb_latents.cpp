#include "passes/attention_pattern.h"
#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_ABSORBLATENTS
#include "passes/passes.h.inc"

namespace {

using namespace attn;

template <typename Op>
Op definedBy(Value value) {
  return value ? value.getDefiningOp<Op>() : nullptr;
}

int64_t widthOf(Value value) { return tensorTypeOf(value).getShape().back().factor; }

/// The cache whose values `rows` are, as S x r; else null.
Value latentCacheOf(Value rows) {
  const ActivationType type = tensorTypeOf(rows);
  while (isa_and_present<TransposeOp, ReshapeOp>(rows.getDefiningOp()))
    rows = rows.getDefiningOp()->getOperand(0);
  auto read = rows.getDefiningOp<CacheReadOp>();
  const bool matches = read && read.getStream() == CacheStream::Values && type.isContiguous() &&
                       type.getDim(0) == kKeys && read.getAppend().isLatent();
  return matches ? read.getCache() : Value();
}

/// Some columns of each head of a projection of a cache's latents.
struct Expansion {
  LinearOp linear;
  Value cache;
  HeadRows rows;

  /// Matches what the GEMM multiplies by in that role.
  static std::optional<Expansion> match(GemmOp gemm, CacheStream role) {
    auto slice =
        definedBy<SliceOp>(beforeTranspose(streamOperand(gemm, role), kSwapHeadsAndTokens));
    auto heads = slice ? slice.getInput().getDefiningOp<ReshapeOp>() : nullptr;
    auto linear = heads ? heads.getInput().getDefiningOp<LinearOp>() : nullptr;
    const Value cache = linear ? latentCacheOf(linear.getInput()) : Value();
    if (!cache || heads.getType().getDim(0) != kKeys ||
        heads.getType().getDim(1) != gemm.getType().getDim(0))
      return std::nullopt;
    return Expansion{
        linear, cache, {heads.getType().getDim(1).factor, slice.getStart(), widthOf(slice)}};
  }
};

/// Attention in MLA's expanded form: scores = qn . keys + qr . kr, and output = p * values.
class ExpandedForm {
public:
  ExpandedForm(AttentionPattern pattern, Expansion values) : pattern_(pattern), values_(values) {}

  /// Completes the match. Returns why the op cannot take its place; else nothing.
  StringRef match() {
    MaskOp mask = pattern_.mask;
    if (!mask || !matchScores(mask.getInput().getDefiningOp<AddOp>()) ||
        values_.cache.getDefiningOp<CacheAppendOp>().getSequence() != mask.getSequence())
      return "the masked scores are not the sum of the expanded keys' and the shared key's";
    if (const StringRef reason = pattern_.whyMaskStays(); !reason.empty())
      return reason;
    if (mask.getChunked() || pattern_.softmax.getSinks())
      return "latent attention has neither chunks nor sinks";
    if (!plainScores_->hasOneUse() || !ropeScores_->hasOneUse())
      return "a term of the scores has another user";
    if (plainScores_.getAlpha() != ropeScores_.getAlpha())
      return "the two terms of the scores differ in alpha";
    LinearOp linear = values_.linear;
    if (!packOf(linear) || linear.getAlpha() != 1 || linear.getNormGain() || linear.getBias() ||
        linear.getSwiglu() || linear.getResidual())
      return "the expansion is more than a product";
    if (!matchQueries())
      return "the query's two parts are not the halves of one tensor";
    if (rope_ && (!rope_.getAdjacent() || rope_.getInverse() ||
                  widthOf(rope_.getAngles()) != widthOf(rope_)))
      return "RoPE is not of all adjacent pairs";
    if (mask.getSelection() && !isOwnSelection(KeySelection::of(mask)))
      return "the selection is not made for these queries and keys";
    return {};
  }

  void absorb() {
    MaskOp mask = pattern_.mask;
    ImplicitLocOpBuilder builder(pattern_.softmax.getLoc(), pattern_.output);
    PackOp whole = packOf(values_.linear);
    const auto stack = [&](HeadRows rows, bool transpose) {
      rows.transpose = transpose;
      auto pack = PackOp::create(builder, HeadRowsOp::create(builder, whole.getInput(), rows),
                                 whole.getWeightType());
      pack.setFixed(whole.getFixed());
      return pack.getResult();
    };
    const LatentStacks stacks = {.keyUp = stack(keys_.rows, false),
                                 .valueUp = stack(values_.rows, false),
                                 .queryDown = stack(keys_.rows, true)};
    auto attention = LatentAttentionOp::create(builder, plainQueries_.getInput(), values_.cache,
                                               stacks, plainScores_.getAlpha());
    if (rope_)
      attention.getAnglesMutable().assign(rope_.getAngles());
    if (mask.getPositions())
      attention.getPositionsMutable().assign(mask.getPositions());
    KeySelection::of(mask).giveTo(attention);
    attention.setWindowAttr(mask.getWindowAttr());
    pattern_.replaceBy(builder, attention);
  }

private:
  bool matchScores(AddOp sum) {
    for (unsigned side = 0; sum && side < 2; ++side) {
      plainScores_ = sum->getOperand(side).getDefiningOp<GemmOp>();
      ropeScores_ = sum->getOperand(1 - side).getDefiningOp<GemmOp>();
      if (!plainScores_ || !ropeScores_)
        return false;
      const auto keys = Expansion::match(plainScores_, CacheStream::Keys);
      if (keys && keys->linear == values_.linear &&
          cacheBehind(ropeScores_, CacheStream::Keys) == values_.cache) {
        keys_ = *keys;
        return true;
      }
    }
    return false;
  }

  bool matchQueries() {
    plainQueries_ = definedBy<SliceOp>(beforeTranspose(plainScores_.getA(), kSwapHeadsAndTokens));
    ropeQueries_ = beforeTranspose(ropeScores_.getA(), kSwapHeadsAndTokens);
    rope_ = definedBy<RopeOp>(ropeQueries_);
    auto second = definedBy<SliceOp>(rope_ ? rope_.getInput() : ropeQueries_);
    return plainQueries_ && second && plainQueries_.getInput() == second.getInput() &&
           plainQueries_.getStart() == 0 && second.getStart() == widthOf(plainQueries_) &&
           second.getStart() + widthOf(second) == widthOf(second.getInput());
  }

  /// Whether it scores with [query_down qn | qr], as the fused op will.
  bool isOwnSelection(const KeySelection &selection) {
    if (selection.cache != values_.cache || selection.queries != ropeQueries_)
      return false;
    auto absorbed = definedBy<HeadLinearOp>(selection.latentQueries);
    auto pack = absorbed ? absorbed.getMatrices().getDefiningOp<PackOp>() : nullptr;
    auto rows = pack ? pack.getInput().getDefiningOp<HeadRowsOp>() : nullptr;
    return rows && absorbed.getInput() == plainQueries_ && rows.getTranspose() &&
           rows.getStart() == keys_.rows.start &&
           rows.getInput() == packOf(values_.linear).getInput();
  }

  AttentionPattern pattern_;
  Expansion values_;
  Expansion keys_;
  GemmOp plainScores_;
  GemmOp ropeScores_;
  SliceOp plainQueries_;
  /// After `rope_`, if there is one.
  Value ropeQueries_;
  RopeOp rope_;
};

struct AbsorbLatents : impl::AbsorbLatentsBase<AbsorbLatents> {
  void runOnOperation() override {
    for (GemmOp gemm : collectOps<GemmOp>(getOperation())) {
      const AttentionPattern pattern{gemm};
      const auto values =
          pattern.softmax ? Expansion::match(gemm, CacheStream::Values) : std::nullopt;
      if (!values)
        continue;
      const std::string what = localName(values->linear) + " into latent attention";
      ExpandedForm form(pattern, *values);
      if (const StringRef reason = form.match(); !reason.empty()) {
        reportMissed(*this, gemm, "did not absorb " + what + ": " + reason);
        continue;
      }
      reportApplied(*this, gemm,
                    "absorbed " + what + ", which takes the cheaper form in each step");
      form.absorb();
    }
  }
};

} // namespace
} // namespace attnc
