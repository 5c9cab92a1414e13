#include "compiler/frontend/keys/keys.h"

#include "runtime/plan/limits.h"

#include <algorithm>
#include <array>

namespace attnc {
namespace {

constexpr std::array<std::string_view, 9> kKeys = {
    "keys", "prefill_keys", "one_in",      "dense_below", "prefill_dense_below",
    "bits", "keep_first",   "keep_recent", "dense_layers"};
constexpr JsonField::Range<int64_t> kCounts = {0, kMaxPositions};

/// A dense prefill multiplies each key by many queries at once, so gathering keys for one token
/// pays only from this position divided by the heads that share them. Measured with AVX-512.
constexpr int64_t kPrefillBreakEven = 20480;

void checkKeys(const JsonField &key, int64_t keys, const Sketch &sketch) {
  const int64_t least = sketch.keepFirst + sketch.keepRecent + attnrt::limits::kSketchedKeys;
  if (keys != 0 && keys < least)
    key.reject(fmt::format("{}it counts the forced keys, which reach back to the start of a page, "
                           "so expected at least keep_first + keep_recent + {} = {}",
                           key ? "" : fmt::format("its default is {}, but ", keys),
                           attnrt::limits::kSketchedKeys, least));
}

Sketch readKeys(const JsonField &object) {
  for (const std::string &key : object.keys())
    if (std::ranges::find(kKeys, key) == kKeys.end())
      object[key].reject(
          fmt::format("sketch attention has no such key, only {}", fmt::join(kKeys, ", ")));

  Sketch sketch;
  sketch.bits = object["bits"].integer(kCounts, sketch.bits);
  if (!attnrt::limits::isSketchBits(sketch.bits))
    object["bits"].reject("expected 1, 2 or 4");
  sketch.keepFirst = object["keep_first"].integer(kCounts, sketch.keepFirst);
  sketch.keepRecent = object["keep_recent"].integer({1, kMaxPositions}, sketch.keepRecent);
  sketch.keys = object["keys"].integer({1, kMaxPositions}, sketch.keys);
  sketch.prefillKeys = object["prefill_keys"].integer(kCounts, sketch.keys);
  checkKeys(object["keys"], sketch.keys, sketch);
  checkKeys(object["prefill_keys"], sketch.prefillKeys, sketch);
  sketch.denseBelow = object["dense_below"].integer(kCounts, sketch.denseBelow);
  sketch.prefillDenseBelow = object["prefill_dense_below"].integer(kCounts, sketch.denseBelow);
  // A budget that is given holds at every length, unless it is told to grow.
  sketch.oneIn = object["one_in"].integer(kCounts, object["keys"] ? 0 : sketch.oneIn);
  if (sketch.oneIn == 1)
    object["one_in"].reject("that would read every key; expected 0, or at least 2");
  return sketch;
}

} // namespace

attnrt::Status readSketch(const JsonField &config, ModelSpec &spec) {
  const JsonField own = config["sketch"];
  if (!own || (own.isBoolean() && !own.boolean(true)))
    return {};
  const bool hasKeys = !own.isBoolean();
  const Sketch sketch = hasKeys ? readKeys(own) : Sketch();
  const bool startsAsTold = hasKeys && (own["dense_below"] || own["prefill_dense_below"]);
  const auto layers = std::ssize(spec.layers);
  std::vector<bool> isDense(layers);
  // The first layer has no sink yet and spreads its attention thinly: its best keys hold a quarter.
  if (!hasKeys || !own["dense_layers"])
    isDense[0] = true;
  else
    for (const JsonField &index : own["dense_layers"].items())
      isDense[(index.integer({-layers, layers - 1}) + layers) % layers] = true;

  bool applies = false;
  for (int64_t index = 0; index < layers; ++index) {
    if (spec.layers[index].findAttention() == nullptr)
      continue;
    CachedAttention &attention = spec.layers[index].attention();
    if (spec.layers[index].hasIndexer())
      own.reject("this model's indexer already selects the keys");
    if (attention.moba)
      own.reject("MoBA already selects the keys; --set moba=false turns that off");
    const auto *plain = std::get_if<Attention>(&spec.layers[index].mixer.part);
    const bool readsDenseCache =
        plain != nullptr && plain->cacheOf && !spec.layers[*plain->cacheOf].attention().sketch;
    if (attention.window != 0 || isDense[index] || readsDenseCache)
      continue;
    applies = true;
    attention.sketch = sketch;
    if (!startsAsTold)
      attention.sketch->prefillDenseBelow =
          std::max(2 * sketch.denseBelow, kPrefillBreakEven * attention.kvHeads / attention.heads);
  }
  if (!applies)
    own.reject("it applies to no layer: each has a window or is in dense_layers");
  return config.status();
}

} // namespace attnc
