// Declaring, writing and gathering a cache layer, and what its readers ask of it.

#include "dialects/attn/attention_constraints.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace attnc::attn {
namespace {

IntegerAttr sizeUnlessZero(OpBuilder &builder, int64_t size) {
  return size == 0 ? nullptr : builder.getI64IntegerAttr(size);
}

SmallVector<Extent, 3> gatheredShape(Value cache, CacheStream stream) {
  const ActivationType appended = appendedType(cache, stream);
  return {appended.getDim(1), kKeys, appended.getDim(2)};
}

/// The masks over scores that are computed from gathered keys.
SmallVector<MaskOp> findMasks(CacheReadOp read) {
  SmallVector<MaskOp> masks;
  llvm::SetVector<Operation *> reached;
  reached.insert(read);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i]->getUsers()) {
      if (auto mask = dyn_cast<MaskOp>(user))
        masks.push_back(mask);
      else if (isView(user) || isa<ContiguousOp, RepeatHeadsOp, GemmOp, TokenWise>(user))
        reached.insert(user);
    }
  return masks;
}

LogicalResult expectRetained(CacheAppendOp append, CacheLayerOp layer, Operation *reader,
                             std::optional<int64_t> window) {
  if (!layer.getWindow() || (window && *window <= *layer.getWindow()))
    return success();
  InFlightDiagnostic error = violate(append, "C6")
                             << append.getLayerAttr() << " retains a window of "
                             << *layer.getWindow() << ", but a reader sees "
                             << (window ? std::to_string(*window) : "all")
                             << " keys; widen or remove the layer's window";
  error.attachNote(reader->getLoc()) << "the reader";
  return error;
}

LogicalResult expectSummaries(CacheAppendOp append, CacheLayerOp layer, MobaAttr moba) {
  if (!moba || layer.getSummaryBlock() == moba.getBlockSize())
    return success();
  return violate(append, "C7") << "a reader's block_size needs summary_block = "
                               << moba.getBlockSize() << " on " << append.getLayerAttr();
}

LogicalResult expectSketches(CacheAppendOp append, CacheLayerOp layer, SketchAttr sketch) {
  if (!sketch || layer.getSketchBits() == sketch.getBits())
    return success();
  return violate(append, "C7") << "a reader's sketch needs sketch_bits = " << sketch.getBits()
                               << " on " << append.getLayerAttr();
}

/// The kind of layer that the reader needs and `layer` is not; else empty.
StringRef findUnmetKind(CacheLayerOp layer, Operation *reader, Value cache) {
  const auto latentIf = [&](bool latent) {
    return latent == layer.getLatent() ? "" : latent ? "latent" : "not latent";
  };
  return llvm::TypeSwitch<Operation *, StringRef>(reader)
      .Case([&](AttentionOp) { return latentIf(false); })
      .Case([&](LatentAttentionOp) { return latentIf(true); })
      .Case<MobaSelectOp, SketchSelectOp>(
          [&](auto select) { return latentIf(!!select.getLatentQueries()); })
      .Case([&](DsaSelectOp) { return layer.getHeads() == 1 ? latentIf(false) : "of one head"; })
      .Case([&](TiedAttentionOp attention) {
        if (attention.getCache() == cache && (!layer.getTied() || layer.getStride()))
          return "tied, without a stride";
        auto recent = attention.getCache().getDefiningOp<CacheAppendOp>();
        CacheLayerOp window = recent ? recent.getDeclaration() : nullptr;
        const bool isLikeWindow = !window || window.getCacheType() == layer.getCacheType();
        const bool fits = layer.getTied() && layer.getStride() && isLikeWindow;
        return attention.getPooled() != cache || fits ? ""
                                                      : "tied, with a stride and the window's type";
      })
      .Case(
          [&](PoolOp) { return layer.getCacheType() == CacheType::F32 ? latentIf(false) : "f32"; })
      .Default(StringRef());
}

LogicalResult verifyReader(CacheAppendOp append, CacheLayerOp layer, Operation *reader) {
  if (const StringRef kind = findUnmetKind(layer, reader, append); !kind.empty())
    return violate(append, "C8") << "its " << reader->getName() << " needs a layer that is "
                                 << kind;
  return llvm::TypeSwitch<Operation *, LogicalResult>(reader)
      .Case([&](Attends attention) {
        const VisibleKeys visible = attention.getVisibleKeys();
        return failure(failed(expectRetained(append, layer, attention, visible.window)) ||
                       failed(expectSummaries(append, layer, visible.moba)) ||
                       failed(expectSketches(append, layer, visible.sketch)));
      })
      .Case([&](MobaSelectOp select) { return expectSummaries(append, layer, select.getMoba()); })
      .Case(
          [&](SketchSelectOp select) { return expectSketches(append, layer, select.getSketch()); })
      .Case([&](DsaSelectOp select) { return expectRetained(append, layer, select, std::nullopt); })
      .Case([&](PoolOp pool) {
        return expectRetained(append, layer, pool, pool.getStride() * layer.getHeads());
      })
      .Case([&](CacheReadOp read) {
        if (read.getStream() != CacheStream::Keys || !layer.getWindow())
          return success();
        return success(llvm::all_of(findMasks(read), [&](MaskOp mask) {
          return succeeded(expectRetained(append, layer, mask, mask.getWindow()));
        }));
      })
      .Default(success());
}

} // namespace

ActivationType appendedType(Value cache, CacheStream stream) {
  auto append = cache.getDefiningOp<CacheAppendOp>();
  return (stream == CacheStream::Keys ? append.getKeys() : append.getValues()).getType();
}

LogicalResult expectAppended(Operation *op, Value cache, CacheStream stream) {
  auto append = cache.getDefiningOp<CacheAppendOp>();
  if (!append)
    return violate(op, "C1") << "expected the cache to come from attn.cache_append";
  // Dominance is checked after the ops, so the append may come later and be unverified as yet.
  if (failed(append.verifyInvariants()))
    return failure();
  if (stream == CacheStream::Values && !append.getValues())
    return violate(op, "C1") << "expected a cache that has values";
  return success();
}

void CacheLayerOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                         const CacheLayerSpec &spec) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.sym_name = builder.getStringAttr(name);
  properties.cache_type = CacheTypeAttr::get(builder.getContext(), spec.type);
  properties.heads = builder.getI64IntegerAttr(spec.heads);
  properties.key_dim = builder.getI64IntegerAttr(spec.keyDim);
  properties.value_dim = builder.getI64IntegerAttr(spec.valueDim);
  properties.window = sizeUnlessZero(builder, spec.window);
  properties.summary_block = sizeUnlessZero(builder, spec.summaryBlock);
  properties.sketch_bits = sizeUnlessZero(builder, spec.sketchBits);
  properties.latent = spec.latent ? builder.getUnitAttr() : nullptr;
  properties.tied = spec.tied ? builder.getUnitAttr() : nullptr;
  properties.stride = sizeUnlessZero(builder, spec.stride);
  properties.fixed = spec.fixed ? builder.getUnitAttr() : nullptr;
}

LogicalResult CacheLayerOp::verify() {
  if (getSummaryBlock() && !isBlockSize(*getSummaryBlock()))
    return violate(*this, "C1") << "summary_block must be a power of two from 16 to 4096, not "
                                << *getSummaryBlock();
  if (getSummaryBlock() && getWindow())
    return violate(*this, "C2") << "a layer with summary_block cannot have a window, since any "
                                   "block may be selected";
  if (getSketchBits() && (getWindow() || getSummaryBlock()))
    return violate(*this, "C2")
           << "a layer with sketch_bits can have neither a window nor a summary_block";
  if (getSketchBits() && !isSketchBits(*getSketchBits()))
    return violate(*this, "C6") << "sketch_bits must be 1, 2 or 4, not " << *getSketchBits();
  if (getLatent() && (getHeads() != 1 || getValueDim() == 0))
    return violate(*this, "C3") << "a latent layer needs heads = 1 and a value_dim above 0";
  if ((getTied() || getStride()) && (getHeads() != 1 || getValueDim() != 0 || getSummaryBlock()))
    return violate(*this, "C4") << "a layer that is tied or has a stride needs heads = 1, "
                                   "value_dim = 0 and no summary_block";
  if (const std::optional<int64_t> stride = getStride();
      stride && (*stride < 2 || *stride > 4096 || !llvm::isPowerOf2_64(*stride) || getWindow()))
    return violate(*this, "C5") << "stride must be a power of two from 2 to 4096, in a layer "
                                   "without a window";
  return success();
}

void CacheAppendOp::build(OpBuilder &builder, OperationState &state, CacheLayerOp layer,
                          Value sequence, Value keys, Value values, Value gate) {
  state.addOperands({sequence, keys});
  for (const Value optional : {values, gate})
    if (optional)
      state.addOperands(optional);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.layer = FlatSymbolRefAttr::get(layer.getSymNameAttr());
  properties.operandSegmentSizes = {1, 1, values ? 1 : 0, 0, 0, gate ? 1 : 0};
  state.addTypes(KvCacheType::get(builder.getContext()));
}

CacheLayerOp CacheAppendOp::getDeclaration() {
  return SymbolTable::lookupNearestSymbolFrom<CacheLayerOp>(*this, getLayerAttr());
}

bool CacheAppendOp::isLatent() { return getDeclaration().getLatent(); }

LogicalResult CacheAppendOp::verify() {
  return failure(failed(expectRank(*this, "C2", "the keys", getKeys(), 3)) ||
                 (getValues() && failed(expectRank(*this, "C2", "the values", getValues(), 3))) ||
                 failed(expectPartialAngles(*this, "C4", getAngles(), shapeOf(getKeys()).back())));
}

LogicalResult CacheAppendOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto layer = symbols.lookupNearestSymbolFrom<CacheLayerOp>(*this, getLayerAttr());
  if (!layer)
    return violate(*this, "C1") << "there is no attn.cache_layer " << getLayerAttr();
  const int64_t heads = layer.getHeads();
  if (failed(
          expectShape(*this, "C2", "the keys", getKeys(), {kTokens, heads, layer.getKeyDim()})) ||
      failed(expectShape(*this, "C2", "the values", getValues(),
                         {kTokens, heads, layer.getValueDim()})) ||
      failed(expectNorm(*this, "C3", getNormGain(), getNormEpsilonAttr(), layer.getNormDim())))
    return failure();
  if (!getValues() && layer.getValueDim() != 0)
    return violate(*this, "C2") << "expected values, since " << getLayerAttr() << " keeps them";
  if (getGate() && !layer.getSummaryBlock())
    return violate(*this, "C5") << "a gate needs a summary_block on " << getLayerAttr();
  if (failed(expectShape(*this, "C5", "the gate", getGate(),
                         {heads, layer.getSummaryBlock().value_or(0), layer.getSummaryDim()})))
    return failure();
  return success(llvm::all_of(getResult().getUsers(), [&](Operation *reader) {
    return succeeded(verifyReader(*this, layer, reader));
  }));
}

void CacheReadOp::build(OpBuilder &builder, OperationState &state, Value cache,
                        CacheStream stream) {
  state.addOperands(cache);
  state.getOrAddProperties<Properties>().stream =
      CacheStreamAttr::get(builder.getContext(), stream);
  state.addTypes(ActivationType::get(builder.getContext(), gatheredShape(cache, stream)));
}

LogicalResult CacheReadOp::verify() {
  if (failed(expectAppended(*this, getCache(), getStream())))
    return failure();
  return expectShape(*this, "C2", "the result", getResult(),
                     gatheredShape(getCache(), getStream()));
}

} // namespace attnc::attn
