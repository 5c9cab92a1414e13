#include "compiler/driver/ir.h"

#include "compiler/driver/version1.h"
#include "compiler/emit/limits.h"
#include "dialects/attn/ops.h"
#include "dialects/registry.h"
#include "passes/lowering.h"
#include "passes/passes.h"
#include "passes/pipelines.h"
#include "runtime/format/panels.h"
#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/utf8.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>

#include <set>

namespace attnc {

using attnrt::fail;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr int64_t kMaxIrBytes = int64_t{32} << 20;
constexpr int kMaxNesting = 64;

/// MLIR's parser recurses on brackets, and would overflow the stack.
Status checkNesting(std::string_view text, const std::string &file) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    if (rest.starts_with("//")) {
      i += std::min(rest.find_first_of("\r\n"), rest.size());
    } else if (rest.starts_with("->")) {
      ++i;
    } else if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\' ? 1 : 0;
    } else if (llvm::StringRef(")]}>").contains(text[i])) {
      depth = std::max(depth - 1, 0);
    } else if (llvm::StringRef("([{<").contains(text[i]) && ++depth > kMaxNesting) {
      return fail("{}:{}: brackets are nested deeper than the limit of {}", file,
                  1 + llvm::count(text.substr(0, i), '\n'), kMaxNesting);
    }
  }
  return {};
}

/// An indexer's keys are trained in 8 bits, and their errors would change which keys are read.
attn::CacheType cacheTypeFor(attn::CacheLayerOp layer, attn::CacheType wanted) {
  if (layer.getFixed())
    return layer.getCacheType();
  return layer.getValueDim() == 0 && wanted == attn::CacheType::Q4 ? attn::CacheType::Q8 : wanted;
}

bool isUnrotated(attn::PackOp pack) {
  return attnrt::format::isUnrotated(static_cast<attnrt::WeightType>(pack.getWeightType()));
}

/// Whether each of the weight's rows is a row of the checkpoint, so that it can keep its codes.
bool movesWholeRows(mlir::Value weight) {
  llvm::SetVector<mlir::Value> parts;
  parts.insert(weight);
  for (size_t i = 0; i < parts.size(); ++i) {
    mlir::Operation *op = parts[i].getDefiningOp();
    if (!llvm::isa_and_present<attn::WeightOp, attn::ConcatRowsOp, attn::InterleaveRowsOp,
                               attn::TakeRowsOp, attn::SortRowsOp>(op))
      return false;
    parts.insert_range(op->getOperands());
  }
  return true;
}

/// What is already quantised is only rounded again to fewer bits.
bool keepsItsCodes(attn::PackOp pack, attnrt::WeightType wanted) {
  return isUnrotated(pack) && attnrt::format::isQuantised(wanted) &&
         attnrt::format::bitsOf(static_cast<attnrt::WeightType>(pack.getWeightType())) <=
             attnrt::format::bitsOf(wanted);
}

std::string describe(const mlir::Diagnostic &diagnostic, const std::string &file) {
  if (auto place = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>())
    return fmt::format("{}:{}:{}: {}", file, place.getLine(), place.getColumn(), diagnostic.str());
  return fmt::format("{}: {}", file, diagnostic.str());
}

} // namespace

ModelIr::ModelIr(const CompileOptions &options)
    : options_(options), context_(mlir::MLIRContext::Threading::DISABLED) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context_.appendDialectRegistry(registry);
  context_.printOpOnDiagnostic(false);
  context_.getDiagEngine().registerHandler([this](mlir::Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error && firstError_.empty())
      firstError_ = describe(diagnostic, options_.model.string());
  });
  if (options.explain)
    collectRemarks(context_, remarks_);
}

Status ModelIr::check(mlir::LogicalResult result) const {
  return mlir::succeeded(result) ? Status() : attnrt::Error{firstError_};
}

Status ModelIr::build(const ModelSpec &spec, const PackingOf &packingOf) {
  module_ = buildGraph(context_, spec, packingOf);
  return check(mlir::verify(*module_));
}

Status ModelIr::parse() {
  const std::string file = options_.model.string();
  ATTN_ASSIGN(const std::string text, attnrt::readTextFile(options_.model, kMaxIrBytes));
  if (!attnrt::isValidUtf8(text))
    return fail("{}: this is not UTF-8 text; expected the output of --emit attn", file);
  ATTN_TRY(checkNesting(text, file));
  module_ = mlir::parseSourceString<mlir::ModuleOp>(text, mlir::ParserConfig(&context_), file);
  ATTN_TRY(check(mlir::success(static_cast<bool>(module_))));
  if (!attn::ModelOp::find(*module_))
    return fail("{}: there is no attn.model; expected the output of --emit attn", file);
  const auto holds = [&]<class Test>(Test test) {
    bool found = false;
    using Op = llvm::function_traits<Test>::template arg_t<0>;
    module_->walk([&](Op op) { found |= test(op); });
    return found;
  };
  if (holds([](attn::WeightOp weight) { return weight.getMeasured(); }) && options_.writesPlan())
    return fail("{}: IR cannot hold what --sparse-ffn measures; emit it with -O1 and without that "
                "flag, and give that when you compile it",
                file);
  if (options_.noSparsity && holds([](attn::SparseFfnOp) { return true; }))
    return fail("{}: the IR skips neurons already; give --no-sparse-ffn when you emit it", file);
  if (holds([](mlir::Operation *op) {
        return llvm::isa<attn::PartOp, attn::AllReduceOp, attn::GatherOp>(op);
      }))
    return fail("{}: this is one rank's part of a model; emit it without --ranks, and give that "
                "when you compile it",
                file);
  migrateVersion1(*module_);
  return {};
}

int64_t ModelIr::level() { return attn::ModelOp::find(*module_).getOptLevel(); }

Status ModelIr::run(mlir::PassManager &passes, mlir::ModuleOp module) {
  // Once at the end is enough, and takes a fraction of the time.
  passes.enableVerifier(false);
  ATTN_TRY(check(passes.run(module)));
  return check(mlir::verify(module));
}

Status ModelIr::optimise(std::optional<attnrt::WeightType> weightType) {
  if (options_.cacheType)
    for (attn::CacheLayerOp layer : module_->getOps<attn::CacheLayerOp>())
      layer.setCacheType(cacheTypeFor(layer, static_cast<attn::CacheType>(*options_.cacheType)));
  if (weightType)
    module_->walk([&](attn::PackOp pack) {
      if (keepsItsCodes(pack, *weightType))
        pack.setFixed(true);
      if (!pack.getFixed())
        pack.setWeightType(static_cast<attn::WeightType>(*weightType));
    });

  mlir::PassManager passes(&context_);
  buildOptimisationPipeline(passes, options_.optLevel,
                            options_.noSparsity ? SkippedNeurons::None
                            : options_.sparsity ? SkippedNeurons::Small
                                                : SkippedNeurons::Zero);
  if (weightType && attnrt::format::isQuantised(*weightType))
    passes.addNestedPass<mlir::func::FuncOp>(
        createQuantiseWeights({.bits = attnrt::format::bitsOf(*weightType)}));
  ATTN_TRY(run(passes, *module_));

  module_->walk([](attn::PackOp pack) {
    if (isUnrotated(pack) && !movesWholeRows(pack.getInput()))
      pack.setWeightType(attn::WeightType::Q8);
  });
  return {};
}

Status ModelIr::checkSparsity(const SparsitySettings &settings) {
  std::set<bool> rectifies;
  bool choosesAlready = false;
  module_->walk([&](attn::SparseFfnOp ffn) {
    rectifies.insert(attn::Gating::of(ffn).rectifies());
    choosesAlready |= ffn.getWanted() || ffn.getFloors() || attn::packOf(ffn.getGate()).getByRows();
  });
  if (rectifies.empty() || choosesAlready)
    return fail("--sparse-ffn has no feed-forward network to change: it takes those with a ReLU or "
                "a gate, but not routed experts, nor IR that is fused already");
  if (settings.keep && !rectifies.contains(false))
    return fail("--sparse-ffn keep is for a model without ReLU; this one takes rank and recall");
  if ((settings.rank || settings.recall) && !rectifies.contains(true))
    return fail("--sparse-ffn rank and recall are for a model with ReLU; this one takes keep");
  return {};
}

Status ModelIr::predictNeurons(const SparsitySettings &settings) {
  mlir::PassManager passes(&context_);
  passes.addNestedPass<mlir::func::FuncOp>(
      createPredictNeurons({.rank = settings.rank.value_or(-1)}));
  return run(passes, *module_);
}

Result<mlir::ModuleOp> ModelIr::copyFor(int64_t rank, int64_t ranks, Emit dialect) {
  mlir::IRMapping mapping;
  auto copy = *copies_.emplace_back(llvm::cast<mlir::ModuleOp>(module_.get()->clone(mapping)));
  module_->walk([&](attn::PackOp pack) { origins_[mapping.lookup(pack.getOperation())] = pack; });
  mlir::PassManager passes(&context_);
  passes.addPass(createShard({.ranks = ranks, .rank = rank}));
  if (dialect == Emit::Plan)
    buildLoweringPipeline(passes);
  ATTN_TRY(run(passes, copy));
  return copy;
}

Result<std::vector<Program>> ModelIr::lower(int64_t ranks) {
  std::vector<Program> programs;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    ATTN_ASSIGN(const mlir::ModuleOp copy, copyFor(rank, ranks, Emit::Plan));
    mlir::FailureOr<Program> program = emitProgram(copy);
    ATTN_TRY(check(program));
    programs.push_back(std::move(*program));
  }
  return programs;
}

attn::PackOp ModelIr::originOf(mlir::Value weight) const {
  return origins_.lookup(attn::packOf(weight));
}

Result<std::string> ModelIr::print(Emit dialect, int64_t ranks) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    ATTN_ASSIGN(mlir::ModuleOp copy, copyFor(rank, ranks, dialect));
    for (const plan::ProgramOp program : copy.getOps<plan::ProgramOp>())
      ATTN_TRY(check(emit::checkLimits(program)));
    if (ranks > 1)
      out << (rank > 0 ? "// -----\n" : "") << "// Rank " << rank << " of " << ranks << "\n";
    copy.print(out, mlir::OpPrintingFlags().assumeVerified());
    if (!text.ends_with('\n'))
      text += '\n';
  }
  return text;
}

} // namespace attnc
