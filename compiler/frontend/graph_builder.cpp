#include "compiler/frontend/parts/streams.h"

#include <cmath>

namespace attnc {
namespace {

using namespace attn;
using mlir::Value;

constexpr llvm::StringRef kEntry = "step";

/// Adds to `x` what the sublayer makes of `input`, which has been through its first norm.
template <class Part>
Value addSublayer(const GraphWriter &g, const Sublayer<Part> &sublayer, Value input, Value x) {
  // A part's summands join the residual one by one, which lets each fuse with its addition.
  const bool direct = !sublayer.after && sublayer.scale == 1;
  const Value y = std::visit(
      [&](const auto &part) { return addPart(g.in(part.name), part, input, direct ? x : Value()); },
      sublayer.part);
  return direct ? y : g.add(x, g.scale(g.norm(sublayer.after, y), sublayer.scale));
}

template <class Part>
Value writeSublayer(const GraphWriter &g, const Sublayer<Part> &sublayer, Value x) {
  return addSublayer(g, sublayer, g.norm(sublayer.before, x), x);
}

Value writeSideBySide(const GraphWriter &g, const Layer &layer, Value x) {
  const Value first = g.norm(layer.mixer.before, x);
  const Value second = layer.feedForward.before ? g.norm(layer.feedForward.before, x) : first;
  return addSublayer(g, layer.feedForward, second, addSublayer(g, layer.mixer, first, x));
}

template <class Part>
Value writeSublayer(const GraphWriter &g, const Sublayer<Part> &sublayer, const Streams &streams,
                    Value all) {
  return std::visit(
      [&](const auto &part) {
        const StreamJunction junction(g, streams, part.name, all, /*updates=*/true);
        const Value x = g.norm(sublayer.before, junction.input());
        const Value y = addPart(g.in(part.name), part, x, Value());
        return junction.update(g.scale(g.norm(sublayer.after, y), sublayer.scale));
      },
      sublayer.part);
}

Value writeLayer(const GraphWriter &g, const Layer &layer, Value x) {
  x = layer.parallel ? writeSideBySide(g, layer, x)
                     : writeSublayer(g, layer.feedForward, writeSublayer(g, layer.mixer, x));
  if (layer.embedding)
    x = writeSublayer(g, *layer.embedding, x);
  return layer.scalar ? ScaleByOp::create(g.b, x, g.weight(*layer.scalar, {1})) : x;
}

/// Writes the body of one entry: the model's step, or a prediction layer's.
class EntryWriter {
public:
  EntryWriter(const GraphWriter &top, const ModelSpec &spec)
      : top_(top), model_(top.in("model")), spec_(spec) {}

  llvm::SmallVector<Value, 2> writeStep() {
    Value x = embed(table());
    if (spec_.layerEmbeddings)
      model_.handover().layerEmbeddings = embedForLayers(*spec_.layerEmbeddings, x);
    x = spec_.streams ? writeLayers(*spec_.streams, x) : writeLayers(x);
    if (spec_.embeds)
      return {wantedRows(model_.norm(spec_.finalNorm, x))};
    // A norm of their own leaves the head's free to be fused, and to skip rows.
    const Value states = spec_.predictionLayers.empty() ? Value() : model_.norm(spec_.finalNorm, x);
    x = model_.norm(spec_.finalNorm, x);
    llvm::SmallVector<Value, 2> results = {logits(x, head())};
    if (states)
      results.push_back(states);
    return results;
  }

  llvm::SmallVector<Value, 2> writePredictor(size_t index, Value given) {
    const PredictionLayer &part = spec_.predictionLayers[index];
    const auto number = static_cast<int64_t>(spec_.layers.size() + index);
    const GraphWriter g =
        part.module.empty() ? model_.inLayer(number) : top_.in(part.module).asLayer(number);
    const Value tokens =
        g.norm(part.tokenNorm,
               embed(part.embedding ? byToken(g, Role::Embedding, *part.embedding) : table()));
    const int64_t width = spec_.hiddenSize;
    const std::string join = part.join + ".weight";
    const auto project = [&](Value x, int64_t firstColumn) -> Value {
      const Value half =
          SliceColumnsOp::create(g.b, g.weight(join, {width, 2 * width}), firstColumn, width);
      return LinearOp::create(g.b, x, g.pack(half, join));
    };
    Value x = project(tokens, 0);
    x = g.add(x, project(g.norm(part.stateNorm, given), width));
    x = writeLayer(g.in(part.layerModule), part.layer, x);

    Value states = g.norm(part.finalNorm, x);
    // The last layer's only go back into itself, for a further guess.
    if (index + 1 == spec_.predictionLayers.size())
      states = wantedRows(states);
    x = g.norm(part.finalNorm, x);
    return {logits(x, part.head ? byToken(g, Role::Head, *part.head) : head()), states};
  }

private:
  Value writeLayers(Value x) const {
    for (const auto &[index, layer] : llvm::enumerate(spec_.layers))
      x = writeLayer(model_.inLayer(index), layer, x);
    return x;
  }

  Value writeLayers(const Streams &streams, Value x) const {
    Value all = openStreams(model_, streams, x);
    for (const auto &[index, layer] : llvm::enumerate(spec_.layers)) {
      const GraphWriter g = model_.inLayer(index);
      all =
          writeSublayer(g, layer.feedForward, streams, writeSublayer(g, layer.mixer, streams, all));
    }
    return StreamJunction(model_, streams, "head", all, /*updates=*/false).input();
  }

  Value byToken(const GraphWriter &g, Role role, const std::string &name) const {
    return g.matrix(role, name, spec_.vocabSize, spec_.hiddenSize);
  }

  Value table() {
    if (!table_)
      table_ = byToken(model_, Role::Embedding, "embed_tokens");
    return table_;
  }

  Value head() { return spec_.tiedEmbeddings ? table() : byToken(top_, Role::Head, "lm_head"); }

  Value embed(Value matrix) const {
    return top_.scale(EmbedOp::create(top_.b, matrix, top_.sequence), spec_.embeddingScale);
  }

  Value embedForLayers(const LayerEmbeddings &part, Value x) const {
    const GraphWriter &g = model_;
    const auto layers = static_cast<int64_t>(spec_.layers.size());
    const int64_t width = layers * part.width;
    const Value table = g.matrix(Role::Embedding, part.table, spec_.vocabSize, width);
    const Value stored =
        g.scale(EmbedOp::create(g.b, table, g.sequence), std::sqrt(static_cast<float>(part.width)));
    x = g.scale(g.project(Role::Expansion, part.projection, x, width),
                1 / std::sqrt(static_cast<float>(spec_.hiddenSize)));
    const Extent each[] = {kTokens, layers, part.width};
    const Extent all[] = {kTokens, width};
    return g.add(stored,
                 ReshapeOp::create(g.b, g.norm(part.norm, ReshapeOp::create(g.b, x, each)), all));
  }

  Value wantedRows(Value x) const { return SelectRowsOp::create(top_.b, x, top_.sequence); }

  Value logits(Value x, Value matrix) const {
    x = top_.scale(LinearOp::create(top_.b, x, matrix), spec_.logitScale);
    return wantedRows(top_.cap(x, spec_.logitCap));
  }

  const GraphWriter top_;
  const GraphWriter model_;
  const ModelSpec &spec_;
  Value table_;
};

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> buildGraph(mlir::MLIRContext &context, const ModelSpec &spec,
                                             const PackingOf &packingOf) {
  context.loadDialect<AttnDialect>();
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  auto b = mlir::ImplicitLocOpBuilder::atBlockEnd(module->getLoc(), module->getBody());
  auto model = ModelOp::create(b, kEntry, llvm::StringRef(spec.modelType), spec.contextLength);
  model.setEmbeds(spec.embeds);

  const auto addEntry = [&](llvm::StringRef name, mlir::TypeRange arguments, const auto &write) {
    b.setInsertionPointToEnd(module->getBody());
    auto function = mlir::func::FuncOp::create(b, name, b.getFunctionType(arguments, {}));
    b.setInsertionPointToStart(function.addEntryBlock());
    auto results = mlir::func::ReturnOp::create(
        b, write(EntryWriter({b, function.getArgument(0), packingOf}, spec), function));
    function.setType(b.getFunctionType(arguments, results.getOperandTypes()));
  };
  const mlir::Type sequence = SequenceType::get(&context);
  addEntry(kEntry, sequence,
           [](EntryWriter writer, mlir::func::FuncOp) { return writer.writeStep(); });

  const mlir::Type states = ActivationType::get(&context, {kTokens, spec.hiddenSize});
  llvm::SmallVector<mlir::Attribute> predictors;
  for (size_t index = 0; index < spec.predictionLayers.size(); ++index) {
    const std::string name = "predict" + std::to_string(index);
    addEntry(name, {sequence, states}, [&](EntryWriter writer, mlir::func::FuncOp function) {
      return writer.writePredictor(index, function.getArgument(1));
    });
    predictors.push_back(mlir::FlatSymbolRefAttr::get(&context, name));
  }
  if (!predictors.empty())
    model.setPredictorsAttr(b.getArrayAttr(predictors));
  return module;
}

} // namespace attnc
