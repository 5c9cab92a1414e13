#ifndef ATTNC_KERNEL_BASE_TD
#define ATTNC_KERNEL_BASE_TD

// How a kernel is defined: see docs/adding-a-kernel.md. Its attn op and its plan op follow from the
// definition here in TableGen, and all else through dialects/generator.

include "dialects/attn/AttnDialect.td"
include "dialects/attn/KernelTraits.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// An operand or a setting of a kernel, in each form that it takes on its way to the runtime.
class Field<string fieldName, int fieldId = -1> {
  string name = fieldName;
  list<KernelTrait> implies = [];

  // In the two dialects. A `lead` is printed in the list that follows the op's name.
  dag argument = (ins);
  dag launchArgument = argument;
  bit isOptionalOperand = false;
  string lead = "";
  string launchLead = lead;
  string clause = "";
  bit printsType = false;
  // C++ for the launch's argument, and then for the table's field. $get is `op.getName`.
  string lower = "$getAttr()";
  string emit = "$get()";

  // In the plan. Ids are for ever: a new field takes the next. -1 is not stored.
  int id = fieldId;
  string storedName = name;
  string storedType = "";

  // In the runtime. `memberType` is that of the path's first part, and `read` a LaunchReader's.
  string member = name;
  string memberType = "";
  string memberValue = "";
  string read = "";
  // Whether it points to memory, which then has `length` floats unless it knows its own size.
  bit points = false;
  string length = "";

  // Fields are emitted and read in the order in which they are listed, but for these.
  bit emittedFirst = false;
  bit readLast = false;
}

class Argument<Constraint constraint, string name> {
  dag value = !dag(ins, [constraint], [name]);
}

// With a `keyword` it is optional, and printed as keyword(%operand : type).
class Operand<string name, int id, Type type, string keyword> : Field<name, id> {
  let isOptionalOperand = !not(!empty(keyword));
  let argument = !if(isOptionalOperand, Argument<Optional<type>, name>.value,
                     Argument<type, name>.value);
  let lead = !if(isOptionalOperand, "", "$" # name);
  let clause = !if(isOptionalOperand,
                   "(`" # keyword # "` `(` $" # name # "^ `:` type($" # name # ") `)`)?", "");
  let printsType = !not(isOptionalOperand);
  let lower = "$get()";
  let storedType = !if(isOptionalOperand, "int = -1", "int");
  let points = true;
}

//===------------------------------------------------------------------------------------------===//
// Tensors
//===------------------------------------------------------------------------------------------===//

class TensorField<string name, int id, Type type, string keyword, string method>
    : Operand<name, id, type, keyword> {
  let emit = "tables.view($get())";
  let memberType = "const Tensor *";
  let memberValue = "nullptr";
  let read = method;
}

// Its last stride is 1.
class Input<string name, int id, string keyword = "">
    : TensorField<name, id, Attn_Rows, keyword, "input">;

class StridedInput<string name, int id> : TensorField<name, id, Attn_Tensor, "", "stridedInput">;

class Residual<int id> : TensorField<"residual", id, Attn_Rows, "residual", "residual"> {
  let implies = [InPlace];
  let readLast = true;
}

// It is listed last.
class Out<int id> : TensorField<"out", id, Attn_Buffer, "", "output"> {
  let argument = (ins);
  let lead = "";
  let printsType = false;
  let emit = "tables.view(op.getResult())";
}

//===------------------------------------------------------------------------------------------===//
// Weights
//===------------------------------------------------------------------------------------------===//

class WeightField<string name, int id, Type type, string keyword, string cppType>
    : Operand<name, id, type, keyword> {
  let emit = "tables.weight($get())";
  let storedName = name # "_weight";
  let memberType = cppType;
  let read = "weight";
}

class Matrix<string name, int id> : WeightField<name, id, Attn_PackedWeight, "", "Matrix">;
// It may be packed by rows. With a `keyword` it is optional, and then has no data if absent.
class NeuronMatrix<string name, int id, string keyword = "">
    : WeightField<name, id, Attn_PackedWeight, keyword, "Matrix"> {
  let read = "neurons";
}
class Stack<string name, int id> : WeightField<name, id, Attn_PackedStack, "", "MatrixStack">;

// `count` is C++, in which `k` is the runtime's kernel.
class Vector<string name, int id, string count, string keyword = "">
    : WeightField<name, id, Attn_PlainWeight, keyword, "const float *"> {
  let memberValue = "nullptr";
  let length = count;
}

// With an Epsilon it makes a Norm. It lies in the file before the matrix that is read after it.
class Gain<string name, int id, string count, string keyword = "">
    : Vector<name, id, count, keyword> {
  let member = "norm.gain";
  let memberType = "Norm";
  let memberValue = "";
  let emittedFirst = true;
}

//===------------------------------------------------------------------------------------------===//
// Settings
//===------------------------------------------------------------------------------------------===//

// An attribute that is stored only through other fields.
class Setting<string name, Attr attribute, int id = -1> : Field<name, id> {
  let argument = Argument<attribute, name>.value;
}

class Number<string name, int id, Attr attribute, string initial> : Setting<name, attribute, id> {
  let storedType = "float = " # initial;
  let memberType = "float";
  let memberValue = initial;
  let read = "number";
}

class Factor<string name, int id> : Number<name, id, Attn_Float, "1">;
class OptionalFactor<string name, int id>
    : Number<name, id, DefaultValuedAttr<Attn_Float, "1.0f">, "1">;

class Epsilon<string name, int id, Attr attribute = Attn_Epsilon> : Number<name, id, attribute, "0"> {
  let emit = !if(attribute.isOptional, "$get().value_or(0)", "$get()");
  let member = "norm.epsilon";
  let read = "epsilon";
}
class FusedEpsilon<int id> : Epsilon<"norm_epsilon", id, OptionalAttr<Attn_Epsilon>>;

class Flag<string name, int id> : Setting<name, UnitAttr, id> {
  let storedType = "bool";
  let memberType = "bool";
  let memberValue = "false";
}

class Count<string name, int id, Attr attribute = Attn_Size, string initial = "0">
    : Setting<name, attribute, id> {
  let emit = !if(attribute.isOptional, "$get().value_or(" # initial # ")", "$get()");
  let storedType = "int = " # initial;
  let memberType = "int64_t";
  let memberValue = initial;
}

// A rank's weight may be a part of a whole one: where it starts, and the whole's size or else 0.
class PartFields<string first, string all, int id> {
  list<Field> fields = [Count<first, id, OptionalAttr<Attn_Count>>,
                        Count<all, !add(id, 1), OptionalAttr<Attn_Size>>];
}

class Choice<string name, int id, StoredEnum values, Attr attribute = AnyAttr>
    : Setting<name, attribute, id> {
  let storedType = values.storedName;
  let memberType = values.storedName;
  let memberValue = "{}";
  let read = "choice";
}

class GatingFunction<int id>
    : Choice<"gate_function", id, Attn_GateFunction,
             DefaultValuedAttr<Attn_GateFunctionAttr, "::attnc::attn::GateFunction::Silu">> {
  let member = "gating.function";
  let memberType = "Gating";
}

class GatingNumber<string name, int id, string part, Attr attribute, string initial>
    : Number<name, id, DefaultValuedAttr<attribute, initial # ".0f">, initial> {
  let member = "gating." # part;
}

// The settings of attn.gate, which make a Gating. They take four ids from `id`, and one more.
class GatingFields<int id, int thresholdId> {
  list<Field> fields = [GatingFunction<id>,
                        GatingNumber<"gate_slope", !add(id, 1), "slope", Attn_Float, "1">,
                        GatingNumber<"gate_limit", !add(id, 2), "limit", Attn_Epsilon, "0">,
                        GatingNumber<"up_offset", !add(id, 3), "offset", Attn_Float, "0">,
                        GatingNumber<"gate_threshold", thresholdId, "threshold", Attn_Epsilon, "0">];
}

// A field that the ops do not have: `value` is C++ for it, in which `op` is the plan op.
class Computed<Field like, string value> : Field<like.name, like.id> {
  let emit = value;
  let storedType = like.storedType;
  let memberType = like.memberType;
  let memberValue = like.memberValue;
  let read = like.read;
}

class MobaSettings<int id, Attr attribute = Attn_MobaAttr> : Setting<"moba", attribute, id> {
  let emit = "toMoba($getAttr())";
  let storedType = "Moba";
  let memberType = "Moba";
  let read = "moba";
}

class SketchSettings<int id, Attr attribute = Attn_SketchAttr> : Setting<"sketch", attribute, id> {
  let emit = "toSketch($getAttr())";
  let storedType = "Sketch";
  let memberType = "Sketch";
  let read = "sketch";
}

//===------------------------------------------------------------------------------------------===//
// The step and the cache
//===------------------------------------------------------------------------------------------===//

// Orders the attn op. The runtime gives every kernel the step.
def Sequence : Field<"sequence"> {
  let argument = (ins Attn_Sequence:$sequence);
  let launchArgument = (ins);
  let lead = "$sequence";
  let launchLead = "";
}

class LayerField<int id, string method> : Setting<"layer", FlatSymbolRefAttr, id> {
  let launchArgument = (ins FlatSymbolRefAttr:$layer);
  let launchLead = "$layer";
  let emittedFirst = true;
  let storedType = "int";
  let memberType = "CacheLayer";
  let read = method;
  let points = true;
}

class WrittenLayer<int id> : LayerField<id, "layerToAppend"> {
  let implies = [WritesState];
  let lead = "$layer";
  let emit = "tables.addLayer(op)";
}

// The result of an attn.cache_append, and then the layer that it wrote.
class Cache<int id> : LayerField<id, "layerToRead"> {
  let argument = (ins Attn_Cache:$cache);
  let lead = "$cache";
  let lower = "op.getAppend().getLayerAttr()";
  let emit = "tables.layer($getAttr())";
}

//===------------------------------------------------------------------------------------------===//
// Kernels
//===------------------------------------------------------------------------------------------===//

class Join<list<string> parts, string separator> {
  string text = !interleave(!filter(part, parts, !not(!empty(part))), separator);
}

class SegmentsFor<list<Field> fields, int more> {
  defvar optional = !add(!size(!filter(each, fields, each.isOptionalOperand)), more);
  list<Trait> traits = !if(!gt(optional, 1), [AttrSizedOperandSegments], []<Trait>);
}

class TraitsOf<list<Field> fields, list<KernelTrait> listed> {
  list<KernelTrait> all = !listconcat(listed, !listflatten(!foreach(each, fields, each.implies)));
  list<CompilerTrait> ofOp = !foreach(trait, !filter(trait, all, !isa<CompilerTrait>(trait)),
                                      !cast<CompilerTrait>(trait));
}

// `name` and `id` are the kernel's in the plan, for ever: a new one takes the next id. Several ops
// may share a kernel, and then list the same stored fields.
class Attn_KernelOp<string mnemonic, string name, int id, list<Field> fieldList,
                    list<KernelTrait> listed = [], list<Trait> opTraits = []>
    : Attn_Op<mnemonic, !listconcat([Pure], opTraits, SegmentsFor<fieldList, 0>.traits,
                                    TraitsOf<fieldList, listed>.ofOp)> {
  string kernelName = name;
  int kernelId = id;
  list<Field> fields = fieldList;
  list<KernelTrait> kernelTraits = TraitsOf<fields, listed>.all;
  // The runtime's struct holds this kernel's, for the fields that both have.
  string embeds = "";

  string launchMnemonic = mnemonic;
  string launchClass = !subst("Attn_", "", NAME);
  list<Trait> launchTraits = !filter(trait, TraitsOf<fields, listed>.ofOp, trait.isOfLaunch);

  bit hasOut = !not(!empty(!filter(each, fields, !isa<Out>(each))));
  string clauses = Join<!foreach(each, fields, each.clause), " ">.text;
  string operandTypes = Join<
      !foreach(each, fields, !if(each.printsType, "type($" # each.name # ")", "")), " `,` ">.text;
  string signature = " attr-dict `:` " #
      Join<[operandTypes, !if(hasOut, "type($result)", "")], " `->` ">.text;

  let arguments = !foldl((ins), fields, all, each, !con(all, each.argument));
  let results = (outs Attn_Buffer:$result);
  let assemblyFormat =
      Join<!foreach(each, fields, each.lead), " `,` ">.text # " " # clauses # signature;
}

#endif
