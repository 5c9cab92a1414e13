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

    - C1: a module has one model.
    - C2: `entry` is a function with one block, from `!attn.sequence` to contiguous `R x n` logits.
    - C3: it appends to each cache layer at most once.
    - C4: every embedding table has a row for each logit.
  }];
  let arguments = (ins FlatSymbolRefAttr:$entry, StrAttr:$model_type, Attn_Size:$context_length,
                       DefaultValuedAttr<ConfinedAttr<Attn_Count, [IntMaxValue<2>]>, "0">:$opt_level);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$entry, "::llvm::StringRef":$modelType,
                                 "int64_t":$contextLength)>];
  let assemblyFormat = "$entry attr-dict";
  let extraClassDeclaration = [{
    /// The module's model, or null.
    static ModelOp find(::mlir::ModuleOp module);
    ::mlir::func::FuncOp getFunction();
    int64_t getVocabSize();
  }];
}

include "dialects/attn/WeightOps.td"
include "dialects/attn/ViewOps.td"
include "dialects/attn/MathOps.td"
include "dialects/attn/ExpertOps.td"
include "dialects/attn/AttentionOps.td"
include "dialects/attn/LatentOps.td"

#endif
