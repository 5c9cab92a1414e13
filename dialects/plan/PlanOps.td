#ifndef ATTNC_PLAN_OPS_TD
#define ATTNC_PLAN_OPS_TD

include "dialects/attn/AttnOps.td"
include "dialects/plan/PlanDialect.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"

def Plan_ProgramOp : Op<Plan_Dialect, "program", [
    IsolatedFromAbove, NoRegionArguments, SingleBlock, HasParent<"::mlir::ModuleOp">]> {
  let summary = "The launches of one step, with the facts that a plan records";
  let description = [{
    With `ragged`, a step may pack many sequences. A `predictor` is a prediction layer, whose
    `plan.input` has the hidden states that the program before it returns.

    - C1: a module's first program is the model's, and any others are predictors.
    - C2: it holds only this dialect's ops and weight expressions, and ends with `plan.return`.
    - C3: it appends only to declared cache layers, at most once, and before reading them.
    - C4: with `ragged`, no launch needs the step to be one sequence.
    - C5: every embedding table has a row for each logit. Without logits, there is a table.
    - C6: a predictor has one `plan.input`, before its launches. The model's program has none.
  }];
  let arguments = (ins StrAttr:$model_type, Attn_Size:$context_length,
                       ConfinedAttr<Attn_Count, [IntMaxValue<2>]>:$opt_level, UnitAttr:$ragged,
                       UnitAttr:$predictor);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Each of these three may be null.
    ::mlir::Value getLogits();
    ::mlir::Value getStates();
    ::mlir::Value getGivenStates();
    int64_t getVocabSize();
  }];
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, !listconcat(traits, [HasParent<"ProgramOp">])>;

def Plan_SlotOp : Plan_Op<"slot", [
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "Memory for one buffer at a time";
  let description = [{
    It holds the largest of `sizes`, in elements. `check-buffers` checks how it is used.

    ```mlir
    %slot = plan.slot [1536 * T, 49152 * R]
    ```
  }];
  let arguments = (ins Plan_SizesAttr:$sizes);
  let results = (outs Plan_Slot:$result);
  let assemblyFormat = "$sizes attr-dict";
}

def Plan_ViewOp : Plan_Op<"view"> {
  let summary = "Another shape and layout for some of a buffer's elements";
  let description = [{
    Element `(i, j, ...)` is element `offset + i * strides[0] + j * strides[1] + ...` of the buffer.

    ```mlir
    %k = plan.view %qkv at 576 : <T x 960> -> <T x 3 x 64, strides [960, 64, 1]>
    ```

    - C1: the input is a launch's result, not another view.
    - C2: the view lies within it, whatever `T`, `R` and `S` are.
  }];
  let arguments = (ins Attn_Buffer:$buffer, ConfinedAttr<I64Attr, [IntNonNegative]>:$offset);
  let results = (outs Attn_Tensor:$result);
  let assemblyFormat = "$buffer `at` $offset attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

def Plan_InputOp : Plan_Op<"input", [Plan_Producer]> {
  let summary = "The hidden states that a predictor is given";
  let description = [{
    ```mlir
    %given = plan.input in %slot : <T x 576>
    ```
  }];
  let arguments = (ins Optional<Plan_Slot>:$slot);
  let results = (outs Attn_Buffer:$result);
  let assemblyFormat = "(`in` $slot^)? attr-dict `:` type($result)";
}

def Plan_ReturnOp : Plan_Op<"return", [Terminator, AttrSizedOperandSegments]> {
  let summary = "Names the logits, the hidden states or both";
  let description = [{
    ```mlir
    plan.return %logits : <R x 49152>
    plan.return %logits : <R x 49152> states(%x : !attn.tensor<T x 576>)
    ```

    - C1: there is at least one, and each is `R x n` or `T x n`.
  }];
  let arguments = (ins Optional<Attn_Buffer>:$logits, Optional<Attn_Buffer>:$states);
  let assemblyFormat = [{
    ($logits^ `:` custom<BareTensor>(type($logits)))? (`states` `(` $states^ `:` type($states) `)`)?
    attr-dict
  }];
  let hasVerifier = 1;
}

// The launch of a kernel: the attn op's arguments, with names and a slot.
class Plan_LaunchOp<Attn_KernelOp op>
    : Plan_Op<op.launchMnemonic, !listconcat([Plan_Launch], op.launchTraits,
                                             !if(op.hasOut, [Plan_Producer], []<Trait>),
                                             SegmentsFor<op.fields, op.hasOut>.traits)> {
  let summary = op.summary;
  let description = "Runs the kernel `" # op.kernelName # "`, for `attn." # op.opName # "`.";
  let arguments = !con((ins StrAttr:$launch_name, OptionalAttr<Attn_Count>:$model_layer),
                       !foldl((ins), op.fields, all, each, !con(all, each.launchArgument)),
                       !if(op.hasOut, (ins Optional<Plan_Slot>:$slot), (ins)));
  let results = !if(op.hasOut, (outs Attn_Buffer:$result), (outs));

  defvar layerFirst = !listconcat(!filter(each, op.fields, !isa<LayerField>(each)),
                                  !filter(each, op.fields, !not(!isa<LayerField>(each))));
  let assemblyFormat =
      "$launch_name " # Join<!foreach(each, layerFirst, each.launchLead), " `,` ">.text # " " #
      op.clauses # !if(op.hasOut, " (`in` $slot^)?", "") # op.signature;
}

foreach op = !instances<Attn_KernelOp>() in
  def "Plan_" # op.launchClass : Plan_LaunchOp<op>;

#endif
