#include "runtime/plan/plan.h"

#include "runtime/format/panels.h"
#include "runtime/plan/checksum.h"
#include "runtime/plan/fields.h"
#include "runtime/plan/file_header.h"
#include "runtime/plan/program_reader.h"
#include "runtime/plan/rank_agreement.h"
#include "runtime/support/json.h"

#include <nlohmann/json.hpp>

#include <sys/mman.h>

#include <numeric>

namespace attnrt {
namespace {

/// Steps that show a view to leave its slot when the plan is opened, and not in the midst of a run.
/// Every real step is checked too.
constexpr std::array<StepShape, 5> kTrialSteps = {
    {{1, 0, 1}, {1, 1, 1}, {1, 1, 1000}, {100, 1, 100}, {100, 100, 101}}};

Result<int64_t> bytesOf(const PlanWeight &weight) {
  if (weight.packed) {
    const size_t rank = weight.shape.size();
    if (rank != 2 && rank != 3)
      return fail("a Panels weight has rank 2 or 3, not {}", rank);
    int64_t bytes = format::matrixBytes(weight.type, weight.shape[rank - 2], weight.shape.back());
    if (rank == 3 && __builtin_mul_overflow(bytes, weight.shape.front(), &bytes))
      return fail("its size overflows");
    return bytes;
  }
  if (weight.type != WeightType::F32)
    return fail("a Dense weight must have type F32");
  int64_t bytes = sizeof(float);
  for (const int64_t size : weight.shape)
    if (__builtin_mul_overflow(bytes, size, &bytes))
      return fail("its size overflows");
  return bytes;
}

Status readWeight(const fb::Weight &entry, std::span<const std::byte> section, PlanWeight &weight) {
  ATTN_ASSIGN(weight.name, readName("name", entry.name()));
  ATTN_TRY(checkEnum("type", entry.type()));
  ATTN_TRY(checkEnum("layout", entry.layout()));
  weight.type = static_cast<WeightType>(entry.type());
  weight.packed = entry.layout() != fb::WeightLayout::Dense;
  weight.byRows = entry.layout() == fb::WeightLayout::Rows;
  ATTN_TRY(checkRange("rank", sizeOf(entry.shape()), 1, kMaxRank));
  for (int64_t i = 0; i < sizeOf(entry.shape()); ++i) {
    weight.shape.push_back(unalignedElement<int64_t>(entry.shape(), i));
    ATTN_TRY(checkRange("shape", weight.shape.back(), 1, limits::kDimension));
  }
  ATTN_ASSIGN(const uint64_t bytes, bytesOf(weight));
  if (entry.bytes() != bytes)
    return fail("`bytes` is {}, but its type and shape need {}", entry.bytes(), bytes);
  if (entry.offset() % format::kWeightAlignment != 0)
    return fail("`offset` is {}, expected a multiple of {}", entry.offset(),
                format::kWeightAlignment);
  if (entry.offset() > section.size() || bytes > section.size() - entry.offset())
    return fail("its {} bytes at offset {} leave the weight section of {} bytes", bytes,
                entry.offset(), section.size());
  weight.data = section.subspan(entry.offset(), bytes);
  const int64_t pieces = ceilDiv(std::ssize(weight.data), format::kPieceBytes);
  if (const int64_t given = sizeOf(entry.piece_checksums()); given != 0 && given != pieces)
    return fail("it has {} `piece_checksums`, but {} pieces", given, pieces);
  return {};
}

/// Also keeps the time that checkWeights() takes in proportion to the file.
Status checkDisjoint(const std::vector<PlanWeight> &weights) {
  std::vector<std::pair<const std::byte *, size_t>> starts;
  starts.reserve(weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    starts.emplace_back(weights[i].data.data(), i);
  std::ranges::sort(starts);
  for (size_t i = 1; i < starts.size(); ++i) {
    const auto [earlierStart, earlier] = starts[i - 1];
    const auto [laterStart, later] = starts[i];
    if (earlierStart + weights[earlier].data.size() > laterStart)
      return fail("weight {} ({}) overlaps weight {} ({})", later, weights[later].name, earlier,
                  weights[earlier].name);
  }
  return {};
}

Status readText(const fb::Text &entry, int64_t vocabSize, PlanText &text) {
  if (entry.tokenizer() != nullptr)
    text.tokenizer = {entry.tokenizer()->data(), entry.tokenizer()->size()};
  text.chatTemplate = textOf(entry.chat_template());
  text.toolChatTemplate = textOf(entry.tool_chat_template());
  if (const std::string_view bos = textOf(entry.bos_token()); !bos.empty())
    text.namedTokens.emplace_back("bos_token", bos);
  if (const std::string_view eos = textOf(entry.eos_token()); !eos.empty())
    text.namedTokens.emplace_back("eos_token", eos);
  for (int64_t i = 0; i < sizeOf(entry.other_tokens()); ++i) {
    const fb::NamedToken &token = *entry.other_tokens()->Get(i);
    text.namedTokens.emplace_back(textOf(token.name()), textOf(token.text()));
  }
  for (int64_t i = 0; i < sizeOf(entry.stop_ids()); ++i) {
    text.stopIds.push_back(entry.stop_ids()->Get(i));
    ATTN_TRY(checkRange("stop_ids", text.stopIds.back(), 0, vocabSize - 1));
  }
  if (entry.request_defaults() != nullptr)
    text.requestDefaults = entry.request_defaults()->str();
  else if (const fb::SamplingDefaults *old = entry.sampling())
    text.requestDefaults = toText({{"temperature", old->temperature()},
                                   {"top_k", old->top_k()},
                                   {"top_p", old->top_p()},
                                   {"min_p", old->min_p()},
                                   {"repetition_penalty", old->repetition_penalty()}});
  return {};
}

Status readPooling(const fb::Pooling &entry, int64_t stateSize, EmbeddingInfo &embedding) {
  ATTN_TRY(checkRange("length of modes", sizeOf(entry.modes()), 1, limits::kPoolingModes));
  for (const flatbuffers::String *name : *entry.modes()) {
    const auto *const found = std::ranges::find(kPoolingModeNames, textOf(name));
    if (found == kPoolingModeNames.end())
      return fail("`modes` has an unknown way of pooling");
    embedding.pooling.push_back(static_cast<PoolingMode>(found - kPoolingModeNames.begin()));
  }
  ATTN_TRY(checkRange("dimensions", entry.dimensions(), 0, INT32_MAX));
  embedding.dimensions = embedding.fullDimensions = stateSize * sizeOf(entry.modes());
  if (entry.dimensions() > 0)
    embedding.dimensions = lesser(entry.dimensions(), embedding.fullDimensions);
  embedding.normalised = entry.normalise();
  embedding.poolsPrompt = entry.include_prompt();
  embedding.truncatesLeft = entry.truncates_left();
  for (int64_t i = 0; i < sizeOf(entry.prompts()); ++i) {
    const fb::NamedPrompt &prompt = *entry.prompts()->Get(i);
    embedding.prompts.emplace(textOf(prompt.name()), textOf(prompt.text()));
  }
  embedding.defaultPromptName = textOf(entry.default_prompt_name());
  if (!embedding.defaultPromptName.empty() &&
      !embedding.prompts.contains(embedding.defaultPromptName))
    return fail("`default_prompt_name` names none of the `prompts`");
  return {};
}

/// `part` is the rank's.
Status readInfo(const fb::Plan &root, const fb::Plan &part,
                std::span<const std::byte> weightSection, PlanInfo &info) {
  ATTN_ASSIGN(info.modelType, readName("model_type", root.model_type()));
  ATTN_ASSIGN(info.producer, readName("producer", root.producer()));
  info.optLevel = root.opt_level();
  info.randomWeights = root.random_weights();
  info.ragged = root.ragged();
  if (root.pooling() != nullptr)
    info.embedding.emplace();
  info.vocabSize = root.vocab_size();
  ATTN_TRY(checkRange("vocab_size", info.vocabSize, 1, limits::kDimension));
  info.contextLength = root.context_length();
  ATTN_TRY(checkRange("context_length", info.contextLength, 1, limits::kContextLength));

  info.weights.resize(sizeOf(part.weights()));
  for (size_t i = 0; i < info.weights.size(); ++i) {
    PlanWeight &weight = info.weights[i];
    if (const Status status = readWeight(*part.weights()->Get(i), weightSection, weight); !status)
      return fail("weight {} ({}): {}", i, weight.name, status.error().message);
  }
  ATTN_TRY(checkDisjoint(info.weights));
  return root.text() == nullptr ? Status() : readText(*root.text(), info.vocabSize, info.text);
}

/// Returns the rank's part.
Result<const fb::Plan *> readContents(std::span<const std::byte> flatBuffer,
                                      std::span<const std::byte> weightSection, PlanInfo &info,
                                      std::vector<Program> &programs) {
  constexpr flatbuffers::uoffset_t kMostDepth = 64;
  constexpr flatbuffers::uoffset_t kLeastTables = 1'000'000;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(flatBuffer.data()),
                                 flatBuffer.size(), kMostDepth,
                                 std::max<size_t>(kLeastTables, flatBuffer.size() / 8));
  if (!fb::VerifyPlanBuffer(verifier))
    return fail("its program is not a well-formed FlatBuffer");
  const fb::Plan &root = *fb::GetPlan(flatBuffer.data());
  ATTN_TRY(checkRange("length of other_ranks", sizeOf(root.other_ranks()), 0, limits::kRanks - 1));
  info.ranks = 1 + static_cast<int>(sizeOf(root.other_ranks()));
  ATTN_TRY(checkRange("rank", info.rank, 0, info.ranks - 1));
  const fb::Plan &part = info.rank == 0 ? root : *root.other_ranks()->Get(info.rank - 1);
  ATTN_TRY(readInfo(root, part, weightSection, info));
  ATTN_ASSIGN(programs, readPrograms(part, info));
  for (Program &program : programs) {
    std::vector<int64_t> slotElements(program.slots.size());
    for (const StepShape &shape : kTrialSteps)
      ATTN_TRY(program.evaluate(shape, slotElements));
  }
  if (info.rank > 0) {
    PlanInfo firstInfo = {.formatVersion = info.formatVersion, .ranks = info.ranks};
    ATTN_TRY(readInfo(root, root, weightSection, firstInfo));
    ATTN_ASSIGN(const std::vector<Program> first, readPrograms(root, firstInfo));
    ATTN_TRY(checkAgreement(programs, first));
  }
  if (info.embedding)
    ATTN_TRY(readPooling(*root.pooling(), info.stateSize, *info.embedding));
  return &part;
}

} // namespace

Result<std::unique_ptr<Plan>> Plan::open(const std::string &path, int rank) {
  std::unique_ptr<Plan> plan(new Plan);
  plan->info_.path = path;
  plan->info_.rank = rank;
  if (const Status status = plan->load(); !status)
    return fail("{}: {}", path, status.error().message);
  return plan;
}

Status Plan::load() {
  ATTN_TRY(file_.map(info_.path, sizeof(format::FileHeader)));
  const std::span<const std::byte> file = file_.bytes();
  ATTN_ASSIGN(const format::FileHeader header, readFileHeader(file_.head(), file.size()));
  info_.formatVersion = header.version;
  info_.fileBytes = std::ssize(file);
  info_.weightBytes = static_cast<int64_t>(header.weightsBytes);
  ATTN_TRY(flatBuffer_.reserve(static_cast<int64_t>(header.programBytes)));
  const std::span<std::byte> flatBuffer(flatBuffer_.data(), header.programBytes);
  // Only advice: one call costs less than a fault for each page.
  madvise(flatBuffer.data(), flatBuffer.size(), MADV_POPULATE_WRITE);
  ATTN_TRY(file_.read(static_cast<int64_t>(header.programOffset), flatBuffer));
  if (checksum(flatBuffer) != header.programChecksum)
    return fail("the plan is damaged: its program fails its checksum; {}", kRecompile);
  info_.identity = header.programChecksum;
  const Result<const fb::Plan *> part =
      readContents(flatBuffer, file.subspan(header.weightsOffset), info_, programs_);
  if (!part)
    return fail("invalid plan: {}; compile it again with attnc", part.error().message);
  part_ = *part;
  sealWeights();
  if (info_.ranks == 1 || seals_.empty())
    return {};
  const std::span own(seals_.front().data().data(), std::to_address(seals_.back().data().end()));
  info_.weightBytes = std::ssize(own);
  return file_.keepOnly(own);
}

void Plan::sealWeights() {
  std::vector<size_t> order(info_.weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return info_.weights[index].data.data(); });
  for (const size_t index : order) {
    const fb::Weight &entry = *part_->weights()->Get(index);
    std::vector<uint64_t> checksums(sizeOf(entry.piece_checksums()));
    for (int64_t i = 0; i < std::ssize(checksums); ++i)
      checksums[i] = unalignedElement<uint64_t>(entry.piece_checksums(), i);
    if (checksums.empty())
      checksums.push_back(entry.checksum());
    seals_.emplace_back(info_.weights[index].name, info_.weights[index].data, std::move(checksums));
  }
}

Result<Program> Plan::instantiate(size_t entry) const { return readProgram(*part_, info_, entry); }

Status Plan::checkWeights() const {
  const GuardedReading guarded;
  for (const WeightSeal &seal : seals_) {
    ATTN_TRY(health());
    for (int64_t piece = 0; piece < seal.pieces(); ++piece)
      judge(seal, piece, checksum(seal.piece(piece)));
  }
  return health();
}

const WeightSeal *Plan::sealAt(const void *address) const {
  const auto start = [](const WeightSeal &seal) -> const void * { return seal.data().data(); };
  const auto found = std::ranges::lower_bound(seals_, address, {}, start);
  return found != seals_.end() && start(*found) == address ? &*found : nullptr;
}

void Plan::judge(const WeightSeal &seal, int64_t piece, uint64_t found) const {
  if (!seal.accept(piece, found)) {
    const WeightSeal *none = nullptr;
    damaged_.compare_exchange_strong(none, &seal);
  }
}

Status Plan::health() const {
  ATTN_TRY(revision());
  return {};
}

Result<int64_t> Plan::revision() const {
  Result<int64_t> revision = file_.revision();
  if (!revision)
    return fail("{}: {}", info_.path, revision.error().message);
  if (const WeightSeal *damaged = damaged_)
    return fail("{}: the plan is damaged: weight {} fails its checksum; {}", info_.path,
                damaged->name(), kRecompile);
  return revision;
}

} // namespace attnrt
