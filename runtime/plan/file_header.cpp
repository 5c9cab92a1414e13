#include "runtime/plan/file_header.h"

#include "runtime/plan/checksum.h"
#include "runtime/support/errors.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace attnrt {
namespace {

constexpr uint64_t kProgramAlignment = 8;
constexpr uint64_t kSmallestProgram = 16;
constexpr uint64_t kLargestProgram = 0x7FFFFFFE; // FlatBuffers' own limit

Error notAPlan(std::string_view start) {
  if (start.starts_with("GGUF"))
    return fail("this is a GGUF file, not a plan; compile it with `attnc FILE -o plan.bin`");
  if (start.starts_with("version https://git-lfs"))
    return fail("this is a Git LFS pointer, not a plan; run `git lfs pull`");
  if (start.starts_with("PK\3\4"))
    return fail("this is a zip archive or PyTorch checkpoint, not a plan; compile the model's "
                "safetensors checkpoint with `attnc FOLDER -o plan.bin`");
  // A little-endian length, and then JSON.
  if (start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5))
    return fail("this is a safetensors file, not a plan; compile the folder that holds it with "
                "`attnc FOLDER -o plan.bin`");
  start.remove_prefix(std::min(start.size(), start.find_first_not_of("\xEF\xBB\xBF \t\r\n")));
  if (start.starts_with('{'))
    return fail("this is a JSON file, not a plan; compile a model's config with "
                "`attnc config.json -o plan.bin`");
  if (start.starts_with("module") || start.starts_with("#") || start.starts_with("//"))
    return fail("this is text, not a plan; compile MLIR from `--emit attn` with "
                "`attnc model.mlir -o plan.bin`");
  return fail("this is not a plan: it does not begin with \"ATTNPLAN\"; make one with "
              "`attnc MODEL -o plan.bin`");
}

Status checkSections(const format::FileHeader &header, uint64_t fileBytes) {
  uint64_t expectedBytes = 0;
  if (header.programOffset < sizeof header || header.programOffset % kProgramAlignment != 0 ||
      header.programBytes < kSmallestProgram || header.programBytes > kLargestProgram ||
      header.programOffset > header.weightsOffset ||
      header.programBytes > header.weightsOffset - header.programOffset ||
      header.weightsOffset % format::kSectionAlignment != 0 ||
      __builtin_add_overflow(header.weightsOffset, header.weightsBytes, &expectedBytes))
    return fail("the header's sections are misaligned or out of order; {}", kRecompile);
  if (fileBytes != expectedBytes)
    return fail("the plan is {}: it has {} bytes, expected {}; {}",
                fileBytes < expectedBytes ? "truncated" : "too long", fileBytes, expectedBytes,
                kRecompile);
  return {};
}

} // namespace

Result<format::FileHeader> readFileHeader(std::span<const std::byte> file, uint64_t fileBytes) {
  format::FileHeader header;
  if (file.empty())
    return fail("the file is empty; make a plan with `attnc MODEL -o plan.bin`");
  const std::string_view start(reinterpret_cast<const char *>(file.data()),
                               std::min(file.size(), sizeof header));
  const std::string_view magic(format::kMagic.data(), format::kMagic.size());
  if (!magic.starts_with(start.substr(0, magic.size())))
    return notAPlan(start);
  if (file.size() < sizeof header)
    return fail("the plan is truncated: it ends inside its header; {}", kRecompile);

  std::memcpy(&header, file.data(), sizeof header);
  if (checksum(file.first(offsetof(format::FileHeader, headerChecksum))) != header.headerChecksum)
    return fail("the plan is damaged: its header fails its checksum; {}", kRecompile);
  if (header.version > format::kFormatVersion)
    return fail("the plan has format version {}, and this runtime reads up to {}; upgrade the "
                "runtime, or compile the model again with the attnc that came with it",
                header.version, format::kFormatVersion);
  if (header.version == 0 || header.reserved != 0)
    return fail("the header has a version of 0 or a reserved field that is not; {}", kRecompile);
  ATTN_TRY(checkSections(header, fileBytes));
  return header;
}

} // namespace attnrt
