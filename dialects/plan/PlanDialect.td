#ifndef ATTNC_PLAN_DIALECT_TD
#define ATTNC_PLAN_DIALECT_TD

include "dialects/attn/AttnDialect.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::attnc::plan";
  let summary = "How a language model runs";
  let description = [{
    A program is a list of kernel launches, in the order in which they run. Each corresponds to a
    kernel of the runtime, so writing a plan takes no further decision. A launch has a name, and a
    `model_layer` if it belongs to one of the model's layers.

    A launch's result is a *buffer*: contiguous memory that it writes once and later launches read,
    directly or through a `plan.view`. A buffer lives in a *slot*, which it shares with buffers of
    other lifetimes. Sizes stay formulas in `T`, `R` and `S` until a step runs.

    ```mlir
    plan.program attributes {context_length = 8192, model_type = "llama", opt_level = 2, ragged} {
      %s0 = plan.slot [576 * T, 49152 * R]
      %s1 = plan.slot [576 * R]
      %w = attn.weight "model.embed_tokens.weight" : <49152 x 576>
      %table = attn.pack %w : <49152 x 576> -> <49152 x 576, bf16>
      %x = plan.embed "embed_tokens" %table in %s0 : <49152 x 576, bf16> -> <T x 576>
      %r = plan.select_rows "select_rows" %x in %s1 : <T x 576> -> <R x 576>
      %logits = plan.linear "lm_head" %r, %table in %s0
          : <R x 576>, <49152 x 576, bf16> -> <R x 49152>
      plan.return %logits : <R x 49152>
    }
    ```

    Types, cache layers and weight expressions are those of the `attn` dialect, whose ops of the
    same name give each kernel's formula and shapes. Those were checked before lowering and are not
    checked here. Nothing folds or canonicalises: optimisation is over.
    There is no control flow, and no kernel is chosen for a device.
  }];
  let dependentDialects = ["::attnc::attn::AttnDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Plan_SizesAttr : AttrDef<Plan_Dialect, "Sizes"> {
  let mnemonic = "sizes";
  let summary = "The largest of several element counts";
  let description = [{
    `[576 * T, 9 * T * S]`. Which is largest depends on the step.

    - C1: there is at least one, and each factor is from 1 to 2^40.
  }];
  let parameters = (ins ArrayRefParameter<"::attnc::attn::Extent">:$extents);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Plan_Slot : TypeDef<Plan_Dialect, "Slot"> {
  let mnemonic = "slot";
  let summary = "memory that buffers of disjoint lifetimes share";
}

def Plan_Launch : OpInterface<"Launch"> {
  let cppNamespace = "::attnc::plan";
  let description = "Runs one kernel.";
  let methods = [
    InterfaceMethod<"For profiles and dumps.", "::llvm::StringRef", "getLaunchName">,
    InterfaceMethod<"None outside the layers.", "std::optional<int64_t>", "getModelLayer">
  ];
  let verify = "return verifyLaunch($_op);";
}

def Plan_Producer : OpInterface<"Producer"> {
  let cppNamespace = "::attnc::plan";
  let description = "A launch or an input, whose result is a buffer.";
  let methods = [
    InterfaceMethod<"Null until buffers are assigned.", "::mlir::Value", "getSlot">,
    InterfaceMethod<"For assigning the slot.", "::mlir::MutableOperandRange", "getSlotMutable">
  ];
}

#endif
