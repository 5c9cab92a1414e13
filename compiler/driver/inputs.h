#pragma once

#include "compiler/driver/options.h"

#include <functional>

namespace attnc {

struct Inputs {
  /// If the model is IR, where the checkpoint's config would be.
  std::filesystem::path config;
  /// Of the weights and the tokenizer.
  std::filesystem::path folder;
  /// In the order in which they are merged: MODEL, if it is one, and then those of --lora.
  std::vector<AdapterChoice> adapters;
  /// `folder` is a GGUF file. So is `config`, unless that was given apart.
  bool gguf = false;
};

/// Works out what MODEL, --checkpoint and --lora name, downloads what is missing of a model that is
/// given by name, and refuses an output that would replace an input. `vet` may refuse such a model
/// by its config, before its weights are downloaded.
attnrt::Result<Inputs> locateInputs(const CompileOptions &options,
                                    const std::function<attnrt::Status(const Inputs &)> &vet);

} // namespace attnc
