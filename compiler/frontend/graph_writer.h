#pragma once

#include "compiler/frontend/graph_builder.h"
#include "dialects/attn/ops.h"

#include <map>
#include <memory>
#include <string>

namespace attnc {

using Role = attn::WeightRole;

/// What a layer leaves for later ones, within one entry.
struct Handover {
  /// By layer: the results of attn.cache_append.
  std::map<int64_t, mlir::Value> caches;
  /// The result of the last attn.dsa_select.
  mlir::Value selectedKeys;
  /// T x (layers * width): LayerEmbeddings, without their last factor.
  mlir::Value layerEmbeddings;
};

/// What every part of a model is written with: the builder, the step's sequence, and the operations
/// of an eager framework. Names are those within one module of the checkpoint.
class GraphWriter {
public:
  GraphWriter(mlir::ImplicitLocOpBuilder &b, mlir::Value sequence, const PackingOf &packingOf)
      : b(b), sequence(sequence), packingOf_(packingOf) {}

  GraphWriter in(const std::string &module) const {
    GraphWriter inner = *this;
    if (!module.empty())
      inner.prefix_ += module + ".";
    return inner;
  }

  GraphWriter inLayer(int64_t index) const {
    return in("layers." + std::to_string(index)).asLayer(index);
  }

  GraphWriter asLayer(int64_t index) const {
    GraphWriter inner = *this;
    inner.layer_ = index;
    return inner;
  }

  int64_t layer() const { return *layer_; }
  Handover &handover() const { return *handover_; }

  mlir::Value weight(const std::string &name, llvm::ArrayRef<int64_t> shape) const {
    return weightInFile({}, prefix_ + name, shape);
  }

  mlir::Value weightInFile(llvm::StringRef file, const std::string &fullName,
                           llvm::ArrayRef<int64_t> shape) const {
    auto weight = attn::WeightOp::create(b, fullName, shape, file);
    weight.setLayer(layer_);
    return weight;
  }

  /// A matrix or a stack, before it is packed.
  mlir::Value weight(Role role, const std::string &name, llvm::ArrayRef<int64_t> shape) const {
    const mlir::Value matrix = weight(name, shape);
    matrix.getDefiningOp<attn::WeightOp>().setRole(role);
    return matrix;
  }

  /// Packs `source` in the type that suits the checkpoint's `tensor`.
  mlir::Value pack(mlir::Value source, const std::string &tensor) const {
    const auto type = static_cast<attn::WeightType>(packingOf_(prefix_ + tensor));
    return attn::PackOp::create(b, source, type);
  }

  mlir::Value matrix(Role role, const std::string &name, int64_t rows, int64_t columns) const {
    return pack(weight(role, name + ".weight", {rows, columns}), name + ".weight");
  }

  mlir::Value project(Role role, const Projection &projection, mlir::Value x,
                      int64_t outputs) const {
    const std::optional<Rows> &rows = projection.rows;
    const int64_t stored = rows ? rows->total : outputs;
    const auto own = [&](mlir::Value whole) -> mlir::Value {
      return rows ? attn::TakeRowsOp::create(b, whole, rows->start, rows->counts, rows->strides)
                  : whole;
    };
    const std::string name = projection.name + ".weight";
    const mlir::Value y =
        attn::LinearOp::create(b, x, pack(own(weight(role, name, {stored, widthOf(x)})), name));
    if (!projection.biased)
      return y;
    return attn::BiasAddOp::create(b, y, own(weight(projection.name + ".bias", {stored})));
  }

  /// For scores that choose something, where a rounding error would change the choice. With any
  /// other type than f32, some processors would round the input too.
  mlir::Value projectExactly(Role role, const std::string &name, mlir::Value x,
                             int64_t outputs) const {
    return attn::LinearOp::create(
        b, x, packExactly(weight(role, name + ".weight", {outputs, widthOf(x)})));
  }

  mlir::Value packExactly(mlir::Value source) const {
    auto packed = attn::PackOp::create(b, source, attn::WeightType::F32);
    packed.setFixed(true);
    return packed;
  }

  // These four write nothing for no norm, a factor of 1, a cap of 0 and a null sum.
  mlir::Value norm(const std::optional<Norm> &norm, mlir::Value x) const {
    if (!norm)
      return x;
    auto gain =
        weight(norm->name + "." + norm->tensor, {widthOf(x)}).getDefiningOp<attn::WeightOp>();
    gain.setPlusOne(norm->gain == Norm::Gain::PlusOne);
    gain.setOnes(norm->gain == Norm::Gain::Ones);
    if (norm->centred)
      return attn::LayerNormOp::create(b, x, gain, weight(norm->name + ".bias", {widthOf(x)}),
                                       norm->epsilon);
    return attn::RmsNormOp::create(b, x, gain, norm->epsilon);
  }

  mlir::Value scale(mlir::Value x, float factor) const {
    return factor == 1 ? x : attn::ScaleOp::create(b, x, factor);
  }

  mlir::Value cap(mlir::Value x, float bound) const {
    return bound == 0 ? x : attn::SoftCapOp::create(b, x, bound);
  }

  mlir::Value add(mlir::Value sum, mlir::Value x) const {
    return sum ? attn::AddOp::create(b, sum, x) : x;
  }

  /// Declares the layer's cache of this kind, before the step's function.
  attn::CacheLayerOp declareCache(const std::string &kind, const attn::CacheLayerSpec &spec) const {
    mlir::ImplicitLocOpBuilder top(b.getLoc(), b.getBlock()->getParentOp());
    return attn::CacheLayerOp::create(top, kind + std::to_string(*layer_), spec);
  }

  static int64_t widthOf(mlir::Value x) { return attn::tensorTypeOf(x).getShape().back().factor; }

  mlir::ImplicitLocOpBuilder &b;
  mlir::Value sequence;

private:
  const PackingOf &packingOf_;
  std::string prefix_;
  std::optional<int64_t> layer_;
  std::shared_ptr<Handover> handover_ = std::make_shared<Handover>();
};

// One for each mixer and feed-forward network, in parts/. It writes `sum` plus the part's result on
// `x`, where `sum` may be null and `g` is in the part's module.
mlir::Value addPart(const GraphWriter &g, const Attention &part, mlir::Value x, mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const LatentAttention &part, mlir::Value x,
                    mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const TiedAttention &part, mlir::Value x,
                    mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const DeltaNet &part, mlir::Value x, mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const GatedMlp &part, mlir::Value x, mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const PlainMlp &part, mlir::Value x, mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const Experts &part, mlir::Value x, mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const MlpBesideExperts &part, mlir::Value x,
                    mlir::Value sum);
mlir::Value addPart(const GraphWriter &g, const GatedEmbedding &part, mlir::Value x,
                    mlir::Value sum);

} // namespace attnc
