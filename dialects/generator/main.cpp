// attnc-tblgen: writes what follows from the kernels' definitions, one file at a time.

#include "dialects/generator/kernel.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/InitLLVM.h>
#include <llvm/TableGen/Main.h>
#include <llvm/TableGen/TableGenBackend.h>

namespace attnc::generator {
namespace {

using llvm::formatv;
using llvm::raw_ostream;
using llvm::Record;
using llvm::RecordKeeper;
using llvm::StringRef;

/// Documents an enum, and returns its name and its cases.
std::pair<StringRef, std::string> beginEnum(const Record *record, raw_ostream &out) {
  if (const StringRef doc = record->getValueAsString("storedDoc"); !doc.empty())
    out << "/// " << doc << "\n";
  return {record->getValueAsString("storedName"),
          llvm::join(record->getValueAsListOfStrings("storedCases"), ", ")};
}

void writeSchema(const RecordKeeper &records, raw_ostream &out) {
  out << "include \"../format/selection.fbs\";\n\nnamespace attnrt.fb;\n\n";
  for (const Record *record : records.getAllDerivedDefinitions("StoredEnum")) {
    const auto [name, cases] = beginEnum(record, out);
    out << "enum " << name << " : ubyte { " << cases << " }\n\n";
  }
  std::string members;
  for (const KernelOp &op : readKernels(records)) {
    out << "table " << op.kernelName << " {\n";
    for (const Field &field : op.storedById())
      out << "  " << field.text("storedName") << ": " << field.text("storedType") << ";\n";
    out << "}\n\n";
    members += "  " + op.kernelName + ",\n";
  }
  out << "union Kernel {\n" << members << "}\n";
}

void writeTypes(const RecordKeeper &records, raw_ostream &out) {
  for (const Record *record : records.getAllDerivedDefinitions("StoredEnum")) {
    const auto [name, cases] = beginEnum(record, out);
    out << "enum class " << name << " : uint8_t { " << cases << " };\n";
  }
  for (const Record *type : records.getAllDerivedDefinitions("Encodings")) {
    const StringRef name = type->getValueAsString("storedName");
    const std::vector<const Record *> rows = type->getValueAsListOfDefs("encodings");
    out << formatv("\ninline constexpr {0} kLast{0} = {0}::{1};\n\n"
                   "[[gnu::always_inline]] constexpr Encoding encodingOf({0} type) {{\n"
                   "  switch (type) {{\n",
                   name, rows.back()->getValueAsString("name"));
    for (const Record *row : rows) {
      const std::vector<int64_t> table = row->getValueAsListOfInts("table");
      out << formatv("  case {0}::{1}:\n"
                     "    return {{\"{2}\", {3}, {4}, {5}, {6}, {7}, {8}, {9}, {10}, {{{11}}};\n",
                     name, row->getValueAsString("name"), row->getValueAsString("name").lower(),
                     row->getValueAsInt("width"), row->getValueAsBit("quantised"),
                     row->getValueAsInt("stepColumns"), row->getValueAsBit("rotated"),
                     row->getValueAsInt("scaleBits"), row->getValueAsBit("zeroPoints"),
                     row->getValueAsInt("levelBits"), !table.empty(),
                     llvm::make_range(table.begin(), table.end()));
    }
    out << "  }\n  return {};\n}\n";
  }
}

/// Declares the runtime's flags. Returns each kernel's initialiser, whose order must be theirs.
std::vector<std::string> writeTraits(const RecordKeeper &records, llvm::ArrayRef<KernelOp> kernels,
                                     raw_ostream &out) {
  out << "struct KernelTraits {\n  /// Of its alternative in Kernel.\n  int index = 0;\n";
  std::map<StringRef, StringRef> flags;
  for (const Record *trait : records.getAllDerivedDefinitions("RuntimeTrait"))
    flags[trait->getValueAsString("flag")] = trait->getValueAsString("flagDoc");
  for (const auto &[flag, doc] : flags)
    out << "  /// " << doc << "\n  bool " << flag << " = false;\n";
  out << "  /// Of a rowwise kernel.\n  int flopsPerOutput = 0;\n};\n\n";

  std::vector<std::string> initialisers;
  for (const KernelOp &op : kernels) {
    const std::vector<const Record *> traits = op.record->getValueAsListOfDefs("kernelTraits");
    std::string text = formatv(".index = {0}", initialisers.size());
    for (const StringRef flag : llvm::make_first_range(flags))
      for (const Record *trait : traits)
        if (trait->isSubClassOf("RuntimeTrait") && trait->getValueAsString("flag") == flag)
          text += formatv(", .{0} = true", flag);
    for (const Record *trait : traits)
      if (trait->isSubClassOf("Rowwise"))
        text += formatv(", .flopsPerOutput = {0}", trait->getValueAsInt("flopsPerOutput"));
    initialisers.push_back(text);
  }
  return initialisers;
}

void writeMembers(const KernelOp &op, raw_ostream &out) {
  llvm::StringSet<> declared;
  for (const Field &field : op.storedById()) {
    const auto [name, rest] = StringRef(field.member).split('.');
    if (!declared.insert(name).second)
      continue;
    if (rest.empty() && field.text("read") == "choice")
      out << formatv("  using {0} = attnrt::{1};\n", camelCase(name, true), field.memberType);
    const std::string value = rest.empty() ? field.text("memberValue") : "";
    out << "  " << field.memberType << (field.memberType.ends_with('*') ? "" : " ") << name
        << (value.empty() ? "" : " = ") << value << ";\n";
  }
}

void writeStructs(const RecordKeeper &records, raw_ostream &out) {
  const std::vector<KernelOp> kernels = readKernels(records);
  const std::vector<std::string> traits = writeTraits(records, kernels, out);
  out << "namespace kernel {\n\n";
  std::vector<std::string> names;
  for (const auto &[op, initialiser] : llvm::zip_equal(kernels, traits)) {
    out << "struct " << op.kernelName << " {\n"
        << "  static constexpr KernelTraits kTraits = {" << initialiser << "};\n";
    writeMembers(op, out);
    out << "};\n\n";
    names.push_back("\n    kernel::" + op.kernelName);
  }
  out << "} // namespace kernel\n\nusing Kernel = std::variant<" << llvm::join(names, ",")
      << ">;\n";
}

void writeOperands(const RecordKeeper &records, raw_ostream &out) {
  for (const KernelOp &op : readKernels(records)) {
    out << "void forEachOperand(kernel::" << op.kernelName << " &k, auto &&visit) {\n";
    for (const Field &field : op.storedById())
      if (const std::string length = field.text("length"); field.flag("points"))
        out << "  visit(k." << field.member << (length.empty() ? "" : ", ") << length << ");\n";
    out << "}\n\n";
  }
}

void writeReads(const RecordKeeper &records, raw_ostream &out) {
  for (const KernelOp &op : readKernels(records)) {
    out << formatv(
        "void readFields(const fb::{0} &entry, kernel::{0} &k, LaunchReader &reader) {{\n",
        op.kernelName);
    for (const Field &field : op.stored("readLast", false)) {
      const std::string name = field.text("storedName");
      if (field.flag("isOptionalOperand"))
        out << "  if (entry." << name << "() != kAbsent)\n  ";
      if (const std::string read = field.text("read"); read.empty())
        out << formatv("  k.{0} = entry.{1}();\n", field.member, name);
      else
        out << formatv("  reader.{0}(\"{1}\", entry.{1}(), k.{2});\n", read, name, field.member);
    }
    out << "}\n\n";
  }
  out << "/// Calls `visit` with the launch's table and an empty kernel of its kind.\n"
         "Kernel visitEntry(const fb::Launch &launch, auto &&visit) {\n"
         "  switch (launch.kernel_type()) {\n";
  for (const KernelOp &op : readKernels(records))
    out << formatv("  case fb::Kernel::{0}:\n"
                   "    return visit(*launch.kernel_as_{0}(), kernel::{0}());\n",
                   op.kernelName);
  out << "  case fb::Kernel::NONE:\n    break;\n  }\n  return {};\n}\n";
}

void writeLowering(const RecordKeeper &records, raw_ostream &out) {
  out << "LogicalResult StepLowering::lowerKernel(Operation *any) {\n";
  for (const KernelOp &op : readOps(records)) {
    out << formatv("  if (auto op = dyn_cast<attn::{0}>(any))\n    return launch<plan::{1}>(op",
                   op.record->getName().split('_').second,
                   op.record->getValueAsString("launchClass"));
    for (const Field &field : op.fields)
      if (field.record->getValueAsDag("launchArgument")->getNumArgs() > 0)
        out << ", " << field.code("lower");
    out << ");\n";
  }
  out << "  return refuse(any);\n}\n";
}

void writeEmission(const RecordKeeper &records, raw_ostream &out) {
  out << "fb::KernelUnion emitKernel(plan::Launch launch, Tables &tables) {\n"
         "  fb::KernelUnion result;\n";
  for (const KernelOp &op : readOps(records)) {
    out << formatv("  if (auto op = llvm::dyn_cast<plan::{0}>(*launch)) {{\n    fb::{1}T kernel;\n",
                   op.record->getValueAsString("launchClass"), op.kernelName);
    for (const Field &field : op.stored("emittedFirst", true))
      out << formatv("    kernel.{0} = static_cast<decltype(kernel.{0})>({1});\n",
                     field.text("storedName"), field.code("emit"));
    out << "    result.Set(std::move(kernel));\n  }\n";
  }
  out << "  return result;\n}\n";
}

template <auto Write>
void withBanner(const RecordKeeper &records, raw_ostream &out) {
  out << "// Made from dialects/attn/*.td by `cmake --build build -t generated`. Do not edit.\n\n";
  Write(records, out);
}

} // namespace
} // namespace attnc::generator

int main(int argc, char **argv) {
  using namespace attnc::generator;
  const llvm::InitLLVM llvm(argc, argv);
  [[maybe_unused]] const llvm::TableGen::Emitter::Opt files[] = {
      {"gen-schema", withBanner<writeSchema>, "The schema's enums and kernel tables"},
      {"gen-types", withBanner<writeTypes>, "The runtime's enums and their traits"},
      {"gen-structs", withBanner<writeStructs>, "The runtime's kernels and their traits"},
      {"gen-operands", withBanner<writeOperands>, "The runtime's visit of a kernel's operands"},
      {"gen-reads", withBanner<writeReads>, "The loader's reads of a kernel's fields"},
      {"gen-lowering", withBanner<writeLowering>, "From attn ops to launches"},
      {"gen-emission", withBanner<writeEmission>, "From launches to the schema's tables"}};
  llvm::cl::ParseCommandLineOptions(argc, argv);
  return llvm::TableGenMain(argv[0], llvm::TableGenMainFn());
}
