#include "dialects/attn/dialect.h"

#include "dialects/attn/constraints.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

#include "dialects/attn/dialect.cpp.inc"
#include "dialects/attn/enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/attn/attributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/attn/types.cpp.inc"

namespace attnc::attn {
namespace {

using EmitError = function_ref<InFlightDiagnostic()>;

constexpr int64_t kMaxElements = int64_t{1} << 40;

bool isSize(int64_t value) { return value >= 1 && value <= INT32_MAX; }

} // namespace

ParseResult parseExtent(AsmParser &parser, Extent &extent) {
  do {
    int64_t factor = 1;
    if (succeeded(parser.parseOptionalKeyword("T")))
      extent = extent * kTokens;
    else if (succeeded(parser.parseOptionalKeyword("R")))
      extent = extent * kOutputs;
    else if (succeeded(parser.parseOptionalKeyword("S")))
      extent = extent * kKeys;
    else if (OptionalParseResult parsed = parser.parseOptionalInteger(factor); !parsed.has_value())
      return parser.emitError(parser.getCurrentLocation(), "expected an integer, T, R or S");
    else if (failed(*parsed))
      return failure();
    extent = extent * factor;
  } while (succeeded(parser.parseOptionalStar()));
  return success();
}

void AttnDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/attn/attributes.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/attn/types.cpp.inc"
      >();
  registerOps();
}

LogicalResult MobaAttr::verify(EmitError emitError, int64_t blockSize, int64_t topK,
                               int64_t decodeTopK, MobaShare, int64_t keepFirst, int64_t keepRecent,
                               int64_t denseBelow, int64_t decodeDenseBelow) {
  if (!isBlockSize(blockSize))
    return emitError() << "C1: block_size must be a power of two from 16 to 4096, not "
                       << blockSize;
  if (keepRecent < 1)
    return emitError() << "C2: keep_recent must be at least 1, not " << keepRecent;
  for (int64_t count : {topK, decodeTopK, keepFirst, keepRecent, denseBelow, decodeDenseBelow})
    if (count != 0 && !isSize(count))
      return emitError() << "C2: MoBA's counts must be from 0 to 2^31 - 1, not " << count;
  for (auto [name, budget] : {std::pair{"top_k", topK}, std::pair{"decode_top_k", decodeTopK}})
    if (budget != 0 && budget < keepFirst + keepRecent)
      return emitError() << "C3: " << name << " must be 0 or at least keep_first + keep_recent = "
                         << keepFirst + keepRecent << ", not " << budget;
  return success();
}

LogicalResult SketchAttr::verify(EmitError emitError, int64_t bits, int64_t keys,
                                 int64_t prefillKeys, int64_t oneIn, int64_t denseBelow,
                                 int64_t prefillDenseBelow, int64_t keepFirst, int64_t keepRecent) {
  if (!isSketchBits(bits))
    return emitError() << "C1: bits must be 1, 2 or 4, not " << bits;
  if (keepRecent < 1)
    return emitError() << "C2: keep_recent must be at least 1, not " << keepRecent;
  if (oneIn == 1)
    return emitError() << "C2: one_in must be 0 or at least 2";
  for (int64_t count :
       {keys, prefillKeys, oneIn, denseBelow, prefillDenseBelow, keepFirst, keepRecent})
    if (count != 0 && !isSize(count))
      return emitError() << "C2: a sketch's counts must be from 0 to 2^31 - 1, not " << count;
  const int64_t least = keepFirst + keepRecent + 64;
  for (auto [name, budget] :
       {std::pair{"keys", keys}, std::pair{"prefill_keys", prefillKeys != 0 ? prefillKeys : least}})
    if (budget < least)
      return emitError() << "C3: " << name
                         << " must be at least keep_first + keep_recent + 64 = " << least
                         << ", not " << budget;
  return success();
}

LogicalResult ActivationType::verify(EmitError emitError, ArrayRef<Extent> shape,
                                     ArrayRef<Extent> strides) {
  if (shape.empty() || shape.size() > 4 || strides.size() != shape.size())
    return emitError() << "C1: expected 1 to 4 dimensions, and a stride for each";
  for (Extent dim : shape)
    if (dim.isConstant() ? !isSize(dim.factor)
                         : !llvm::is_contained({kTokens, kOutputs, kKeys}, dim))
      return emitError() << "C2: a dimension must be T, R, S or from 1 to 2^31 - 1, not "
                         << dim.str();
  if (countElements(shape).factor > kMaxElements)
    return emitError() << "C3: " << formatShape(shape) << " has more than 2^40 elements";
  for (Extent stride : strides)
    if (stride.factor < 1 || stride.factor > kMaxElements)
      return emitError() << "C3: a stride must be from 1 to 2^40, not " << stride.str();
  return success();
}

Type ActivationType::parse(AsmParser &parser) {
  const SMLoc location = parser.getCurrentLocation();
  SmallVector<Extent, 4> shape;
  if (parser.parseLess())
    return {};
  do {
    if (parseExtent(parser, shape.emplace_back()))
      return {};
  } while (succeeded(parser.parseOptionalKeyword("x")));

  SmallVector<Extent, 4> strides;
  if (failed(parser.parseOptionalComma()))
    strides = normaliseStrides(shape, {});
  else if (parser.parseKeyword("strides") ||
           parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
             return parseExtent(parser, strides.emplace_back());
           }))
    return {};
  if (parser.parseGreater() ||
      failed(verify([&] { return parser.emitError(location); }, shape, strides)))
    return {};
  return get(parser.getContext(), shape, strides);
}

void ActivationType::print(AsmPrinter &printer) const {
  printer << '<' << formatShape(getShape());
  if (!isContiguous()) {
    printer << ", strides [";
    llvm::interleaveComma(getStrides(), printer, [&](Extent stride) { printer << stride.str(); });
    printer << ']';
  }
  printer << '>';
}

LogicalResult ParameterType::verify(EmitError emitError, ArrayRef<int64_t> shape,
                                    std::optional<WeightType> packing) {
  if (shape.empty() || shape.size() > 3 || (packing && shape.size() == 1))
    return emitError() << "C1: expected 1 to 3 dimensions, and 2 or 3 if packed";
  if (!llvm::all_of(shape, isSize) ||
      countElements(llvm::to_vector_of<Extent>(shape)).factor > kMaxElements)
    return emitError() << "C2: expected dimensions from 1 to 2^31 - 1, and at most 2^40 elements";
  return success();
}

Type ParameterType::parse(AsmParser &parser) {
  const SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t, 3> shape;
  if (parser.parseLess())
    return {};
  do {
    if (parser.parseInteger(shape.emplace_back()))
      return {};
  } while (succeeded(parser.parseOptionalKeyword("x")));

  std::optional<WeightType> packing;
  if (succeeded(parser.parseOptionalComma())) {
    FailureOr<WeightType> type = FieldParser<WeightType>::parse(parser);
    if (failed(type))
      return {};
    packing = type;
  }
  if (parser.parseGreater())
    return {};
  return parser.getChecked<ParameterType>(location, parser.getContext(), shape, packing);
}

void ParameterType::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleave(getShape(), printer, " x ");
  if (getPacking())
    printer << ", " << stringifyWeightType(*getPacking());
  printer << '>';
}

} // namespace attnc::attn
