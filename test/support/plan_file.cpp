#include "test/support/plan_file.h"

#include "runtime/format/container.h"
#include "runtime/plan/checksum.h"
#include "runtime/support/arithmetic.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iterator>
#include <system_error>

namespace attnrt::test {

PlanFile::PlanFile(std::span<const std::byte> bytes) : descriptor_(memfd_create("plan", 0)) {
  if (descriptor_ < 0 ||
      (!bytes.empty() && write(descriptor_, bytes.data(), bytes.size()) != std::ssize(bytes)))
    throw std::system_error(errno, std::generic_category(), "cannot write the plan");
}

PlanFile::~PlanFile() { close(descriptor_); }

std::string PlanFile::path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

Result<std::unique_ptr<Plan>> openPlan(std::span<const std::byte> bytes) {
  return Plan::open(PlanFile(bytes).path());
}

std::vector<std::byte> assemblePlan(std::span<const std::byte> program,
                                    std::span<const std::byte> weights) {
  format::FileHeader header;
  header.programOffset = sizeof header;
  header.programBytes = program.size();
  header.weightsOffset = roundUp(sizeof header + program.size(), format::kSectionAlignment);
  header.weightsBytes = weights.size();
  std::vector<std::byte> file(header.weightsOffset + weights.size());
  std::memcpy(file.data(), &header, sizeof header);
  std::ranges::copy(program, file.data() + header.programOffset);
  std::ranges::copy(weights, file.data() + header.weightsOffset);
  repairChecksums(file);
  return file;
}

void repairChecksums(std::span<std::byte> file) {
  format::FileHeader header;
  if (file.size() < sizeof header)
    return;
  std::memcpy(&header, file.data(), sizeof header);
  if (header.programOffset <= file.size() &&
      header.programBytes <= file.size() - header.programOffset)
    header.programChecksum = checksum(file.subspan(header.programOffset, header.programBytes));
  header.headerChecksum = checksum(
      std::as_bytes(std::span(&header, 1)).first(offsetof(format::FileHeader, headerChecksum)));
  std::memcpy(file.data(), &header, sizeof header);
}

} // namespace attnrt::test
