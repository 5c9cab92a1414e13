#include "compiler/checkpoint/checkpoint.h"

#include "compiler/checkpoint/file_list.h"
#include "compiler/checkpoint/integer_rows.h"
#include "compiler/checkpoint/packed_tensors.h"
#include "compiler/checkpoint/row_source.h"
#include "compiler/checkpoint/short_names.h"
#include "compiler/checkpoint/turned_rows.h"
#include "compiler/support/paths.h"
#include "runtime/support/arithmetic.h"
#include "runtime/support/errors.h"
#include "runtime/support/json_field.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <ranges>

namespace attnc {

namespace fs = std::filesystem;
using attnrt::fail;
using attnrt::JsonField;
using attnrt::Result;
using attnrt::Status;

namespace {

constexpr std::string_view kSingleFile = "model.safetensors";
constexpr std::string_view kIndexFile = "model.safetensors.index.json";
constexpr std::string_view kModelPrefix = "model.";
constexpr std::string_view kLayerPrefix = "model.layers.";
constexpr size_t kMaxTensors = 500'000;

/// What to do about a file that holds weights in a form that cannot be read; empty for others.
std::string_view adviceFor(const fs::path &file) {
  const std::string name = file.filename().string();
  if (name.starts_with("adapter_model."))
    return "is an adapter: with its adapter_config.json, give it with --lora";
  if (name.ends_with(".gguf"))
    return "is GGUF: give that file, not its folder";
  if (name.starts_with("model-") && name.ends_with(".safetensors"))
    return "is a shard: download the index as well";
  if (name.starts_with("consolidated"))
    return "is in its publisher's own layout: download the transformers version";
  if (name.starts_with("pytorch_model") || name == "model.bin" || name.ends_with(".pth") ||
      name.ends_with(".pt"))
    return "is a PyTorch pickle: convert it with transformers' save_pretrained";
  return name.ends_with(".safetensors") ? "has another name: rename it if it is the model" : "";
}

attnrt::Error explainMissingWeights(const fs::path &folder) {
  std::set<std::string> findings;
  for (const fs::path &file : listFolder(folder))
    if (const std::string_view advice = adviceFor(file); !advice.empty())
      findings.insert(fmt::format("{} {}. ", file.filename().string(), advice));
  return fail("{}: no weights; expected {} or {}. {}Name the folder that has them with "
              "--checkpoint DIR, or benchmark with --random-weights",
              folder.string(), kSingleFile, kIndexFile, findings.empty() ? "" : *findings.begin());
}

Result<TensorMap> readShards(const fs::path &folder) {
  ATTN_ASSIGN(const JsonField index, JsonField::read(folder / kIndexFile));
  const JsonField places = index["weight_map"];
  std::map<std::string, std::vector<std::string>> namesByShard;
  for (std::string &name : places.keys()) {
    const fs::path shard = fs::path(places[name].text()).lexically_normal();
    if (shard.empty() || shard.is_absolute() || *shard.begin() == "..")
      places[name].reject("expected the name of a file in the checkpoint's folder");
    namesByShard[shard.string()].push_back(std::move(name));
  }
  if (namesByShard.empty())
    places.reject("expected an object that gives each tensor's file");
  ATTN_TRY(index.status());

  TensorMap tensors;
  for (const auto &[shard, names] : namesByShard) {
    if (!isListed(folder / shard))
      return fail("{}: this shard is missing, although {} lists it; download it",
                  (folder / shard).string(), kIndexFile);
    ATTN_ASSIGN(TensorMap contents, readSafetensors(folder / shard));
    // Of a tensor that is in two shards, the index says which counts.
    for (const std::string &name : names)
      if (contents.contains(name))
        tensors.erase(name);
    tensors.merge(contents);
    if (tensors.size() > kMaxTensors)
      return fail("{}: more tensors than the limit of {}", folder.string(), kMaxTensors);
  }
  return tensors;
}

/// Without the modules that torch.compile, parallel training and PEFT wrap a model or its layers
/// in.
std::string unwrap(std::string_view name) {
  constexpr std::string_view kWrappers[] = {"_orig_mod", "module", "_checkpoint_wrapped_module",
                                            "_fsdp_wrapped_module"};
  std::string plain;
  for (const auto word : std::views::split(name, '.')) {
    const std::string_view part(word.begin(), word.end());
    if (std::ranges::count(kWrappers, part) == 0)
      plain.append(plain.empty() ? "" : ".").append(part);
    if (plain == "base_model.model")
      plain.clear();
  }
  // A multimodal model holds its text model, with its head or without.
  for (const auto &[outer, inner] :
       {std::pair<std::string_view, std::string_view>{"language_model.model.", kModelPrefix},
        {"language_model.lm_head.", "lm_head."},
        {"model.language_model.", kModelPrefix},
        {"language_model.", ""},
        // Falcon has names of its own for the outer modules.
        {"transformer.h.", kLayerPrefix},
        {"transformer.word_embeddings.", "model.embed_tokens."},
        {"transformer.ln_f.", "model.norm."}})
    if (plain.starts_with(outer))
      return plain.replace(0, outer.size(), inner);
  return plain;
}

/// transformers would apply an adapter in the model's folder, but it is often left there once
/// merged.
Status refuseAdapter(const fs::path &folder) {
  if (isAdapterFolder(folder))
    return fail("{}: the folder has an adapter, not a whole model; give it with --lora",
                folder.string());
  if (isListed(folder / kAdapterConfigFile))
    return fail("{}: the weights beside it would be compiled without this adapter; move it to a "
                "folder of its own, and give that with --lora unless they already have it merged",
                (folder / kAdapterConfigFile).string());
  return {};
}

Result<TensorMap> withCanonicalNames(TensorMap tensors) {
  // A model that was saved without its output head has no "model." before its names.
  const bool bare = std::ranges::any_of(tensors, [](const auto &entry) {
    return unwrap(entry.first) == kEmbeddingTensor.substr(kModelPrefix.size());
  });
  const bool isShort = hasShortNames(tensors);
  TensorMap renamed;
  while (!tensors.empty()) {
    auto node = tensors.extract(tensors.begin());
    if (node.key().find(".lora_") != std::string::npos)
      return fail("{}: tensor '{}' is an adapter's; save that with PEFT's save_pretrained, and "
                  "give it with --lora",
                  node.mapped().file->path, node.key());
    node.key() = nameInModel(node.key());
    if (isShort)
      node.key() = fromShortName(node.key());
    else if (bare && node.key() != kOutputTensor)
      node.key().insert(0, kModelPrefix);
    if (const auto added = renamed.insert(std::move(node)); !added.inserted)
      return fail("{}: the tensors '{}' and '{}' are both the model's '{}'; keep one",
                  added.node.mapped().file->path, added.position->second.name,
                  added.node.mapped().name, added.node.key());
  }
  return renamed;
}

Status checkShape(const StoredTensor &tensor, std::span<const int64_t> shape) {
  if (std::ranges::equal(tensor.shape, shape))
    return {};
  return fail("{}: tensor '{}' has shape [{}]; expected [{}]. Check that the config belongs to "
              "these weights",
              tensor.file->path, tensor.name, fmt::join(tensor.shape, ", "),
              fmt::join(shape, ", "));
}

/// One of `parts` equal runs of rows of one matrix of a stack.
StoredTensor partOfStack(StoredTensor stack, int64_t matrix, int64_t part, int64_t parts) {
  stack.bytes /= stack.shape[0] * parts;
  stack.offset += (matrix * parts + part) * stack.bytes;
  stack.shape = {stack.shape[1] / parts, stack.shape[2]};
  return stack;
}

/// An expert's matrix or bias of this shape, from a stack that is not Plain.
Result<StoredTensor> partOfTurnedStack(StoredTensor stack, const FusedPlace &place,
                                       FusedLayout layout, std::span<const int64_t> shape) {
  if (!stack.type)
    return fail("{}: tensor '{}' has dtype {}; expected F32, F16 or BF16", stack.file->path,
                stack.name, stack.dtype);
  const int64_t rows = shape.front();
  std::vector expected = {std::max(stack.shape.empty() ? 0 : stack.shape[0], place.expert + 1),
                          place.parts * rows};
  if (!place.isBias)
    expected.insert(expected.begin() + 1, shape.back());
  ATTN_TRY(checkShape(stack, expected));
  if (place.isBias)
    stack.shape.insert(stack.shape.begin() + 1, 1);
  return turned(partOfStack(std::move(stack), place.expert, 0, 1),
                layout == FusedLayout::Alternating ? ColumnRun{place.part, place.parts, rows}
                                                   : ColumnRun{place.part * rows, 1, rows});
}

/// Whether a layer that is in use would compute something else with this tensor.
bool changesTheResult(std::string_view name) {
  return name.ends_with("bias") || name.ends_with("norm.weight") || name.ends_with(".sinks") ||
         name.ends_with(".tid2eid") || name.ends_with("_proj.weight") ||
         name.find(".mlp.predictor.") != std::string_view::npos ||
         (name.find("experts.") != std::string_view::npos &&
          (name.ends_with(".weight") || name.ends_with("_proj")));
}

Result<bool> haveSameBytes(const StoredTensor &a, const StoredTensor &b) {
  if (a.dtype != b.dtype || a.shape != b.shape || a.bytes != b.bytes)
    return false;
  if (a.file == b.file && a.offset == b.offset)
    return true;
  constexpr int64_t kStep = int64_t{256} << 10;
  std::vector<std::byte> left(kStep);
  std::vector<std::byte> right(kStep);
  for (int64_t done = 0; done < a.bytes; done += kStep) {
    const size_t count = std::min(kStep, a.bytes - done);
    ATTN_TRY(a.file->read(a.offset + done, {left.data(), count}));
    ATTN_TRY(b.file->read(b.offset + done, {right.data(), count}));
    if (std::memcmp(left.data(), right.data(), count) != 0)
      return false;
  }
  return true;
}

/// "model.layers.3." for a layer's tensor, else the name up to its last dot.
std::string_view partOf(std::string_view name) {
  const size_t dot =
      name.starts_with(kLayerPrefix) ? name.find('.', kLayerPrefix.size()) : name.rfind('.');
  return dot == std::string_view::npos ? name : name.substr(0, dot + 1);
}

} // namespace

Checkpoint::Checkpoint(fs::path folder, TensorMap tensors, BlockShape fp8Blocks)
    : folder_(std::move(folder)), fp8Blocks_(fp8Blocks), tensors_(std::move(tensors)) {}

std::string nameInModel(std::string_view name) { return canonicalName(unwrap(name)); }

Result<Checkpoint> Checkpoint::open(const fs::path &folder, BlockShape fp8Blocks) {
  ATTN_TRY(refuseAdapter(folder));
  const bool single = isListed(folder / kSingleFile);
  if (!single && !isListed(folder / kIndexFile))
    return explainMissingWeights(folder);
  ATTN_ASSIGN(TensorMap tensors,
              single ? readSafetensors(folder / kSingleFile) : readShards(folder));
  ATTN_ASSIGN(tensors, withCanonicalNames(std::move(tensors)));
  return Checkpoint(folder, std::move(tensors), fp8Blocks);
}

void Checkpoint::skipModule(const std::string &name) {
  // '/' is the character after '.'.
  tensors_.erase(tensors_.lower_bound(name + '.'), tensors_.lower_bound(name + '/'));
}

Status Checkpoint::joinPacked(const PackedFormat &format) {
  ATTN_ASSIGN(const std::vector<std::string> harmless, joinPackedTensors(tensors_, format));
  used_.insert(harmless.begin(), harmless.end());
  return {};
}

bool Checkpoint::hasFp8() const {
  return std::ranges::any_of(tensors_,
                             [](const auto &entry) { return entry.second.dtype == kFp8Dtype; });
}

Checkpoint::Holder Checkpoint::findHolder(const TensorMap &tensors, std::string_view name) {
  const std::string canonical = canonicalName(name);
  if (const auto found = tensors.find(canonical); found != tensors.end())
    return {&*found};
  const std::optional<FusedPlace> place = fusedPlaceOf(canonical);
  const auto found = place ? tensors.find(place->tensor) : tensors.end();
  return found == tensors.end() ? Holder{} : Holder{&*found, place};
}

Result<bool> Checkpoint::tieEmbeddings() {
  if (const auto output = tensors_.find(kOutputTensor); output != tensors_.end())
    tensors_.try_emplace(std::string(kEmbeddingTensor), output->second);
  return dropCopy(kOutputTensor, kEmbeddingTensor);
}

Result<bool> Checkpoint::dropCopy(std::string_view name, std::string_view original) {
  const auto copy = tensors_.find(name);
  const auto other = tensors_.find(original);
  if (copy == tensors_.end() || other == tensors_.end())
    return copy == tensors_.end();
  ATTN_ASSIGN(const bool same, haveSameBytes(other->second, copy->second));
  if (same)
    tensors_.erase(copy);
  return same;
}

bool Checkpoint::isHeadless() const {
  const auto table = tensors_.find(kEmbeddingTensor);
  return table != tensors_.end() && !has(kOutputTensor) &&
         unwrap(table->second.name) == kEmbeddingTensor.substr(kModelPrefix.size());
}

std::optional<attnrt::WeightType> Checkpoint::typeOf(std::string_view name) const {
  const Holder holder = findHolder(tensors_, name);
  if (holder.entry == nullptr)
    return std::nullopt;
  const StoredTensor &tensor = holder.entry->second;
  return tensor.source ? tensor.source->type() : tensor.type;
}

Result<StoredTensor> Checkpoint::use(std::string_view name, std::span<const int64_t> shape,
                                     const std::string &file) {
  const TensorMap *tensors = &tensors_;
  fs::path place = folder_;
  if (!file.empty()) {
    place /= file;
    if (!furtherFiles_.contains(file)) {
      ATTN_ASSIGN(furtherFiles_[file], readSafetensors(place));
    }
    tensors = &furtherFiles_[file];
  }

  const auto [entry, fused] = findHolder(*tensors, name);
  if (entry == nullptr || (fused && shape.size() != (fused->isBias ? 1 : 2)))
    return fail(
        "{}: tensor '{}' is missing; {}", place.string(), name,
        name == kOutputTensor
            ? "if the model ties its embeddings, add --set tie_word_embeddings=true; for an "
              "embedding model, add its modules.json or --set pooling=MODE"
            : "check that the config belongs to these weights");
  StoredTensor tensor = entry->second;
  if (!tensor.source && !name.ends_with("weight"))
    tensor.source = integerRows(tensor);
  if (fused)
    if (const FusedLayout layout = layoutOf(*fused, std::bind_front(&Checkpoint::has, this));
        layout != FusedLayout::Plain) {
      used_.insert(entry->first);
      return partOfTurnedStack(std::move(tensor), *fused, layout, shape);
    }
  const bool fp8 = tensor.dtype == kFp8Dtype && shape.size() == 2;
  if (!tensor.type && !fp8 && !tensor.source)
    return fail("{}: tensor '{}' has dtype {}; expected F32, F16 or BF16, or {} for a matrix. Use "
                "the model's original weights; --weight-type q8 or q4 quantises them",
                tensor.file->path, tensor.name, tensor.dtype, kFp8Dtype);
  std::vector<int64_t> expected(shape.begin(), shape.end());
  if (fused)
    expected = {std::max(tensor.shape.empty() ? 0 : tensor.shape[0], fused->expert + 1),
                fused->parts * shape.front(), shape.back()};
  ATTN_TRY(checkShape(tensor, expected));
  used_.insert(entry->first);

  if (fused)
    tensor = partOfStack(std::move(tensor), fused->expert, fused->part, fused->parts);
  if (!fp8)
    return tensor;
  ATTN_ASSIGN(const StoredTensor scales, useScales(*tensors, *entry));
  tensor.scales =
      std::make_shared<BlockScales>(fused ? BlockScales{partOfStack(scales, fused->expert, 0, 1),
                                                        fp8Blocks_, fused->part * shape.front()}
                                          : BlockScales{scales, fp8Blocks_});
  return tensor;
}

Result<StoredTensor> Checkpoint::useScales(const TensorMap &tensors,
                                           const TensorMap::value_type &scaled) {
  const StoredTensor &tensor = scaled.second;
  auto found = tensors.find(scaled.first + std::string(kScaleSuffix));
  if (found == tensors.end()) // DeepSeek's own name
    found = tensors.find(scaled.first.substr(0, scaled.first.rfind('.')) + ".scale");
  if (found == tensors.end())
    return fail("{}: tensor '{}{}' is missing; it has the scales of that FP8 matrix, so check that "
                "the checkpoint is complete",
                folder_.string(), tensor.name, kScaleSuffix);
  StoredTensor scales = found->second;
  if (!scales.type && !isExponentDtype(scales.dtype))
    return fail("{}: tensor '{}' has dtype {}; expected scales in F32, F16, BF16 or F8_E8M0",
                scales.file->path, scales.name, scales.dtype);
  std::vector<int64_t> blocks = tensor.shape;
  blocks.end()[-2] = attnrt::ceilDiv(blocks.end()[-2], fp8Blocks_.rows);
  blocks.back() = attnrt::ceilDiv(blocks.back(), fp8Blocks_.columns);
  // A matrix's only scale may be a scalar, and a stack's a vector.
  if (blocks.end()[-2] * blocks.back() == 1 && scales.shape.size() + 2 == blocks.size())
    scales.shape.insert(scales.shape.end(), {1, 1});
  ATTN_TRY(checkShape(scales, blocks));
  used_.insert(found->first);
  return scales;
}

Status Checkpoint::checkUnused(const Warn &warn) const {
  std::set<std::string_view> partsInUse = {partOf(kOutputTensor)};
  for (const std::string &name : used_)
    partsInUse.insert(partOf(name));
  std::vector<std::string_view> unused;
  for (const auto &[name, tensor] : tensors_) {
    // Older checkpoints store RoPE's tables, which follow from the config. Shared experts are saved
    // empty where there are none. Activations are not rounded to FP8, so they need no scales.
    if (used_.contains(name) || name.find("rotary_emb.") != std::string::npos ||
        tensor.bytes == 0 || name.ends_with("activation_scale"))
      continue;
    if (changesTheResult(name) && partsInUse.contains(partOf(name)))
      return fail("{}: the config's model has no place for tensor '{}', which would change the "
                  "result; check its model_type and {}",
                  tensor.file->path, tensor.name,
                  name.find("experts.") != std::string::npos || name.ends_with("correction_bias")
                      ? "what it says of experts"
                      : "its attention_bias and mlp_bias");
    unused.push_back(tensor.name);
  }
  if (!unused.empty())
    warn(fmt::format("{}: the config's model does not use tensor '{}'{}", folder_.string(),
                     unused[0],
                     unused.size() > 1 ? fmt::format(" and {} more", unused.size() - 1) : ""));
  return {};
}

} // namespace attnc
