#ifndef ATTNC_ATTN_DIALECT_TD
#define ATTNC_ATTN_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Attn_Dialect : Dialect {
  let name = "attn";
  let cppNamespace = "::attnc::attn";
  let summary = "What a language model computes";
  let description = [{
    A model is one function that describes one step of one sequence. In shapes, `T` is the number
    of new tokens, `R` the number of them whose logits are wanted, and `S` the length of the
    sequence with its new tokens. Positions start at 0; `t` is a query's and `j` a key's.

    An op reads any layout whose last stride is 1, unless it says otherwise. Every result is
    contiguous, but for the views: `attn.transpose`, `attn.reshape` and `attn.slice`.
  }];
  let dependentDialects = ["::mlir::func::FuncDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
  private:
    void registerOps();
  public:
  }];
}

//===------------------------------------------------------------------------------------------===//
// Enums
//===------------------------------------------------------------------------------------------===//

class Attn_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::attnc::attn";
  let genSpecializedAttr = 0;
}

include "dialects/attn/StoredEnums.td"

def Attn_MobaShare : Attn_Enum<"MobaShare", "who shares a selection", ["Group", "Head"]>;
def Attn_RopeKind : Attn_Enum<"RopeKind", "RoPE kind", [
  "Default", "Linear", "Llama3", "Yarn", "Proportional", "Dynamic", "LongRope"]>;
def Attn_WeightRole : Attn_Enum<"WeightRole", "weight role", [
  "Embedding", "Head", "Query", "Key", "Value", "Expansion", "Indexer", "Output", "Gate", "Up",
  "Down", "Router"]>;

def Attn_CacheTypeAttr : EnumAttr<Attn_Dialect, Attn_CacheType, "cache_type">;
def Attn_CacheStreamAttr : EnumAttr<Attn_Dialect, Attn_CacheStream, "stream">;
def Attn_RopeKindAttr : EnumAttr<Attn_Dialect, Attn_RopeKind, "rope_kind">;
def Attn_KernelAttr : EnumAttr<Attn_Dialect, Attn_AttentionKernel, "kernel"> {
  let assemblyFormat = "`<` $value `>`";
}
def Attn_GateFunctionAttr : EnumAttr<Attn_Dialect, Attn_GateFunction, "function"> {
  let assemblyFormat = "`<` $value `>`";
}
def Attn_WeightRoleAttr : EnumAttr<Attn_Dialect, Attn_WeightRole, "role"> {
  let assemblyFormat = "`<` $value `>`";
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

def Attn_MobaAttr : AttrDef<Attn_Dialect, "Moba"> {
  let mnemonic = "moba";
  let summary = "Which blocks of keys a query keeps";
  let description = [{
    A query keeps the first `keep_first` blocks, the last `keep_recent` up to its own, and then
    those whose summaries score best, until it has `top_k`. With `share = group`, the heads of a KV
    head add their scores and select once. A `top_k` of 0, or a position below `dense_below`, keeps
    all. The `decode_` values hold for tokens after the prompt.

    - C1: `block_size` is a power of two from 16 to 4096.
    - C2: `keep_recent` is at least 1, and every count is from 0 to 2^31 - 1.
    - C3: each `top_k` is 0 or at least `keep_first + keep_recent`.
  }];
  let parameters = (ins "int64_t":$block_size, "int64_t":$top_k, "int64_t":$decode_top_k,
                        EnumParameter<Attn_MobaShare>:$share,
                        "int64_t":$keep_first, "int64_t":$keep_recent,
                        "int64_t":$dense_below, "int64_t":$decode_dense_below);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Attn_SketchAttr : AttrDef<Attn_Dialect, "Sketch"> {
  let mnemonic = "sketch";
  let summary = "How many keys a query reads in full, after scoring all by their sketches";
  let description = [{
    The query at position `t` keeps `keys` keys, or `(t + 1) / one_in` if that is more. Among them
    are the first `keep_first`, and the last `keep_recent` with the rest of their page of 64. A
    position below `dense_below` keeps all. The `prefill_` values hold within the prompt, where 0
    keys are all.

    - C1: `bits` is 1, 2 or 4.
    - C2: `keep_recent` is at least 1, `one_in` is not 1, and every count is from 0 to 2^31 - 1.
    - C3: `keys`, and `prefill_keys` unless it is 0, are at least `keep_first + keep_recent + 64`.
  }];
  let parameters = (ins "int64_t":$bits, "int64_t":$keys, "int64_t":$prefill_keys,
                        "int64_t":$one_in, "int64_t":$dense_below,
                        "int64_t":$prefill_dense_below, "int64_t":$keep_first,
                        "int64_t":$keep_recent);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Attn_RoutingAttr : AttrDef<Attn_Dialect, "Routing"> {
  let mnemonic = "routing";
  let summary = "Which experts a token takes";
  let description = [{
    With `p` the `score` of the router's logits, experts rank by `p + bias`. They form `groups`
    contiguous groups, each of which ranks by the sum of its `group_top` best. A token takes the best
    experts of the best `kept_groups`; ties go to the lower index. With `normalise`, their weights
    are divided by their sum. The score `sqrtsoftplus` is `sqrt(log(1 + exp(logit)))`.

    - C1: `kept_groups` is from 1 to `groups`.
    - C2: `group_top` is 1 or 2.
  }];
  let parameters = (ins EnumParameter<Attn_ExpertScore>:$score, "int64_t":$groups,
                        "int64_t":$kept_groups, "int64_t":$group_top, "bool":$normalise);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

class Attn_IntAttr<int low>
    : TypedSignlessIntegerAttrBase<I64, "int64_t", "integer from " # low # " to 2^31 - 1"> {
  let predicate = And<[I64Attr.predicate, CPred<
      "::llvm::cast<::mlir::IntegerAttr>($_self).getInt() >= " # low # " && "
      "::llvm::cast<::mlir::IntegerAttr>($_self).getInt() <= INT32_MAX">]>;
  let convertFromStorage = "$_self.getInt()";
}
def Attn_Count : Attn_IntAttr<0>;
def Attn_Size : Attn_IntAttr<1>;

defvar Attn_FloatValue = "::llvm::cast<::mlir::FloatAttr>($_self).getValue()";

def Attn_Float : FloatAttrBase<F32, "finite 32-bit float"> {
  let predicate = And<[F32Attr.predicate, CPred<Attn_FloatValue # ".isFinite()">]>;
  let returnType = "float";
  let convertFromStorage = "$_self.getValue().convertToFloat()";
}

def Attn_Epsilon : FloatAttrBase<F32, "finite 32-bit float that is not negative"> {
  let predicate = And<[Attn_Float.predicate, CPred<!strconcat("!", Attn_FloatValue, ".isNegative()")>]>;
  let returnType = "float";
  let convertFromStorage = "$_self.getValue().convertToFloat()";
}

def Attn_Double : FloatAttrBase<F64, "finite 64-bit float"> {
  let predicate = And<[F64Attr.predicate, CPred<Attn_FloatValue # ".isFinite()">]>;
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

//===------------------------------------------------------------------------------------------===//
// Types
//===------------------------------------------------------------------------------------------===//

class Attn_Type<string name, string keyword> : TypeDef<Attn_Dialect, name> {
  let mnemonic = keyword;
}

def Attn_Tensor : Attn_Type<"Activation", "tensor"> {
  let summary = "f32 activations";
  let description = [{
    `!attn.tensor<T x 9 x 64>` is contiguous. A view also shows its strides, in elements:
    `!attn.tensor<9 x T x 64, strides [64, 576, 1]>`. A stride may be a product, such as `64 * S`.
    The stride of a dimension of size 1 is normalised, so that equal layouts are equal types.

    - C1: the rank is 1 to 4, and there is one stride for each dimension.
    - C2: a dimension is `T`, `R`, `S` or from 1 to 2^31 - 1.
    - C3: the constant dimensions multiply to at most 2^40, and strides are from 1 to 2^40.
  }];
  let parameters = (ins ArrayRefParameter<"Extent">:$shape, ArrayRefParameter<"Extent">:$strides);
  let skipDefaultBuilders = 1;
  let builders = [
    TypeBuilder<(ins "::llvm::ArrayRef<Extent>":$shape,
                     CArg<"::llvm::ArrayRef<Extent>", "{}">:$strides), [{
      return $_get($_ctxt, shape, normaliseStrides(shape, strides));
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getRank() const { return static_cast<int64_t>(getShape().size()); }
    Extent getDim(int64_t index) const { return getShape()[index]; }
    ActivationType getContiguous() const { return get(getContext(), getShape()); }
    bool isContiguous() const { return *this == getContiguous(); }
    bool hasContiguousRows() const { return getStrides().back() == 1; }
  }];
}

def Attn_Weight : Attn_Type<"Parameter", "weight"> {
  let summary = "a weight";
  let description = [{
    `!attn.weight<576 x 1536>` stands for values that are known when the plan is written. A kernel
    that takes one reads it as row-major f32. `!attn.weight<576 x 1536, q4>` is a matrix packed in
    panels of that type, as `attn.linear` and `attn.embed` need. A weight of rank 3 is a stack of
    matrices, `count x rows x columns`, each packed on its own.

    - C1: the rank is 1 to 3, and not 1 if packed.
    - C2: dimensions are from 1 to 2^31 - 1, and multiply to at most 2^40.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "std::optional<WeightType>":$packing);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getRank() const { return static_cast<int64_t>(getShape().size()); }
    bool isStack() const { return getRank() == 3; }
    int64_t getCount() const { return isStack() ? getShape().front() : 1; }
    /// Of each matrix of a stack.
    int64_t getRows() const { return getShape()[isStack() ? 1 : 0]; }
    int64_t getColumns() const { return getShape().back(); }
  }];
}

def Attn_Sequence : Attn_Type<"Sequence", "sequence"> {
  let summary = "the step's tokens, their positions and phase, and whose logits are wanted";
}

def Attn_Cache : Attn_Type<"KvCache", "cache"> {
  let summary = "a cache layer that holds the step's keys and values";
}

class Attn_Refined<TypeDef base, string condition, string summary>
    : ConfinedType<base, [CPred<"::llvm::cast<" # base.cppType # ">($_self)." # condition>],
                   summary, base.cppType>;

def Attn_Rows : Attn_Refined<Attn_Tensor, "hasContiguousRows()", "a tensor whose last stride is 1">;
def Attn_Buffer : Attn_Refined<Attn_Tensor, "isContiguous()", "a contiguous tensor">;
def Attn_PlainWeight
    : Attn_Refined<Attn_Weight, "getPacking() == std::nullopt", "a weight that is not packed">;
def Attn_Packed : Attn_Refined<Attn_Weight, "getPacking().has_value()", "a weight from attn.pack">;

class Attn_PackedOfRank<int rank, string summary>
    : ConfinedType<Attn_Packed,
                   [CPred<"::llvm::cast<::attnc::attn::ParameterType>($_self).getRank() == " # rank>],
                   summary, Attn_Weight.cppType>;

def Attn_PackedWeight : Attn_PackedOfRank<2, "a matrix from attn.pack">;
def Attn_PackedStack : Attn_PackedOfRank<3, "a stack of matrices from attn.pack">;

def Attn_KnownAttributes : NativeOpTrait<"KnownAttributes"> {
  let cppNamespace = "::attnc::attn";
}

// Builders infer result types, and verifiers say what was expected.
class Attn_Op<string mnemonic, list<Trait> traits = []>
    : Op<Attn_Dialect, mnemonic, !listconcat(traits, [Attn_KnownAttributes])> {
  let skipDefaultBuilders = 1;
  let hasVerifier = 1;
}

#endif
