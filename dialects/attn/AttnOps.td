#ifndef ATTNC_ATTN_OPS_TD
#define ATTNC_ATTN_OPS_TD

include "dialects/attn/KernelBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Attn_ModelOp : Attn_Op<"model", [HasParent<"::mlir::ModuleOp">,
                                     DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Names the step function, with the facts that a plan records";
  let description = [{
    ```mlir
    attn.model @step {model_type = "llama", context_length = 8192}
    ```

    The vocabulary size is the width of the logits. `opt_level` is the highest level whose passes
    have run.

    With `embeds`, the step gives hidden states in the place of logits, and its embedding table
    tells the vocabulary size.

    `predictors` are the functions of prediction layers. Each takes the `T x n` hidden states that the
    one before it gives after its logits, and the first takes the step's. The last may give `R x n`.

    ```mlir
    attn.model @step {model_type = "deepseek_v3", context_length = 8192, predictors = [@predict0]}
    ```

    - C1: a module has one model.
    - C2: `entry` is a function with one block, from `!attn.sequence` to contiguous `R x n` logits,
      and hidden states if there are predictors.
    - C3: the functions append to each cache layer at most once.
    - C4: every embedding table has a row for each logit.
    - C5: with `embeds`, the step has an embedding table, and there are no predictors.
    - C6: each predictor has one block, from a sequence and hidden states to logits and hidden states.
  }];
  let arguments = (ins FlatSymbolRefAttr:$entry, StrAttr:$model_type, Attn_Size:$context_length,
                       DefaultValuedAttr<ConfinedAttr<Attn_Count, [IntMaxValue<2>]>, "0">:$opt_level,
                       UnitAttr:$embeds, OptionalAttr<FlatSymbolRefArrayAttr>:$predictors);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$entry, "::llvm::StringRef":$modelType,
                                 "int64_t":$contextLength)>];
  let assemblyFormat = "$entry attr-dict";
  let extraClassDeclaration = [{
    /// The module's model, or null.
    static ModelOp find(::mlir::ModuleOp module);
    /// The step's, then the predictors'. Before verification some may be null.
    ::llvm::SmallVector<::mlir::func::FuncOp> getFunctions();
    int64_t getVocabSize();
  }];
}

include "dialects/attn/WeightOps.td"
include "dialects/attn/ViewOps.td"
include "dialects/attn/MathOps.td"
include "dialects/attn/ExpertOps.td"
include "dialects/attn/AttentionOps.td"
include "dialects/attn/LatentOps.td"
include "dialects/attn/PoolOps.td"
include "dialects/attn/StreamOps.td"
include "dialects/attn/RecurrentOps.td"
include "dialects/attn/SparseOps.td"
include "dialects/attn/RankOps.td"

#endif
