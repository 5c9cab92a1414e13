#include "runtime/cuda/products/products.h"

#include "runtime/backend/weight_parts.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/products/product.h"

namespace attnrt::cuda::products {
namespace {

/// Beyond so many tokens, a tile of tiledGemm() is more than half full.
constexpr int kMostQuantisedGemvTokens = 2 * kQuantisedGemvTokens;
/// Rewriting weights as bf16 moves 4.5 bytes for each, in which time tensor cores multiply it by
/// about this many tokens. Only beyond that can cuBLAS's better rate repay it.
constexpr int kMostTiledTokens = 512;
constexpr int64_t kLeastStripRows = 2 * kPanel;
/// A multiple of the tiles that cuBLAS uses.
constexpr int64_t kGoodStripRows = 256;
/// What rounding a strip's two buffers can add.
constexpr int64_t kStripSlack = 2 * scratchBytesOf<std::byte>(1);

Product productOf(const kernel::Linear &linear) {
  return {.weights = weightsOf({linear.matrix, 1}),
          .tokens = static_cast<int>(linear.out->shape[0]),
          .input = rowsOf(linear.input),
          .norm = linear.norm,
          .epilogue = {.out = rowsOf(linear.out),
                       .residual = rowsOf(linear.residual),
                       .width = static_cast<int>(linear.out->shape[1]),
                       .alpha = linear.alpha,
                       .bias = linear.bias,
                       .swiglu = linear.swiglu,
                       .gating = linear.gating}};
}

Product productOf(const kernel::HeadLinear &linear) {
  return {.weights = weightsOf(linear.matrices),
          .tokens = static_cast<int>(linear.out->shape[0]),
          .heads = static_cast<int>(linear.out->shape[1]),
          .input = rowsOf(linear.input),
          .epilogue = {.out = rowsOf(linear.out), .width = static_cast<int>(linear.out->shape[2])}};
}

bool isQuantised(const Product &product) { return format::isQuantised(product.weights.type); }
int64_t rowLength(const Product &product) { return int64_t{product.weights.steps} * kStep; }

Operand describeOperand(const Product &product) {
  return {.type = isQuantised(product) ? WeightType::BF16 : product.weights.type,
          .heads = product.input.headStride == 0 ? 1 : product.heads};
}

int64_t elementBytes(const Operand &operand) { return format::bitsOf(operand.type) / 8; }

int64_t operandBytes(const Product &product) {
  const Operand operand = describeOperand(product);
  const int64_t rows = int64_t{product.tokens} * operand.heads;
  return scratchBytesOf<std::byte>(rows * rowLength(product) * elementBytes(operand)) +
         scratchBytesOf<float>(rows);
}

void addOperand(Product &product, Queue &queue) {
  Operand &operand = product.operand = describeOperand(product);
  const int64_t rows = int64_t{product.tokens} * operand.heads;
  operand.data = queue.scratch<std::byte>(rows * rowLength(product) * elementBytes(operand));
  if (operand.type == WeightType::F16)
    operand.factors = queue.scratch<float>(rows);
  prepareOperand(product, queue);
}

/// Whether alpha and beta are all the epilogue that it needs.
bool writesDirectly(const Product &product) {
  const Epilogue &epilogue = product.epilogue;
  const Rows &out = epilogue.out, &residual = epilogue.residual;
  return epilogue.bias == nullptr && !epilogue.swiglu && product.weights.type != WeightType::F16 &&
         out.tokenStride >= epilogue.width &&
         (residual.data == nullptr ||
          (residual.data == out.data && residual.tokenStride == out.tokenStride));
}

/// The scratch memory that each of a strip's rows takes.
struct StripRowBytes {
  int64_t weights = 0;
  int64_t sums = 0;

  StripRowBytes(const Product &product, bool direct)
      : weights(isQuantised(product) ? product.heads * rowLength(product) * 2 : 0),
        sums(direct ? 0 : int64_t{product.tokens} * product.heads * 4) {}
  int64_t total() const { return weights + sums; }
};

/// Strips as even as may be, and as large as the scratch memory allows.
int stripRows(int64_t rows, int64_t rowBytes, const Queue &queue) {
  const int64_t most = rowBytes == 0 ? rows : (queue.scratchLeft() - kStripSlack) / rowBytes;
  if (most >= rows)
    return static_cast<int>(rows);
  const int64_t unit = most >= kGoodStripRows ? kGoodStripRows : kLeastStripRows;
  const int64_t strips = ceilDiv(rows, greater(roundDown(most, unit), unit));
  return static_cast<int>(lesser(roundUp(ceilDiv(rows, strips), unit), rows));
}

void multiplyWithBlas(const Product &product, Queue &queue) {
  const Weights &weights = product.weights;
  const Operand &operand = product.operand;
  const Epilogue &epilogue = product.epilogue;
  const bool direct = writesDirectly(product);
  const StripRowBytes rowBytes(product, direct);
  const int most = stripRows(weights.rows, rowBytes.total(), queue);
  auto *dequantised = queue.scratch<std::byte>(most * rowBytes.weights);
  auto *sums = reinterpret_cast<float *>(queue.scratch<std::byte>(most * rowBytes.sums));

  const int64_t k = rowLength(product);
  for (int first = 0; first < weights.rows; first += most) {
    const Strip strip = {first, static_cast<int>(lesser(most, weights.rows - first))};
    BlasProduct blas = {
        .a = {operand.data, operand.type, operand.heads * k, operand.heads > 1 ? k : 0},
        .b = {weights.panel(0, first / kPanel), operand.type, k, weights.rows * k, true},
        .out = {sums, WeightType::F32, int64_t{product.heads} * strip.rows, strip.rows},
        .m = product.tokens,
        .n = strip.rows,
        .k = k,
        .batch = product.heads};
    if (isQuantised(product)) {
      dequantise(weights, strip, dequantised, queue);
      blas.b = {dequantised, operand.type, k, strip.rows * k, true};
    }
    if (direct) {
      blas.out = {epilogue.out.data + first, WeightType::F32, epilogue.out.tokenStride,
                  epilogue.out.headStride};
      blas.n = lesser(strip.rows, epilogue.width - first);
      blas.alpha = epilogue.alpha;
      blas.beta = epilogue.residual.data != nullptr ? 1 : 0;
    }
    multiply(blas, queue);
    if (!direct)
      finishStrip(product, strip, sums, queue);
  }
}

int64_t scratchBytes(const Product &product, int64_t stripBytes) {
  const int64_t rowBytes = StripRowBytes(product, false).total();
  const int64_t strip = greater(stripBytes, kLeastStripRows * rowBytes);
  return operandBytes(product) + lesser(strip, product.weights.rows * rowBytes) + kStripSlack;
}

void run(Product product, Queue &queue) {
  const ScratchScope scope(queue);
  if (!isQuantised(product) && product.tokens <= kFloatGemvTokens)
    return floatGemv(product, queue);
  if (product.tokens > 1)
    addOperand(product, queue);
  if (isQuantised(product) && product.tokens <= kMostQuantisedGemvTokens)
    quantisedGemv(product, queue);
  else if (isQuantised(product) && product.tokens <= kMostTiledTokens)
    tiledGemm(product, queue);
  else
    multiplyWithBlas(product, queue);
}

/// Experts as two products whose heads are a token's routes.
struct RoutedProducts {
  Product gateUp;
  Product down;
  int64_t routes = 0;

  RoutedProducts(const kernel::Experts &experts, float *hidden, float *results) {
    const int64_t active = experts.routes->shape[2];
    const auto half = [&](const MatrixStack &matrices, const float *biases, Rows input, float *out,
                          int64_t width) {
      return Product{.weights = weightsOf(matrices),
                     .tokens = static_cast<int>(experts.out->shape[0]),
                     .heads = static_cast<int>(active),
                     .input = input,
                     .epilogue = {.out = {out, active * width, width},
                                  .width = static_cast<int>(width),
                                  .bias = biases,
                                  .biasStride = static_cast<int>(matrices.first.rows)},
                     .routes = {experts.routes->data, experts.routes->strides[0], 1},
                     .allMatrices = static_cast<int>(allExpertsOf(experts)),
                     .firstMatrix = static_cast<int>(experts.firstExpert)};
    };
    gateUp = half(experts.gateUp, experts.gateUpBias, rowsOf(experts.input), hidden,
                  experts.down.first.columns);
    gateUp.epilogue.swiglu = true;
    gateUp.epilogue.gating = experts.gating;
    if (experts.weighsInput && hidden != nullptr)
      gateUp.epilogue.factors = {gateUp.routes.data + experts.routes->strides[1],
                                 gateUp.routes.tokenStride, 1};
    down =
        half(experts.down, experts.downBias, gateUp.epilogue.out, results, experts.out->shape[1]);
    routes = down.tokens * active;
  }
};

/// f32 has no tensor cores to use.
int tileTokens(const Product &product) {
  return product.weights.type == WeightType::F32 ? kFloatGemvTokens : kGemmTokens;
}

/// Each expert in use may have one tile that is not full.
int mostTiles(const Product &product) {
  const int64_t routes = int64_t{product.tokens} * product.heads;
  return static_cast<int>(routes / tileTokens(product) + lesser(routes, product.weights.count));
}

/// Groups the routes, unless `groups` already suit the product.
void runGrouped(Product product, Groups &groups, Queue &queue) {
  if (groups.tileTokens != tileTokens(product)) {
    groups = {.tileTokens = tileTokens(product),
              .tileCount = mostTiles(product),
              .tiles = queue.scratch<Tile>(mostTiles(product)),
              .order = queue.scratch<int>(int64_t{product.tokens} * product.heads)};
    groupRoutes(product, groups, queue);
  }
  product.tiles = groups.tiles;
  product.order = groups.order;
  product.tileCount = groups.tileCount;
  if (product.weights.type == WeightType::F32)
    return floatGemv(product, queue);
  const ScratchScope scope(queue);
  addOperand(product, queue);
  tiledGemm(product, queue);
}

} // namespace

int64_t scratchBytes(const kernel::Linear &linear, int64_t stripBytes) {
  return scratchBytes(productOf(linear), stripBytes);
}

int64_t scratchBytes(const kernel::HeadLinear &linear, int64_t stripBytes) {
  Product product = productOf(linear);
  product.input.headStride = 1; // whatever it turns out to be
  return scratchBytes(product, stripBytes);
}

int64_t scratchBytes(const kernel::Experts &experts) {
  const RoutedProducts products(experts, nullptr, nullptr);
  int64_t bytes = greater(operandBytes(products.gateUp), operandBytes(products.down));
  for (const Product &product : {products.gateUp, products.down})
    bytes += scratchBytesOf<float>(products.routes * product.epilogue.width) +
             scratchBytesOf<Tile>(mostTiles(product)) + scratchBytesOf<int>(products.routes);
  return bytes;
}

void run(const kernel::Linear &linear, Queue &queue) { run(productOf(linear), queue); }
void run(const kernel::HeadLinear &linear, Queue &queue) { run(productOf(linear), queue); }

void run(const kernel::Experts &experts, Queue &queue) {
  const int64_t tokens = experts.out->shape[0];
  const int64_t routes = tokens * experts.routes->shape[2];
  auto *hidden = queue.scratch<float>(routes * experts.down.first.columns);
  auto *results = queue.scratch<float>(routes * experts.out->shape[1]);
  const RoutedProducts products(experts, hidden, results);
  // While few routes meet the same expert, each reads its own.
  const bool grouped = tokens > 1 && routes > allExpertsOf(experts) / 2;
  Groups groups;
  for (const Product &product : {products.gateUp, products.down}) {
    if (grouped)
      runGrouped(product, groups, queue);
    else if (isQuantised(product))
      quantisedGemv(product, queue);
    else
      floatGemv(product, queue);
  }
  combineRoutes(experts, products.down, queue);
}

} // namespace attnrt::cuda::products
