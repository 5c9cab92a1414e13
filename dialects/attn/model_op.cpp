#include "dialects/attn/constraints.h"

using namespace mlir;

namespace attnc::attn {
namespace {

/// The `n` of a contiguous `rows x n`; 0 for any other type.
int64_t widthOf(Type type, Extent rows) {
  auto tensor = dyn_cast<ActivationType>(type);
  const bool fits = tensor && tensor.isContiguous() && tensor.getRank() == 2 &&
                    tensor.getDim(0) == rows && tensor.getDim(1).isConstant();
  return fits ? tensor.getDim(1).factor : 0;
}

bool isEntry(func::FuncOp function, unsigned arguments, unsigned results) {
  return function && function.getBody().hasOneBlock() && function.getNumArguments() == arguments &&
         function.getNumResults() == results && isa<SequenceType>(function.getArgumentTypes()[0]) &&
         widthOf(function.getResultTypes()[0], kOutputs) > 0;
}

bool isPredictor(func::FuncOp function, func::FuncOp step, bool isLast) {
  if (!isEntry(function, 2, 2))
    return false;
  const Type states = step.getResultTypes()[1];
  const Type given = function.getResultTypes()[1];
  return function.getArgumentTypes()[1] == states &&
         function.getResultTypes()[0] == step.getResultTypes()[0] &&
         (given == states || (isLast && widthOf(given, kOutputs) == widthOf(states, kTokens)));
}

} // namespace

void ModelOp::build(OpBuilder &builder, OperationState &state, StringRef entry, StringRef modelType,
                    int64_t contextLength) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.entry = FlatSymbolRefAttr::get(builder.getContext(), entry);
  properties.model_type = builder.getStringAttr(modelType);
  properties.context_length = builder.getI64IntegerAttr(contextLength);
}

ModelOp ModelOp::find(ModuleOp module) {
  auto models = module.getOps<ModelOp>();
  return models.empty() ? nullptr : *models.begin();
}

SmallVector<func::FuncOp> ModelOp::getFunctions() {
  auto module = cast<ModuleOp>((*this)->getParentOp());
  SmallVector<func::FuncOp> functions{module.lookupSymbol<func::FuncOp>(getEntry())};
  if (const ArrayAttr predictors = getPredictorsAttr())
    for (const StringRef name : predictors.getAsValueRange<FlatSymbolRefAttr>())
      functions.push_back(module.lookupSymbol<func::FuncOp>(name));
  return functions;
}

int64_t ModelOp::getVocabSize() {
  func::FuncOp step = getFunctions().front();
  if (getEmbeds())
    return vocabularyOf(*step.getOps<EmbedOp>().begin());
  return widthOf(step.getResultTypes()[0], kOutputs);
}

LogicalResult ModelOp::verify() {
  if (find(cast<ModuleOp>((*this)->getParentOp())) != *this)
    return violate(*this, "C1") << "the module already has a model";
  return success();
}

LogicalResult ModelOp::verifySymbolUses(SymbolTableCollection &) {
  const SmallVector<func::FuncOp> functions = getFunctions();
  func::FuncOp step = functions.front();
  const bool predicts = functions.size() > 1;
  if (!isEntry(step, 1, predicts ? 2 : 1) ||
      (predicts && widthOf(step.getResultTypes()[1], kTokens) == 0))
    return violate(*this, "C2") << "expected " << getEntryAttr()
                                << " to be a function with one block, from !attn.sequence to "
                                   "!attn.tensor<R x vocab_size>"
                                << (predicts ? " and hidden states of T x n" : "");
  if (getEmbeds() && (predicts || step.getOps<EmbedOp>().empty()))
    return violate(*this, "C5") << "expected an attn.embed and no predictors";
  for (size_t i = 1; i < functions.size(); ++i)
    if (!isPredictor(functions[i], step, i + 1 == functions.size()) ||
        llvm::count(functions, functions[i]) > 1)
      return violate(*this, "C6") << "expected " << getPredictorsAttr()[i - 1]
                                  << " to be named once, and to be a function with one block, from "
                                     "!attn.sequence and the step's hidden states to its results";

  DenseSet<Attribute> appended;
  const int64_t vocabSize = getVocabSize();
  for (func::FuncOp function : functions) {
    for (auto append : function.getOps<CacheAppendOp>())
      if (!appended.insert(append.getLayerAttr()).second)
        return violate(*this, "C3") << "the step appends to " << append.getLayerAttr() << " twice";
    for (auto embed : function.getOps<EmbedOp>())
      if (int64_t rows = vocabularyOf(embed); rows < vocabSize)
        return violate(*this, "C4")
               << "there are " << vocabSize << " logits, but an embedding table has only " << rows
               << " rows";
  }
  return success();
}

} // namespace attnc::attn
