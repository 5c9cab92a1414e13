#pragma once

#include "compiler/support/warnings.h"
#include "runtime/format/plan_generated.h"
#include "runtime/support/json_field.h"

#include <filesystem>

namespace attnc {

inline constexpr int64_t kMaxTemplateBytes = int64_t{1} << 20;

/// The settings of a generation_config.json, as a JSON object of options.
std::string readSampling(const attnrt::JsonField &generation, const Warn &warn);

/// Gathers what a plan needs to go from text to ids and back: the tokenizer, chat template, stop
/// ids and sampling defaults of the checkpoint in `folder`, whose model `config` describes.
attnrt::Result<attnrt::fb::TextT> readText(const std::filesystem::path &folder,
                                           const attnrt::JsonField &config, int64_t vocabSize,
                                           const Warn &warn);

/// Takes over the tokenizer, chat templates and sampling defaults that were saved with an adapter.
attnrt::Status adoptAdapterText(const std::filesystem::path &folder,
                                const attnrt::JsonField &config, int64_t vocabSize,
                                attnrt::fb::TextT &text, const Warn &warn);

} // namespace attnc
