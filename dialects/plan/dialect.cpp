// Registration, and the code that TableGen generates.

#include "dialects/plan/ops.h"

#include "dialects/attn/syntax.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

// custom<BareTensor>: `<R x 64>`, which an optional group would spell in full.
namespace attnc::plan {
namespace {

mlir::ParseResult parseBareTensor(mlir::OpAsmParser &parser, mlir::Type &type) {
  attn::ActivationType tensor;
  const mlir::ParseResult result = parser.parseCustomTypeWithFallback(tensor);
  type = tensor;
  return result;
}

void printBareTensor(mlir::OpAsmPrinter &printer, mlir::Operation *, mlir::Type type) {
  printer.printStrippedAttrOrType(llvm::cast<attn::ActivationType>(type));
}

} // namespace
} // namespace attnc::plan

#include "dialects/plan/dialect.cpp.inc"
#include "dialects/plan/interfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/plan/attributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/plan/types.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/plan/ops.cpp.inc"

namespace attnc::plan {

void PlanDialect::initialize() {
  addAttributes<SizesAttr>();
  addTypes<SlotType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/ops.cpp.inc" // NOLINT(readability-duplicate-include)
      >();
}

mlir::Attribute SizesAttr::parse(mlir::AsmParser &parser, mlir::Type /*type*/) {
  const llvm::SMLoc start = parser.getCurrentLocation();
  llvm::SmallVector<attn::Extent> extents;
  if (parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square, [&] {
        return attn::parseExtent(parser, extents.emplace_back());
      }))
    return {};
  return parser.getChecked<SizesAttr>(start, parser.getContext(), llvm::ArrayRef(extents));
}

void SizesAttr::print(mlir::AsmPrinter &printer) const {
  printer << '[';
  llvm::interleaveComma(getExtents(), printer, [&](attn::Extent size) { printer << size.str(); });
  printer << ']';
}

mlir::LogicalResult SizesAttr::verify(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
                                      llvm::ArrayRef<attn::Extent> extents) {
  constexpr int64_t kMaxFactor = int64_t{1} << 40;
  const auto inRange = [](attn::Extent size) {
    return size.factor >= 1 && size.factor <= kMaxFactor;
  };
  if (extents.empty() || !llvm::all_of(extents, inRange))
    return emitError() << "C1: expected at least one size, each with a factor from 1 to 2^40";
  return mlir::success();
}

} // namespace attnc::plan
