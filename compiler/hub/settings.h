#pragma once

#include "attnrt/result.h"

#include <filesystem>
#include <string>

// What the environment says of the hub, by the variables of huggingface_hub.
namespace attnc::hub {

std::filesystem::path cacheFolder();

bool isOffline();

struct Connection {
  /// Without a slash at its end.
  std::string endpoint;
  /// Each may be empty.
  std::string token;
  std::string certificateFile;
  std::string certificateFolder;
  /// How long a transfer may stand still.
  long patienceSeconds = 30;
};

attnrt::Result<Connection> readConnection();

} // namespace attnc::hub
