#include "passes/attention_pattern.h"
#include "passes/passes.h"
#include "passes/remarks.h"
#include "passes/rewriting.h"

using namespace mlir;

namespace attnc {

#define GEN_PASS_DEF_FUSETIEDATTENTION
#include "passes/passes.h.inc"

namespace {

using namespace attn;

/// softmax(mask(queries * K^T)) * K, where K are the keys of a tied layer.
struct Term : AttentionPattern {
  GemmOp scores;
  CacheAppendOp append;

  static std::optional<Term> match(Value value) {
    auto output = value.getDefiningOp<GemmOp>();
    if (!output)
      return std::nullopt;
    Term term = {{output}};
    term.scores = term.mask ? term.mask.getInput().getDefiningOp<GemmOp>() : nullptr;
    const Value cache = term.scores ? cacheBehind(term.scores, CacheStream::Keys) : Value();
    const Value values = streamOperand(output, CacheStream::Values);
    auto read = values ? values.getDefiningOp<CacheReadOp>() : nullptr;
    if (!cache || !read || read.getCache() != cache)
      return std::nullopt;
    term.append = read.getAppend();
    return term.append.getDeclaration().getTied() ? std::optional(term) : std::nullopt;
  }

  /// Whether the fused op does all that it does, given how many softmaxes read its scores.
  bool isPlain(unsigned softmaxes) {
    return output.getAlpha() == 1 && scores->hasOneUse() && softmax->hasOneUse() &&
           mask.getResult().hasNUses(softmaxes) && !mask.getSelection() && !mask.getChunked() &&
           mask.getSequence() == append.getSequence() &&
           mask.getStride() == append.getDeclaration().getStride();
  }

  bool isWindow() { return mask.getWindow() && !mask.getStride() && !mask.getPositions(); }
};

bool shareOneSoftmax(Term recent, Term pooled) {
  return recent.softmax.getBeside() == pooled.mask.getResult() &&
         pooled.softmax.getBeside() == recent.mask.getResult() &&
         recent.softmax.getSinks() == pooled.softmax.getSinks() &&
         recent.scores.getA() == pooled.scores.getA() &&
         recent.scores.getAlpha() == pooled.scores.getAlpha();
}

bool canJoin(Term recent, Term pooled) {
  return recent.isPlain(2) && recent.isWindow() && pooled.isPlain(2) && pooled.mask.getStride() &&
         !pooled.mask.getWindow() && recent.output->hasOneUse() && pooled.output->hasOneUse() &&
         recent.append.getDeclaration().getCacheType() ==
             pooled.append.getDeclaration().getCacheType() &&
         shareOneSoftmax(recent, pooled);
}

struct FuseTiedAttention : impl::FuseTiedAttentionBase<FuseTiedAttention> {
  void runOnOperation() override {
    for (AddOp sum : collectOps<AddOp>(getOperation())) {
      std::optional<Term> recent = Term::match(sum.getLhs());
      std::optional<Term> pooled = Term::match(sum.getRhs());
      if (recent && !recent->isWindow())
        std::swap(recent, pooled);
      if (recent && pooled && canJoin(*recent, *pooled))
        fuse(sum, *recent, pooled);
    }
    for (GemmOp gemm : collectOps<GemmOp>(getOperation()))
      if (std::optional<Term> recent = Term::match(gemm);
          recent && recent->isPlain(1) && recent->isWindow() && !recent->softmax.getBeside())
        fuse(gemm, *recent, std::nullopt);
  }

  void fuse(Operation *last, Term recent, std::optional<Term> pooled) {
    reportApplied(*this, last,
                  pooled ? "fused a window and pooled entries into tied attention"
                         : "fused a window into tied attention");
    ImplicitLocOpBuilder builder(recent.softmax.getLoc(), last);
    auto attention =
        TiedAttentionOp::create(builder, queriesOf(builder, recent.scores), recent.append,
                                recent.scores.getAlpha(), recent.mask.getWindow().value_or(0));
    if (const Value sinks = recent.softmax.getSinks())
      attention.getSinksMutable().assign(sinks);
    if (pooled)
      attention.getPooledMutable().assign(pooled->append.getResult());
    if (pooled && pooled->mask.getPositions())
      attention.getPositionsMutable().assign(pooled->mask.getPositions());
    replaceByAttention(builder, last, attention);
  }
};

} // namespace
} // namespace attnc
