#include "tools/attn-rt/profile.h"

#include "tools/common/console.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace attnrt::tool {

void Profile::Row::add(const Row &other) {
  launches += other.launches;
  seconds += other.seconds;
  bytes += other.bytes;
  flops += other.flops;
}

void Profile::add(const KernelEvent &event) {
  std::vector<Row> &rows = launches_[event.decodeOnly];
  if (event.index >= std::ssize(rows))
    rows.resize(event.index + 1);
  Row &row = rows[event.index];
  if (row.launches == 0)
    row = {printable(event.layer < 0 ? std::string(event.name)
                                     : fmt::format("layers.*.{}", event.part)),
           std::string(event.kernel)};
  row.add({.launches = 1, .seconds = event.seconds, .bytes = event.bytes, .flops = event.flops});
}

std::string Profile::table(bool decodeOnly) const {
  std::vector<Row> rows;
  std::map<std::string, size_t> places;
  Row total = {.name = "total"};
  for (const Row &launch : launches_[decodeOnly]) {
    if (launch.launches == 0)
      continue;
    const auto [place, isNew] = places.emplace(launch.kernel + ' ' + launch.name, rows.size());
    if (isNew)
      rows.push_back({launch.name, launch.kernel});
    rows[place->second].add(launch);
    total.add(launch);
  }
  if (rows.empty())
    return {};
  std::sort(rows.begin(), rows.end(),
            [](const Row &a, const Row &b) { return a.seconds > b.seconds; });
  rows.push_back(total);

  std::string text = fmt::format("\n{:<14} {:>9} {:>11} {:>6} {:>8} {:>9}  {}\n",
                                 decodeOnly ? "decode kernel" : "prefill kernel", "launches", "ms",
                                 "%", "GB/s", "GFLOP/s", "name");
  for (const Row &row : rows) {
    const double nanoseconds = std::max(row.seconds * 1e9, 1.0);
    text += fmt::format("{:<14} {:>9} {:>11.3f} {:>6.1f} {:>8.1f} {:>9.1f}  {}\n", row.kernel,
                        row.launches, row.seconds * 1e3, 100 * row.seconds / total.seconds,
                        row.bytes / nanoseconds, row.flops / nanoseconds, row.name);
  }
  return text;
}

} // namespace attnrt::tool
