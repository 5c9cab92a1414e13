#include "tools/attn-rt/batch_file.h"

#include "runtime/support/errors.h"
#include "runtime/support/files.h"
#include "runtime/support/utf8.h"

namespace attnrt::tool {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{256} << 20;
constexpr size_t kMaxRequests = 1'000'000;

} // namespace

Result<std::string> readBatchFile(const std::string &path) {
  return readTextFile(path, kMaxFileBytes);
}

Result<std::vector<BatchLine>> splitBatch(std::string_view text, const std::string &name) {
  // A lone CR ends lines only in a file without LF; elsewhere it is JSON's white space.
  const char lineEnd = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::vector<BatchLine> lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find(lineEnd));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with(kByteOrderMark)) // where files were joined
      line.remove_prefix(kByteOrderMark.size());
    if (line.find_first_not_of(" \t\r") == std::string_view::npos)
      continue;
    if (lines.size() == kMaxRequests)
      return fail("{}: there are more than {} requests; split the file", name, kMaxRequests);
    lines.push_back({number, line});
  }
  return lines;
}

} // namespace attnrt::tool
