#include "compiler/frontend/keys/keys.h"

#include "compiler/checkpoint/safetensors.h"
#include "compiler/support/paths.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <array>
#include <bit>

namespace attnc {

using attnrt::fail;
using attnrt::Status;

namespace {

constexpr std::array<std::string_view, 10> kKeys = {
    "block_size",  "top_k",       "decode_top_k",       "share",        "keep_first",
    "keep_recent", "dense_below", "decode_dense_below", "dense_layers", "gate"};
constexpr JsonField::Range<int64_t> kBlocks = {0, kMaxMobaBlocks};
constexpr JsonField::Range<int64_t> kPositions = {0, kMaxPositions};

struct MobaRequest {
  Moba moba;
  std::vector<int64_t> denseLayers;
  /// Another system's keys settle the decode budget, which then no longer follows prefill's.
  bool decodeSettled = false;
};

int64_t readBlockSize(const JsonField &setting, int64_t fallback) {
  const int64_t size = setting.integer({16, 4096}, fallback);
  if (!std::has_single_bit(static_cast<uint64_t>(size)))
    setting.reject("expected a power of two from 16 to 4096");
  return size;
}

MobaRequest readMoonshotKeys(const JsonField &config) {
  if (!config["moba_chunk_size"])
    config["moba_chunk_size"].reject("'moba_topk' needs the size of a block");
  return {.moba = {.blockSize = readBlockSize(config["moba_chunk_size"], 0),
                   .prefill = {.topK = config["moba_topk"].integer({1, kMaxMobaBlocks})},
                   .decode = {.topK = 0},
                   .keepFirst = 0,
                   .keepRecent = 1,
                   .perHead = true},
          .decodeSettled = true};
}

MobaRequest readFastDeployKeys(const JsonField &object, std::string_view prefix,
                               const std::filesystem::path &folder, const Warn &warn) {
  MobaRequest request = {.moba = {.perHead = true}, .decodeSettled = true};
  Moba &moba = request.moba;
  moba.blockSize = readBlockSize(object[fmt::format("{}_block_size", prefix)], moba.blockSize);
  const auto readBudget = [&](std::string_view phase) -> Moba::Budget {
    const JsonField left = object[fmt::format("{}_{}_top_k_left", prefix, phase)];
    const JsonField right = object[fmt::format("{}_{}_top_k_right", prefix, phase)];
    const JsonField limit = object[fmt::format("{}_use_{}_seq_limit", prefix, phase)];
    if (!left && !right)
      return {.topK = 0};
    const int64_t forced = moba.keepFirst + moba.keepRecent;
    const int64_t most = right.integer({0, kMaxMobaBlocks - forced});
    const int64_t least = left.integer({0, most}, most);
    return {most + forced,
            limit.integer(kPositions, std::min(least * moba.blockSize, kMaxPositions))};
  };
  moba.prefill = readBudget("encoder");
  moba.decode = readBudget("decoder");
  if (moba.prefill.topK == 0 && moba.decode.topK == 0)
    object.reject(fmt::format("expected it to have {0}_encoder_top_k_right or "
                              "{0}_decoder_top_k_right",
                              prefix));

  const JsonField gate = object["mlp_weight_name"];
  if (const std::string file = gate.text("plas_attention_mlp_weight.safetensors");
      isListed(folder / file))
    moba.gateFile = file;
  else if (gate)
    warn(gate.describe() + ", but there is no such file; a block's summary is its mean key");
  return request;
}

std::optional<MobaRequest> readForeignKeys(const JsonField &config,
                                           const std::filesystem::path &folder, const Warn &warn) {
  std::optional<MobaRequest> request;
  if (config["moba_chunk_size"] || config["moba_topk"])
    request = readMoonshotKeys(config);
  for (const std::string_view prefix : {"plas", "moba"}) {
    const JsonField object = config[fmt::format("{}_attention_config", prefix)];
    if (!object)
      continue;
    if (request)
      object.reject("other keys configure MoBA too; keep one spelling");
    request = readFastDeployKeys(object, prefix, folder, warn);
  }
  return request;
}

void checkBudget(const JsonField &key, int64_t topK, const Moba &moba) {
  const int64_t forced = moba.keepFirst + moba.keepRecent;
  if (topK != 0 && topK < forced)
    key.reject(fmt::format("{}it counts the forced blocks, so expected at least keep_first + "
                           "keep_recent = {}",
                           key ? "" : fmt::format("its default is {}, but ", topK), forced));
}

void readOwnKeys(const JsonField &object, int64_t layers, MobaRequest &request) {
  for (const std::string &key : object.keys())
    if (std::ranges::find(kKeys, key) == kKeys.end())
      object[key].reject(fmt::format("MoBA has no such key, only {}", fmt::join(kKeys, ", ")));

  Moba &moba = request.moba;
  moba.blockSize = readBlockSize(object["block_size"], moba.blockSize);
  moba.keepFirst = object["keep_first"].integer(kBlocks, moba.keepFirst);
  moba.keepRecent = object["keep_recent"].integer({1, kMaxMobaBlocks}, moba.keepRecent);
  moba.prefill = {object["top_k"].integer({1, kMaxMobaBlocks}, moba.prefill.topK),
                  object["dense_below"].integer(kPositions, moba.prefill.denseBelow)};
  const Moba::Budget decode = request.decodeSettled ? moba.decode : moba.prefill;
  moba.decode = {object["decode_top_k"].integer(kBlocks, decode.topK),
                 object["decode_dense_below"].integer(kPositions, decode.denseBelow)};
  checkBudget(object["top_k"], moba.prefill.topK, moba);
  checkBudget(object["decode_top_k"], moba.decode.topK, moba);

  const std::string share = object["share"].text(moba.perHead ? "head" : "group");
  if (share != "head" && share != "group")
    object["share"].reject("expected group or head");
  moba.perHead = share == "head";

  for (const JsonField &index : object["dense_layers"].items())
    request.denseLayers.push_back((index.integer({-layers, layers - 1}) + layers) % layers);
  if (object["gate"].exists())
    moba.gateFile = object["gate"].text("");
}

/// Names each MoBA layer's gate, and makes a layer that has none dense.
Status attachGates(const std::filesystem::path &path, int64_t blockSize, ModelSpec &spec) {
  ATTN_ASSIGN(const TensorMap tensors, readSafetensors(path));
  const std::string file = path.string();
  bool found = false;
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    if (spec.layers[index].findAttention() == nullptr)
      continue;
    CachedAttention &layer = spec.layers[index].attention();
    const std::vector<int64_t> shape = {layer.kvHeads, blockSize, layer.summaryDim()};
    const std::string ending = fmt::format("layers.{}.self_attn.attn_gate.weight", index);
    for (const auto &[name, tensor] : tensors) {
      if (!name.ends_with(ending))
        continue;
      found = true;
      if (tensor.shape != shape)
        return fail("{}: the gate '{}' has shape [{}]; expected [{}], which is KV heads, MoBA's "
                    "block_size and {}",
                    file, name, fmt::join(tensor.shape, ", "), fmt::join(shape, ", "),
                    layer.latentDim != 0 ? "kv_lora_rank + qk_rope_head_dim" : "head_dim");
      if (layer.moba && !layer.moba->gateTensor.empty())
        return fail("{}: several tensors' names end in '{}'; expected one", file, ending);
      if (layer.moba)
        layer.moba->gateTensor = name;
    }
    if (layer.moba && layer.moba->gateTensor.empty())
      layer.moba.reset();
  }
  if (!found)
    return fail("{}: this is not a MoBA gate; expected tensors whose names end in "
                "'layers.N.self_attn.attn_gate.weight'",
                file);
  return {};
}

} // namespace

Status readMoba(const JsonField &config, const std::filesystem::path &checkpointFolder,
                ModelSpec &spec, const Warn &warn) {
  const JsonField own = config["moba"];
  if (own.isBoolean() && !own.boolean(true))
    return {};
  const std::optional<MobaRequest> foreign = readForeignKeys(config, checkpointFolder, warn);
  if (!own && !foreign)
    return config.status();
  if (std::ranges::any_of(spec.layers, &Layer::hasIndexer))
    config["model_type"].reject("its indexer already selects the keys, so MoBA cannot apply; "
                                "--set moba=false turns that off");
  MobaRequest request = foreign.value_or(MobaRequest{});
  if (own && !own.isBoolean())
    readOwnKeys(own, std::ssize(spec.layers), request);
  ATTN_TRY(config.status());

  for (CachedAttention *attention : spec.attentions())
    if (attention->window == 0)
      attention->moba = request.moba;
  for (const int64_t index : request.denseLayers)
    if (CachedAttention *attention = spec.layers[index].findAttention())
      attention->moba.reset();
  if (const Moba &moba = request.moba; !moba.gateFile.empty())
    ATTN_TRY(attachGates(checkpointFolder / moba.gateFile, moba.blockSize, spec));
  // A layer that reads an earlier one's cache has summaries only if that one keeps them.
  for (Layer &layer : spec.layers)
    if (auto *reader = std::get_if<Attention>(&layer.mixer.part);
        reader != nullptr && reader->cacheOf && !spec.layers[*reader->cacheOf].attention().moba)
      reader->moba.reset();
  if (std::ranges::none_of(spec.attentions(), [](CachedAttention *each) { return !!each->moba; }))
    warn("MoBA applies to no layer: each has a window, is in dense_layers or has no gate");
  return {};
}

} // namespace attnc
