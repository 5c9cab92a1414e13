#include "compiler/adapters/adapter.h"

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/checkpoint/file_list.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace attnc {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::Result;
using attnrt::Status;

namespace {

/// PEFT keeps a module that it wraps under this name, once for each wrapper.
constexpr std::string_view kWrapped = ".base_layer";

std::string withoutWrappers(std::string_view name) {
  constexpr std::string_view kRoot = "base_model.model.";
  std::string plain(name.substr(name.starts_with(kRoot) ? kRoot.size() : 0));
  for (size_t at = 0; (at = plain.find(kWrapped, at)) != std::string::npos;)
    plain.erase(at, kWrapped.size());
  return plain;
}

/// A model that is trained without its head has no "model." before its names.
std::string placeOf(std::string_view parameter) {
  const std::string name = nameInModel(parameter);
  const bool headless =
      name.starts_with("layers.") || name.starts_with("embed_tokens.") || name.starts_with("norm.");
  return headless ? "model." + name : name;
}

std::string withIndex(std::string_view pattern, int64_t index) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos)
    return std::string(pattern);
  return fmt::format("{}{}{}", pattern.substr(0, star), index, pattern.substr(star + 1));
}

Status expectShape(const StoredTensor &tensor, std::span<const int64_t> shape) {
  if (std::ranges::equal(tensor.shape, shape))
    return {};
  return fail(
      "{}: tensor '{}' has shape [{}]; expected [{}]. Check that the adapter belongs to this "
      "model, and its config to the adapter",
      tensor.file->path, tensor.name, fmt::join(tensor.shape, ", "), fmt::join(shape, ", "));
}

/// A tensor of that shape, as one vector.
Result<TensorPtr> elementsOf(StoredTensor tensor, const std::vector<int64_t> &shape) {
  ATTN_TRY(expectShape(tensor, shape));
  tensor.shape = {std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies())};
  return storedTensor(std::move(tensor));
}

} // namespace

Result<Adapter> Adapter::open(const fs::path &folder, double scale, std::string_view modelType) {
  ATTN_ASSIGN(AdapterConfig config, AdapterConfig::read(folder));
  if (!isListed(folder / kAdapterWeightsFile))
    return fail(
        "{}: no {}{}", folder.string(), kAdapterWeightsFile,
        isListed(folder / "adapter_model.bin")
            ? "; adapter_model.bin is a PyTorch pickle: convert it with PEFT's save_pretrained"
            : "; expected an adapter as PEFT saves it");
  ATTN_ASSIGN(const TensorMap tensors, readSafetensors(folder / kAdapterWeightsFile));
  if (tensors.empty())
    return fail("{}: it has no tensor", (folder / kAdapterWeightsFile).string());
  Adapter adapter(folder, std::move(config));
  adapter.scale_ = scale;
  adapter.alternatesGateAndUp_ = modelType == "gpt_oss";
  for (const auto &[name, tensor] : tensors)
    ATTN_TRY(adapter.add(tensor));
  for (const auto &[name, change] : adapter.changes_)
    ATTN_TRY(adapter.checkComplete(change));
  return adapter;
}

/// A product's name has the module but not the parameter. Where PEFT adapts several of one module,
/// it wraps that once for each, in their order.
Result<std::string> Adapter::parameterOf(std::string_view module,
                                         const StoredTensor &tensor) const {
  const std::string plain = withoutWrappers(module);
  std::vector<std::string> parameters = {plain + ".weight"};
  if (plain.ends_with(".experts")) {
    parameters = {plain + ".gate_up_proj", plain + ".down_proj"};
    std::erase_if(parameters, [&](const auto &name) { return !config_.targetsParameter(name); });
  }
  for (; module.ends_with(kWrapped) && !parameters.empty(); module.remove_suffix(kWrapped.size()))
    parameters.pop_back();
  if (parameters.empty())
    return fail("{}: tensor '{}' is for a parameter that is not supported, or that "
                "target_parameters does not name",
                tensor.file->path, tensor.name);
  return parameters.back();
}

Status Adapter::add(const StoredTensor &tensor) {
  using enum Change::Form;
  constexpr struct {
    std::string_view suffix;
    std::optional<StoredTensor> Change::*slot;
    Change::Form form;
  } kParts[] = {{".lora_A.weight", &Change::down, Matrix},
                {".lora_B.weight", &Change::up, Matrix},
                {".lora_B.bias", &Change::up, Bias},
                {".lora_embedding_A", &Change::down, Embedding},
                {".lora_embedding_B", &Change::up, Embedding},
                {".lora_magnitude_vector", &Change::lengths, Matrix},
                {".lora_magnitude_vector.weight", &Change::lengths, Matrix}};
  if (!tensor.type)
    return fail("{}: tensor '{}' has dtype {}; expected F32, F16 or BF16", tensor.file->path,
                tensor.name, tensor.dtype);
  const auto keep = [&](std::optional<StoredTensor> &slot) -> Status {
    if (slot)
      return fail("{}: the tensors '{}' and '{}' have one place; keep one", tensor.file->path,
                  slot->name, tensor.name);
    slot = tensor;
    return {};
  };
  const std::string_view name = tensor.name;
  const auto *part =
      std::ranges::find_if(kParts, [&](const auto &each) { return name.ends_with(each.suffix); });
  if (part == std::end(kParts))
    return keep(changes_[placeOf(withoutWrappers(name))].whole);

  const std::string_view module = name.substr(0, name.size() - part->suffix.size());
  ATTN_ASSIGN(const std::string parameter, parameterOf(module, tensor));
  Change &change =
      changes_[placeOf(part->form == Bias ? withoutWrappers(module) + ".bias" : parameter)];
  change.form = std::max(change.form, part->form);
  ATTN_ASSIGN(
      change.scaling,
      config_.scalingOf(config_.targetsParameter(parameter) ? parameter : withoutWrappers(module)));
  return keep(change.*part->slot);
}

Status Adapter::checkComplete(const Change &change) const {
  if (change.form == Change::Form::Bias || !(change.down || change.up || change.lengths))
    return {};
  const StoredTensor &some = change.up ? *change.up : change.down ? *change.down : *change.lengths;
  const char *fault = !change.down || !change.up ? "lacks one of its two factors"
                      : change.lengths.has_value() != config_.isDora()
                          ? "should have magnitudes if use_dora is true, and only then"
                      : change.lengths && change.form == Change::Form::Embedding
                          ? "is an embedding, for which use_dora is not supported"
                          : nullptr;
  if (fault != nullptr)
    return fail("{}: the module of tensor '{}' {}", some.file->path, some.name, fault);
  return {};
}

void Adapter::tieEmbeddings() {
  for (const auto &[from, to] :
       {std::pair(kEmbeddingTensor, kOutputTensor), std::pair(kOutputTensor, kEmbeddingTensor)})
    if (const StoredTensor *saved = replacementOf(from);
        saved != nullptr && replacementOf(to) == nullptr && !config_.hasOwnCopyOf(from))
      changes_[std::string(to)].whole = *saved;
}

const StoredTensor *Adapter::replacementOf(std::string_view name) const {
  const auto change = changes_.find(name);
  return change != changes_.end() && change->second.whole ? &*change->second.whole : nullptr;
}

std::vector<Adapter::Found> Adapter::find(std::string_view name) const {
  std::vector<Found> found;
  const std::string own = canonicalName(name);
  if (changes(own))
    found.push_back({own});
  if (const std::optional<FusedPlace> place = fusedPlaceOf(own);
      place && changes(place->tensor) && replacementOf(place->tensor) == nullptr)
    found.push_back({place->tensor, place});
  return found;
}

bool Adapter::place(std::string_view name, int64_t count) {
  bool any = false;
  for (int64_t index = 0; index < count; ++index)
    for (const Found &found : find(withIndex(name, index)))
      any = changes_.at(found.key).placed = true;
  return any;
}

int64_t Adapter::skipModule(const std::string &module) {
  int64_t count = 0;
  for (auto &[name, change] : changes_)
    if (name.starts_with(module + ".") && !std::exchange(change.placed, true))
      ++count;
  return count;
}

Status Adapter::checkAllPlaced() const {
  for (const auto &[name, change] : changes_)
    if (!change.placed)
      return fail(
          "{}: the model has no place for tensor '{}'; the adapter is for another model, or "
          "changes it in a way that is not supported",
          change.anyTensor().file->path, change.anyTensor().name);
  return {};
}

Result<LowRank> Adapter::lowRankOf(const Change &change, const Tensor &matrix,
                                   const std::optional<FusedPlace> &place, int64_t experts) const {
  const int64_t rows = matrix.rows();
  const int64_t columns = matrix.columns();
  const int64_t rank = change.form == Change::Form::Bias ? 1 : change.scaling.rank;
  LowRank update = {.rank = rank,
                    .scale = static_cast<float>(scale_ * change.scaling.factor),
                    .origin =
                        fmt::format("{}: tensor '{}'", change.up->file->path, change.up->name)};
  if (change.form == Change::Form::Bias) {
    ATTN_ASSIGN(const TensorPtr bias, elementsOf(*change.up, {rows}));
    update.up = {bias, 0, 1, 1};
    return update;
  }
  if (change.form == Change::Form::Embedding) { // The product is transposed.
    ATTN_ASSIGN(const TensorPtr a, elementsOf(*change.down, {rank, rows}));
    ATTN_ASSIGN(const TensorPtr b, elementsOf(*change.up, {columns, rank}));
    update.up = {a, 0, 1, rows};
    update.down = {b, 0, 1, rank};
    return update;
  }

  // For all experts at once, A is [expert, rank, column] and B is [row, rank, expert].
  const int64_t expert = place ? place->expert : 0;
  const int64_t part = place ? place->part : 0;
  const int64_t parts = place ? place->parts : 1;
  const int64_t count = place ? experts : 1;
  ATTN_ASSIGN(const TensorPtr a, elementsOf(*change.down, {count * rank, columns}));
  ATTN_ASSIGN(const TensorPtr b, elementsOf(*change.up, {parts * rows, rank * count}));
  const int64_t firstRow = alternatesGateAndUp_ ? part : part * rows;
  const int64_t rowStep = alternatesGateAndUp_ ? parts : 1;
  update.down = {a, expert * rank * columns, columns, 1};
  update.up = {b, firstRow * rank * count + expert, rowStep * rank * count, count};
  if (change.lengths) {
    ATTN_ASSIGN(update.lengths, elementsOf(*change.lengths, {rows}));
  }
  return update;
}

Result<TensorPtr> Adapter::applyOne(std::string_view name, TensorPtr base,
                                    std::span<const int64_t> shape, int64_t experts) const {
  for (const auto &[key, place] : find(name)) {
    const Change &change = changes_.at(key);
    if (change.whole) {
      ATTN_TRY(expectShape(*change.whole, shape));
      base = storedTensor(*change.whole);
    }
    if (!change.up)
      continue;
    if (place && place->expert >= experts)
      return fail("tensor '{}' is an expert's, but not in a stack of experts", name);
    ATTN_ASSIGN(LowRank update, lowRankOf(change, *base, place, experts));
    base = addLowRank(std::move(base), std::move(update));
  }
  if (shape.size() == 2 && base->rows() != shape[0])
    return fail("{}: it has no tensor '{}' of {} rows to take the place of the model's {}",
                folder_.string(), name, shape[0], base->rows());
  return base;
}

Result<TensorPtr> Adapter::apply(std::string_view name, TensorPtr base,
                                 std::span<const int64_t> shape) const {
  if (name.find('*') == std::string_view::npos)
    return applyOne(name, std::move(base), shape, 0);
  std::vector<TensorPtr> matrices;
  for (int64_t index = 0; index < shape[0]; ++index) {
    ATTN_ASSIGN(
        matrices.emplace_back(),
        applyOne(withIndex(name, index), matrixOfStack(base, index), shape.subspan(1), shape[0]));
  }
  return stackMatrices(std::move(matrices));
}

} // namespace attnc
