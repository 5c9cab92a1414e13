#include "dialects/generator/kernel.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/TableGen/Error.h>

namespace attnc::generator {
namespace {

using llvm::Record;

int64_t kernelId(const Record *op) { return op->getValueAsInt("kernelId"); }

bool hasField(const Record *op, llvm::StringRef name) {
  return llvm::any_of(op->getValueAsListOfDefs("fields"),
                      [&](const Record *field) { return field->getValueAsString("name") == name; });
}

KernelOp readOp(const Record *record, llvm::ArrayRef<const Record *> all) {
  KernelOp op = {record, record->getValueAsString("kernelName").str()};
  const llvm::StringRef embeds = record->getValueAsString("embeds");
  const auto *embedded = llvm::find_if(
      all, [&](const Record *other) { return other->getValueAsString("kernelName") == embeds; });
  for (const Record *definition : record->getValueAsListOfDefs("fields")) {
    Field field = {definition};
    field.member = camelCase(field.text("member"));
    field.memberType = field.text("memberType");
    if (embedded != all.end() && hasField(*embedded, field.text("name"))) {
      field.member = llvm::convertToSnakeFromCamelCase(embeds) + "." + field.member;
      field.memberType = embeds;
    }
    op.fields.push_back(field);
  }
  for (const auto [expected, field] : llvm::enumerate(op.storedById()))
    if (field.id() != static_cast<int64_t>(expected))
      llvm::PrintFatalError(record, "expected one field with each id from 0 on, but `" +
                                        field.text("name") + "` has " + llvm::Twine(field.id()) +
                                        " where " + llvm::Twine(expected) + " is due");
  return op;
}

/// Equal for ops that may share a kernel.
std::string layoutOf(const KernelOp &op) {
  std::string layout = op.kernelName;
  for (const Field &field : op.storedById())
    layout += " " + field.text("storedName") + ": " + field.text("storedType");
  return layout;
}

} // namespace

std::string camelCase(llvm::StringRef name, bool capitalise) {
  return llvm::convertToCamelFromSnakeCase(name, capitalise);
}

std::string Field::code(llvm::StringRef name) const {
  constexpr llvm::StringRef kMark = "$get";
  std::string code = text(name);
  if (const size_t mark = code.find(kMark); mark != std::string::npos)
    code.replace(mark, kMark.size(), "op.get" + camelCase(text("name"), true));
  return code;
}

std::vector<Field> KernelOp::stored(llvm::StringRef flag, bool first) const {
  std::vector<Field> result;
  for (const bool value : {first, !first})
    for (const Field &field : fields)
      if (field.id() >= 0 && field.flag(flag) == value)
        result.push_back(field);
  return result;
}

std::vector<Field> KernelOp::storedById() const {
  std::vector<Field> result = fields;
  std::erase_if(result, [](const Field &field) { return field.id() < 0; });
  std::ranges::sort(result, {}, &Field::id);
  return result;
}

std::vector<KernelOp> readOps(const llvm::RecordKeeper &records) {
  std::vector<const Record *> all = records.getAllDerivedDefinitions("Attn_KernelOp");
  std::ranges::sort(all, {}, [](const Record *op) { return std::pair(kernelId(op), op->getID()); });
  std::vector<KernelOp> ops;
  for (const Record *record : all) {
    const KernelOp op = readOp(record, all);
    const int64_t last = ops.empty() ? 0 : kernelId(ops.back().record);
    const bool shares = !ops.empty() && layoutOf(op) == layoutOf(ops.back());
    if (kernelId(record) != (shares ? last : last + 1))
      llvm::PrintFatalError(record, "expected the kernel's id to be " + llvm::Twine(last + 1) +
                                        ", or the name, id and fields of a kernel that it shares");
    ops.push_back(op);
  }
  return ops;
}

std::vector<KernelOp> readKernels(const llvm::RecordKeeper &records) {
  std::vector<KernelOp> ops = readOps(records);
  ops.erase(std::ranges::unique(ops, {}, &KernelOp::kernelName).begin(), ops.end());
  return ops;
}

} // namespace attnc::generator
