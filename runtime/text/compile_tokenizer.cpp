#include "runtime/text/compile_tokenizer.h"

#include "runtime/text/compile_added.h"
#include "runtime/text/compile_steps.h"
#include "runtime/text/tokenizer.h"
#include "runtime/text/tokenizer_class.h"

#include <nlohmann/json.hpp>

namespace attnrt {

using namespace text;

namespace {

Result<std::vector<uint8_t>> compile(const JsonField &root, const JsonField &config) {
  if (!root.isObject())
    return refuse(root, "expected an object");
  fb::TokenizerT tokenizer;
  ATTN_ASSIGN(const TokenIds modelIds, compileModel(root["model"], tokenizer));
  ATTN_TRY(compileSteps(root, tokenizer));
  ATTN_TRY(root.status());

  const std::vector<uint8_t> withoutAdded = pack(tokenizer);
  ATTN_ASSIGN(const Normalizer normalizer,
              Normalizer::load(fb::GetTokenizer(withoutAdded.data())->normalizer()));
  AddedTokenTable table(modelIds, static_cast<int32_t>(modelIds.size()));
  if (root["added_tokens"]) {
    const auto fields = root["added_tokens"].elements(kMaxAddedTokens);
    for (const JsonField &field : fields)
      ATTN_TRY(table.add(field, normalizer));
  }
  ATTN_TRY(root.status());
  ATTN_TRY(table.addConfigured(config, normalizer));
  table.moveInto(tokenizer);

  std::vector<uint8_t> compiled = pack(tokenizer);
  ATTN_ASSIGN(const Tokenizer loaded, Tokenizer::load(compiled));
  for (const auto *ids : {&tokenizer.prefix_ids, &tokenizer.suffix_ids})
    for (const int32_t id : *ids)
      if (!loaded.hasId(id))
        return refuse(root["post_processor"], fmt::format("it adds id {}, which has no token", id));
  return compiled;
}

} // namespace

JsonField text::configField(const Json *config) {
  static const Json none;
  return {config != nullptr ? *config : none, "tokenizer_config.json"};
}

Result<std::vector<uint8_t>> compileTokenizer(std::string_view json, std::string_view fileName,
                                              const Json *config, std::string_view modelType) {
  ATTN_ASSIGN(Json root, parseJson(json, fileName, {.maxBytes = kMaxTokenizerJsonBytes}));
  try {
    const JsonField settings = configField(config);
    applyTokenizerClass(settings, modelType, root);
    return compile(JsonField(root, std::string(fileName)), settings);
  } catch (const std::bad_alloc &) {
    return fail("{}: out of memory while compiling the tokenizer", fileName);
  }
}

} // namespace attnrt
