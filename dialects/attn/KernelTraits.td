#ifndef ATTNC_KERNEL_TRAITS_TD
#define ATTNC_KERNEL_TRAITS_TD

// What passes and the runtime may ask of a kernel, in place of listing kernels.

include "mlir/IR/OpBase.td"

class KernelTrait;

// `isa<Name>(op)` in the compiler: of the attn op and, with `ofLaunch`, of the plan op too.
class CompilerTrait<string name, string doc, bit ofLaunch = false> : OpInterface<name> {
  let cppNamespace = "::attnc::attn";
  let description = doc;
  bit isOfLaunch = ofLaunch;
}

// A flag of `kernel::Name::kTraits` in the runtime.
class RuntimeTrait<string name, string doc> {
  string flag = name;
  string flagDoc = doc;
}

def TokenWise : KernelTrait, CompilerTrait<"TokenWise",
    "Row t of the result depends only on row t of each tensor, and the rows may be T or R.">;

def KeepsChannels : KernelTrait, CompilerTrait<"KeepsChannels",
    "The result has the first operand's channels, in their order and relative size.">;

def NamedByWeight : KernelTrait, CompilerTrait<"NamedByWeight",
    "The op takes its name and its layer from the first weight among its operands.">;

def InPlace : KernelTrait, CompilerTrait<"InPlace",
    "It can add a residual element by element, and its result may take that one's place.", true> {
  let methods = [InterfaceMethod<"Empty or one.", "::mlir::MutableOperandRange", "getResidualMutable">];
}

def WritesState : KernelTrait,
    CompilerTrait<"WritesState", "It writes the cache layer that it names.", true>,
    RuntimeTrait<"writesState", "It writes to the cache, so it runs even if no logits are wanted.">;

def Attends : KernelTrait,
    CompilerTrait<"Attends", "Fused attention, with a kernel for each phase.">,
    RuntimeTrait<"attends", "It is an Attention, or holds one."> {
  defvar choice = "std::optional<AttentionKernel>";
  let methods = [
    InterfaceMethod<"", "::mlir::Value", "getCache">,
    InterfaceMethod<"", "VisibleKeys", "getVisibleKeys">,
    InterfaceMethod<"", choice, "getPrefillKernel">,
    InterfaceMethod<"", choice, "getDecodeKernel">,
    InterfaceMethod<"", "void", "setPrefillKernel", (ins "AttentionKernel":$kernel)>,
    InterfaceMethod<"", "void", "setDecodeKernel", (ins "AttentionKernel":$kernel)>,
    InterfaceMethod<"", "::mlir::Attribute", "removeMobaAttr">
  ];
}

// With the arithmetic for one element of the result, which profiles count.
class Rowwise<int flops> : KernelTrait,
    RuntimeTrait<"rowwise", "Each row of `out` is computed alone, without the step or the cache."> {
  int flopsPerOutput = flops;
}

def Routed : KernelTrait,
    RuntimeTrait<"routed", "A token reads only the part of its weights that was chosen for it.">;

def Collective : KernelTrait,
    RuntimeTrait<"collective", "Every rank of a sharded plan launches it, in the same order.">;

def LooksUp : KernelTrait, RuntimeTrait<"looksUp", "A token reads one row of its weights.">;

#endif
