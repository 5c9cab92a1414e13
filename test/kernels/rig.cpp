#include "test/kernels/rig.h"

#include "runtime/backend/rows.h"
#include "runtime/format/half.h"
#include "runtime/format/packed_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace attnrt::test {
namespace {

class HostTarget final : public Target {
public:
  explicit HostTarget(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}

  PageSizes pageSizes(const CacheLayer &layer) const override { return backend_->pageSizes(layer); }
  std::byte *adoptPage(std::byte *page, int64_t) override { return page; }

  void run(const std::vector<Kernel> &program, const Step &step, const Extents &) override {
    backend_->load(program);
    ASSERT_TRUE(backend_->begin(step));
    for (size_t index = 0; index < program.size(); ++index)
      backend_->launch(index);
  }

private:
  std::unique_ptr<Backend> backend_;
};

/// The deviation that rounding to so many bits of mantissa gives, at most, relative to a value.
double roundingError(int bits) { return std::ldexp(1, -bits) / std::sqrt(12); }

/// Written from the description in panels.h.
void writeFloatStep(WeightType type, int64_t row, int64_t column, float value, std::byte *step) {
  const uint16_t half = type == WeightType::F16 ? format::toF16(value) : format::toBf16(value);
  if (type == WeightType::F32)
    std::memcpy(step + row * 4, &value, 4);
  else
    std::memcpy(step + (row * format::stepColumns(type) + column) * 2, &half, 2);
}

} // namespace

std::unique_ptr<Target> onHost(std::unique_ptr<Backend> backend) {
  return std::make_unique<HostTarget>(std::move(backend));
}

bool testsCuda() { return backendsUnderTest() == std::vector<std::string>{"cuda"}; }

bool testsPairDots() { return Conformance::GetParam().ends_with("avx512bf16"); }

Rig::Rig(const std::string &backend, int threads)
    : isReference_(backend == "reference"), target_(createTarget(backend, threads)) {}

std::byte *Rig::allocate(int64_t bytes, int fill) {
  void *memory = nullptr;
  if (posix_memalign(&memory, 64, bytes) != 0)
    throw std::bad_alloc();
  buffers_.emplace_back(memory, &std::free);
  extents_[static_cast<std::byte *>(memory)] = bytes;
  return static_cast<std::byte *>(std::memset(memory, fill, bytes));
}

float *Rig::vector(int64_t size, float mean, float deviation) {
  auto *values = reinterpret_cast<float *>(allocate(size * 4, 0));
  // Drawing each value anew would take most of the suite's time.
  static const Values normals = [] {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    Values table(1 << 16);
    std::ranges::generate(table, [&] { return normal(random); });
    return table;
  }();
  std::generate_n(values, size, [&] { return mean + deviation * normals[random_() >> 16]; });
  return values;
}

Tensor *Rig::tensor(const std::vector<int64_t> &shape, int64_t gap) {
  std::vector<int64_t> strides(shape.size());
  int64_t size = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = size;
    size = size * shape[axis] + (axis + 1 == shape.size() ? gap : 0);
  }
  const Tensor memory = {.data = vector(greater(size - gap, 0))};
  return view(&memory, shape, strides);
}

Tensor *Rig::view(const Tensor *base, const std::vector<int64_t> &shape,
                  const std::vector<int64_t> &strides, int64_t offset) {
  tensors_.push_back({.data = base->data + offset, .rank = static_cast<int>(shape.size())});
  std::ranges::copy(shape, tensors_.back().shape);
  std::ranges::copy(strides, tensors_.back().strides);
  return &tensors_.back();
}

Matrix Rig::matrix(WeightType type, int64_t rows, int64_t columns) {
  const float deviation = 1 / std::sqrt(static_cast<float>(columns));
  const int levels = format::isQuantised(type) ? 1 << (format::bitsOf(type) - 1) : 1;
  std::uniform_int_distribution<int> code(-levels, levels - 1);
  std::normal_distribution<float> normal(0, deviation);
  return matrix(
      type, rows, columns,
      [&](int64_t, int64_t) { return levels > 1 ? code(random_) : normal(random_); },
      [&] {
        return std::ldexp(deviation, 2 - encodingOf(type).levelBits) *
               (code(random_) < 0 ? -1 : 1.5F);
      },
      [&] { return normal(random_) / deviation; });
}

Matrix Rig::matrix(WeightType type, int64_t rows, int64_t columns,
                   const std::function<float(int64_t, int64_t)> &element,
                   const std::function<float()> &scale, const std::function<float()> &shift) {
  std::byte *data = allocate(format::matrixBytes(type, rows, columns), 0);
  const int64_t width = format::stepColumns(type);
  std::byte *step = data;
  for (int64_t top = 0; top < rows; top += format::kPanelRows)
    for (int64_t left = 0; left < columns; left += width, step += format::stepBytes(type)) {
      if (format::isUnrotated(type)) {
        const int middle = 1 << (format::bitsOf(type) - 1);
        format::SmallBlock blocks[2 * format::kPanelRows] = {};
        for (int64_t i = 0; i < 2 * lesser(format::kPanelRows, rows - top); ++i) {
          blocks[i].scale = scale();
          if (encodingOf(type).zeroPoints)
            blocks[i].offset = -blocks[i].scale * (middle + (shift ? shift() : 0));
          int64_t column = left + i % 2 * format::kSmallBlockColumns;
          for (uint8_t &code : blocks[i].codes)
            code = static_cast<uint8_t>(middle + element(top + i / 2, column++));
        }
        EXPECT_TRUE(format::writeSmallBlocks(type, blocks, step));
        continue;
      }
      uint16_t scales[format::kPanelRows] = {};
      int8_t codes[format::kPanelRows][format::kBlockColumns] = {};
      for (int64_t row = 0; row < lesser(format::kPanelRows, rows - top); ++row) {
        scales[row] = format::isQuantised(type) ? format::toF16(scale()) : 0;
        for (int64_t column = 0; column < width; ++column)
          if (format::isQuantised(type))
            codes[row][column] = static_cast<int8_t>(element(top + row, left + column));
          else if (left + column < columns)
            writeFloatStep(type, row, column, element(top + row, left + column), step);
      }
      if (format::isQuantised(type))
        format::writeBlock(type, scales, &codes[0][0], step);
    }
  return {data, type, rows, columns};
}

Matrix Rig::byRows(const Matrix &panels) {
  const auto [from, type, rows, columns, unused] = panels;
  std::byte *data = allocate(format::matrixBytes(type, rows, columns), 0);
  for (int64_t row = 0; row < rows; ++row)
    format::copyRow(type, from, {columns, false, row}, data, {columns, true, row});
  return {data, type, rows, columns, true};
}

MatrixStack Rig::stack(WeightType type, int64_t count, int64_t rows, int64_t columns) {
  const int64_t bytes = format::matrixBytes(type, rows, columns);
  std::byte *data = allocate(count * bytes, 0);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(data + i * bytes, matrix(type, rows, columns).data, bytes);
  return {{data, type, rows, columns}, count};
}

void Rig::Pages::freeBefore(int64_t firstKey) {
  std::fill_n(tokens_.begin(), greater(firstKey, 0) / kPageEntries, nullptr);
}

Rig::Pages &Rig::pages(const CacheLayer &layer, int64_t length) {
  const PageSizes sizes = target_->pageSizes(layer);
  const auto page = [&](int64_t bytes) { return target_->adoptPage(allocate(bytes, 0xFF), bytes); };
  Pages &pages = pages_.emplace_back();
  for (int64_t first = 0; first < length; first += kPageEntries) {
    pages.tokens_.push_back(page(sizes.tokenPageBytes));
    if (layer.summaryBlock > 0 && first % (layer.summaryBlock * kPageEntries) == 0)
      pages.summaries_.push_back(page(sizes.summaryPageBytes));
  }
  pages.table_ = {pages.tokens_.data(), pages.summaries_.data()};
  return pages;
}

void Rig::run(const std::vector<Kernel> &program, const Step &step) {
  target_->run(program, step, extents_);
}

std::vector<WeightType> weightTypes(bool (*wanted)(WeightType)) {
  std::vector<WeightType> types;
  for (int index = 0; index <= static_cast<int>(kLastWeightType); ++index)
    if (const auto type = static_cast<WeightType>(index); wanted == nullptr || wanted(type))
      types.push_back(type);
  return types;
}

Values valuesOf(const Tensor *tensor) {
  Values values;
  for (int64_t row = 0; row < rowCount(*tensor); ++row)
    values.insert(values.end(), rowAt(*tensor, row), rowAt(*tensor, row) + rowLength(*tensor));
  return values;
}

testing::AssertionResult rowsAgree(const Values &actual, const Values &expected, int64_t rowLength,
                                   double tolerance) {
  if (expected.empty() || actual.size() != expected.size())
    return testing::AssertionFailure() << actual.size() << " values for " << expected.size();
  for (size_t first = 0; first < expected.size(); first += rowLength) {
    double error = 0;
    double norm = 0;
    for (size_t i = first; i < std::min<size_t>(first + rowLength, expected.size()); ++i) {
      if (std::isinf(expected[i]) && actual[i] == expected[i])
        continue;
      error += std::pow(double{actual[i]} - expected[i], 2);
      norm += std::pow(double{expected[i]}, 2);
    }
    if (!std::isfinite(error) || error > tolerance * tolerance * norm)
      return testing::AssertionFailure() << "row " << first / rowLength << " has relative error "
                                         << std::sqrt(error / norm) << ", above " << tolerance;
  }
  return testing::AssertionSuccess();
}

double productTolerance(WeightType type) {
  if (format::isQuantised(type))
    return testsCuda() ? 2 * std::sqrt(2) * roundingError(7) : 2 * 2.6 / 127 / std::sqrt(12);
  if (type == WeightType::F16 && testsCuda())
    return 2 * roundingError(10);
  if (type == WeightType::F16 && testsPairDots())
    return 2 * std::sqrt(2) * roundingError(7);
  return type == WeightType::BF16 ? 2 * roundingError(7) : kF32Tolerance;
}

double attentionTolerance(CacheType type, double scoreDeviation) {
  if (type == CacheType::F32 || !(testsCuda() || testsPairDots()))
    return kF32Tolerance;
  // Queries and keys move the scores; weights and values move the result itself.
  const double scoreError = roundingError(type == CacheType::BF16 && testsCuda() ? 7 : 10);
  const double valueError = roundingError(type == CacheType::BF16 || testsPairDots() ? 7 : 10);
  return 2 * std::sqrt(2) * std::hypot(scoreError * scoreDeviation, valueError);
}

void Conformance::SetUp() {
  if (const std::string reason = absenceOfHardware(); !reason.empty())
    GTEST_SKIP() << reason;
}

testing::AssertionResult Conformance::conforms(const Scenario &scenario, int64_t rowLength,
                                               double tolerance) {
  Rig tested(GetParam(), 3);
  Rig reference("reference");
  return rowsAgree(scenario(tested), scenario(reference), rowLength, tolerance);
}

INSTANTIATE_TEST_SUITE_P(Backends, Conformance, testing::ValuesIn(backendsUnderTest()),
                         [](const auto &backend) { return backend.param; });

} // namespace attnrt::test
