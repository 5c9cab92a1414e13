#include "tools/attn-serve/answer.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <random>

namespace attnrt::serve {

std::string eventOf(std::string_view data) { return fmt::format("data: {}\n\n", data); }

std::string namedEventOf(const Json &data) {
  return fmt::format("event: {}\n{}", data["type"].get_ref<const std::string &>(),
                     eventOf(toText(data)));
}

std::string randomDigits() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

} // namespace attnrt::serve
