#include "compiler/weights/encoder.h"

#include "compiler/weights/elements.h"
#include "runtime/format/packed_rows.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace attnc {

using attnrt::Result;
using attnrt::Status;
using attnrt::WeightType;
using namespace attnrt::format;

WeightRows rowsOf(const Tensor &tensor, int64_t matrix) {
  const int64_t first = tensor.count() > 1 ? matrix * tensor.matrixRows() : 0;
  return {tensor.matrixRows(), tensor.columns(), [&tensor, first](int64_t row, float *out) {
            return tensor.read(first + row, 1, WeightType::F32, reinterpret_cast<std::byte *>(out));
          }};
}

namespace {

/// Packs the codes of up to 16 rows as they are.
Status copyPanel(const WeightRecipe &recipe, int64_t firstRow, int64_t rows, std::byte *out) {
  const WeightType type = *recipe.packing;
  const int64_t rowBlocks = attnrt::ceilDiv(recipe.tensor->columns(), kSmallBlockColumns);
  const auto blocks = std::make_unique_for_overwrite<SmallBlock[]>(rows * rowBlocks);
  ATTN_TRY(recipe.tensor->read(firstRow, rows, type, reinterpret_cast<std::byte *>(blocks.get())));
  for (int64_t first = 0; first < rowBlocks; first += 2, out += stepBytes(type)) {
    SmallBlock step[kPanelRows][2] = {};
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(&blocks[row * rowBlocks + first], attnrt::lesser(rowBlocks - first, 2),
                  step[row]);
    if (!writeSmallBlocks(type, &step[0][0], out))
      return attnrt::fail(
          "tensor '{}' has a scale that is not finite, or too large for {}, in rows "
          "{} to {}; the checkpoint is damaged, or needs --weight-type bf16",
          recipe.name, encodingOf(type).name, firstRow, firstRow + rows - 1);
  }
  return {};
}

int64_t wholeIndex(const WeightRecipe &recipe, WeightPart::Axis axis, int64_t index) {
  return recipe.part ? recipe.part->sourceOf(axis, index) : index;
}

void rearrangeByRows(WeightType type, int64_t columns, std::byte *panel) {
  const std::vector<std::byte> before(panel, panel + panelBytes(type, columns));
  for (int64_t row = 0; row < kPanelRows; ++row)
    copyRow(type, before.data(), {columns, false, row}, panel, {columns, true, row});
}

Result<std::vector<float>> evaluateImportance(const WeightRecipe &recipe, int64_t matrix) {
  if (!recipe.importance)
    return std::vector<float>(recipe.tensor->columns(), 1);
  matrix = wholeIndex(recipe, WeightPart::kMatrices, matrix);
  std::vector<WeightRows> sources;
  sources.reserve(recipe.importance->sources.size());
  for (const TensorPtr &source : recipe.importance->sources)
    sources.push_back(rowsOf(*source, matrix));
  ATTN_ASSIGN(const std::vector<float> whole,
              estimateImportance(rowsOf(*recipe.importance->reader, matrix),
                                 recipe.importance->kind, sources));
  const auto first = whole.begin() + wholeIndex(recipe, WeightPart::kColumns, 0);
  return std::vector(first, first + recipe.tensor->columns());
}

} // namespace

int64_t WeightRecipe::sliceBytes() const {
  return packing ? panelBytes(*packing, tensor->columns()) : tensor->rowBytes(WeightType::F32);
}

int64_t WeightRecipe::scratchBytes() const {
  // The rows as stored, and as converted.
  return 2 * (packing ? kPanelRows : 1) * tensor->rowBytes(WeightType::F32);
}

WeightEncoder::WeightEncoder(const WeightRecipe &recipe)
    : recipe_(recipe), quantisers_(recipe.importance ? recipe.tensor->count() : 1) {}

Result<WeightEncoder::QuantiserPtr> WeightEncoder::quantiserFor(int64_t matrix,
                                                                bool lastUse) const {
  if (!isRotated(*recipe_.packing))
    return QuantiserPtr();
  const bool forAll = quantisers_.size() == 1;
  SharedQuantiser &shared = quantisers_[forAll ? 0 : matrix];
  const std::lock_guard lock(shared.mutex);
  if (!shared.quantiser) {
    ATTN_ASSIGN(const std::vector<float> importance, evaluateImportance(recipe_, matrix));
    shared.quantiser = std::make_shared<Quantiser>(*recipe_.packing, importance);
  }
  return lastUse && !forAll ? std::exchange(shared.quantiser, nullptr) : shared.quantiser;
}

Status WeightEncoder::encode(int64_t firstSlice, int64_t count, std::byte *out) const {
  if (!recipe_.packing)
    return recipe_.tensor->read(firstSlice, count, WeightType::F32, out);
  const int64_t panels = attnrt::ceilDiv(recipe_.tensor->matrixRows(), kPanelRows);
  for (int64_t slice = firstSlice, end = firstSlice + count; slice < end;) {
    const int64_t first = slice % panels;
    const int64_t length = std::min(panels - first, end - slice);
    if (recipe_.encoded == nullptr)
      ATTN_TRY(encodePanels(slice / panels, first, first + length, out));
    for (int64_t panel = first; panel < first + length; ++panel, out += recipe_.sliceBytes()) {
      if (recipe_.encoded != nullptr)
        copyEncoded(slice / panels, panel, out);
      if (recipe_.byRows)
        rearrangeByRows(*recipe_.packing, recipe_.tensor->columns(), out);
    }
    slice += length;
  }
  return {};
}

void WeightEncoder::copyEncoded(int64_t matrix, int64_t panel, std::byte *out) const {
  const WeightType type = *recipe_.packing;
  const Tensor &tensor = *recipe_.tensor;
  const int64_t rows = recipe_.part ? recipe_.part->wholeRows : tensor.matrixRows();
  const int64_t columns = recipe_.part ? recipe_.part->wholeColumns : tensor.columns();
  const std::byte *whole = recipe_.encoded + wholeIndex(recipe_, WeightPart::kMatrices, matrix) *
                                                 matrixBytes(type, rows, columns);
  const int64_t firstStep = wholeIndex(recipe_, WeightPart::kColumns, 0) / stepColumns(type);
  // A rotated type's padding rows have a scale of 0.
  std::memset(out, 0, recipe_.sliceBytes());
  for (int64_t row = 0; row < std::min(kPanelRows, tensor.matrixRows() - panel * kPanelRows); ++row)
    copyRow(type, whole,
            {columns, false, wholeIndex(recipe_, WeightPart::kRows, panel * kPanelRows + row),
             firstStep},
            out, {tensor.columns(), false, row});
}

Status WeightEncoder::encodePanels(int64_t matrix, int64_t first, int64_t end,
                                   std::byte *out) const {
  const Tensor &tensor = *recipe_.tensor;
  ATTN_ASSIGN(const QuantiserPtr quantiser,
              quantiserFor(matrix, end * kPanelRows >= tensor.matrixRows()));

  // One panel's rows stay in the processor's cache between reading and packing.
  const WeightType type = quantiser ? WeightType::F32 : *recipe_.packing;
  const auto floats = std::make_unique_for_overwrite<float[]>(kPanelRows * tensor.columns());
  auto *bytes = reinterpret_cast<std::byte *>(floats.get());
  for (int64_t panel = first; panel < end; ++panel, out += recipe_.sliceBytes()) {
    const int64_t rows = std::min(kPanelRows, tensor.matrixRows() - panel * kPanelRows);
    const int64_t firstRow = matrix * tensor.matrixRows() + panel * kPanelRows;
    if (isUnrotated(type)) {
      ATTN_TRY(copyPanel(recipe_, firstRow, rows, out));
      continue;
    }
    ATTN_TRY(tensor.read(firstRow, rows, type, bytes));
    if (quantiser) {
      const std::span<const float> values(floats.get(), rows * tensor.columns());
      if (const Status status = quantiser->quantisePanel(values, out); !status)
        return attnrt::fail("tensor '{}' {}", recipe_.name, status.error().message);
    } else {
      const int64_t rowBytes = tensor.rowBytes(type);
      std::memset(bytes + rows * rowBytes, 0, (kPanelRows - rows) * rowBytes);
      packPanel(type, bytes, tensor.columns(), out);
    }
  }
  return {};
}

} // namespace attnc
