#include "compiler/frontend/config.h"

#include "compiler/frontend/keys/keys.h"
#include "runtime/support/errors.h"

namespace attnc {
namespace {

/// `usual` is the type of a config that names neither its type nor its class.
attnrt::Result<Family> findFamily(const JsonField &file, std::string_view usual = {}) {
  const JsonField type = file["model_type"];
  const std::vector<JsonField> architectures = file["architectures"].items();
  std::vector<std::string_view> supported;
  for (const auto familiesOfFile : families::kFiles)
    for (const Family &family : familiesOfFile()) {
      const bool isWrapper = !family.wraps.empty();
      if (isWrapper && !usual.empty())
        continue;
      if (type || architectures.empty()
              ? type.text(usual) == family.modelType
              : architectures[0].is(fmt::format("{}For{}", family.architecture,
                                                isWrapper ? "ConditionalGeneration" : "CausalLM")))
        return family;
      supported.push_back(family.modelType);
    }
  type.reject(fmt::format("expected the config.json of a model of a supported type: {}",
                          fmt::join(supported, ", ")));
  return file.status().error();
}

/// Many embedding models have a decoder's tensors, and code of their own that drops its mask.
void checkIsCausal(const JsonField &file, bool hasOtherClass) {
  if (const JsonField flag = file["use_bidirectional_attention"];
      !flag.is("vision") && flag.boolean(false))
    flag.reject("bidirectional attention is not supported");
  const auto doubt = [](const JsonField &field, std::string_view key) {
    field.reject(fmt::format("an embedding model's own code may attend bidirectionally, which is "
                             "not supported. If its attention is causal, add --set {}=null",
                             key));
  };
  if (file["auto_map"].isObject() && file["auto_map"]["AutoModel"])
    doubt(file["auto_map"]["AutoModel"], "auto_map");
  if (hasOtherClass)
    doubt(file["architectures"].items().front(), "architectures");
}

attnrt::Result<ModelSpec> readTextModel(const JsonField &file, const Family &family,
                                        SpecOptions options, const Warn &warn) {
  const bool hasOtherClass = checkArchitecture(file, family, warn);
  options.relabelled |= hasOtherClass;
  if (options.embeds)
    checkIsCausal(file, hasOtherClass);
  ModelConfig config(file, family.defaults, options, warn);
  ModelSpec model = family.describe(config);
  model.modelType = family.modelType;
  model.embeds = options.embeds;
  extendContext(model);
  checkForeignKeys(config);
  return model;
}

attnrt::Result<ModelSpec> readWrapped(const JsonField &file, const Family &wrapper,
                                      SpecOptions options, const Warn &warn) {
  const JsonField text = file["text_config"];
  if (!text.isObject()) {
    text.reject("expected the config of the text model");
    return file.status().error();
  }
  options.relabelled |= checkArchitecture(file, wrapper, warn);
  ATTN_ASSIGN(const Family family, findFamily(text, wrapper.wraps));
  ATTN_ASSIGN(ModelSpec model, readTextModel(text, family, options, warn));
  warn(fmt::format("{}: only its text model, {}, is compiled, so it takes no images or audio",
                   file["model_type"].describe(), family.modelType));
  model.tiedEmbeddings = file["tie_word_embeddings"].boolean(
      text["tie_word_embeddings"].boolean(wrapper.defaults.tiedEmbeddings));
  model.declaredType = readDeclaredType(file, model.declaredType);
  for (const char *tower : {"audio_tower", "embed_audio", "embed_vision", "multi_modal_projector",
                            "vision_embedder", "vision_model", "vision_tower", "visual"})
    model.skippedModules.insert(model.skippedModules.end(),
                                {tower, fmt::format("model.{}", tower)});
  return model;
}

} // namespace

attnrt::Result<ModelSpec> readModelSpec(const JsonField &file, const SpecOptions &options,
                                        const Warn &warn) {
  ATTN_ASSIGN(const Family family, findFamily(file));
  ATTN_ASSIGN(ModelSpec model,
              (family.wraps.empty() ? readTextModel : readWrapped)(file, family, options, warn));
  ATTN_TRY(file.status());
  ATTN_TRY(readMoba(file, options.checkpointFolder, model, warn));
  ATTN_TRY(readSketch(file, model));
  return model;
}

} // namespace attnc
