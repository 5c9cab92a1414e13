// Stands in for NCCL on the emulator: each pair of ranks has a named pipe in a folder that the id
// names. A call waits for its stream and then does its work at once.

#include "runtime/cuda/nccl.h"
#include "runtime/support/errors.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <vector>

namespace attnrt::cuda {

struct NcclGroup {
  std::filesystem::path folder;
  int rank;
  int ranks;
  std::vector<std::ofstream> to;
  std::vector<std::ifstream> from;
};

namespace {

constexpr int kSystemError = 2;
constexpr int kInvalidArgument = 4;

int newId(Nccl::Id *id) {
  const auto folder =
      std::filesystem::temp_directory_path() / fmt::format("nccl-{}", std::random_device()());
  folder.string().copy(id->bytes, sizeof id->bytes - 1);
  return 0;
}

int join(Nccl::Group *joined, int ranks, Nccl::Id id, int rank) {
  auto *group = *joined = new NcclGroup{id.bytes, rank, ranks, std::vector<std::ofstream>(ranks),
                                        std::vector<std::ifstream>(ranks)};
  mkdir(id.bytes, 0700);
  // All open the pipes in one order, since each opening waits for the other end.
  for (int sender = 0; sender < ranks; ++sender)
    for (int receiver = 0; receiver < ranks; ++receiver) {
      if ((sender == rank) == (receiver == rank))
        continue;
      const auto pipe = group->folder / fmt::format("{}-{}", sender, receiver);
      mkfifo(pipe.c_str(), 0600);
      if (sender == rank)
        group->to[receiver].open(pipe, std::ios::binary);
      else
        group->from[sender].open(pipe, std::ios::binary);
    }
  return 0;
}

int leave(Nccl::Group group) {
  std::error_code ignored;
  if (group->rank == 0)
    std::filesystem::remove_all(group->folder, ignored);
  delete group;
  return 0;
}

using Floats = std::vector<float>;

bool copy(void *to, const void *from, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, count * sizeof(float), kind, stream) == cudaSuccess &&
         cudaStreamSynchronize(stream) == cudaSuccess;
}

bool write(std::ofstream &pipe, const Floats &values) {
  return pipe.write(reinterpret_cast<const char *>(values.data()), std::ssize(values) * 4)
      .flush()
      .good();
}

bool read(std::ifstream &pipe, Floats &values) {
  return pipe.read(reinterpret_cast<char *>(values.data()), std::ssize(values) * 4).good();
}

int allReduce(const void *from, void *to, size_t count, int type, int operation, Nccl::Group group,
              cudaStream_t stream) {
  if (type != Nccl::kFloat || operation != Nccl::kSum)
    return kInvalidArgument;
  Floats sum(count);
  Floats other(count);
  bool good = copy(sum.data(), from, count, cudaMemcpyDeviceToHost, stream);
  if (group->rank != 0)
    good = good && write(group->to[0], sum) && read(group->from[0], sum);
  for (int peer = 1; group->rank == 0 && peer < group->ranks; ++peer) {
    good = good && read(group->from[peer], other);
    std::ranges::transform(sum, other, sum.begin(), std::plus());
  }
  for (int peer = 1; group->rank == 0 && peer < group->ranks; ++peer)
    good = good && write(group->to[peer], sum);
  return good && copy(to, sum.data(), count, cudaMemcpyHostToDevice, stream) ? 0 : kSystemError;
}

int send(const void *from, size_t count, int, int peer, Nccl::Group group, cudaStream_t stream) {
  Floats values(count);
  return copy(values.data(), from, count, cudaMemcpyDeviceToHost, stream) &&
                 write(group->to[peer], values)
             ? 0
             : kSystemError;
}

int receive(void *to, size_t count, int, int peer, Nccl::Group group, cudaStream_t stream) {
  Floats values(count);
  return read(group->from[peer], values) &&
                 copy(to, values.data(), count, cudaMemcpyHostToDevice, stream)
             ? 0
             : kSystemError;
}

} // namespace

Result<Nccl> loadNccl() {
  if (std::getenv("ATTNC_EMULATOR_NO_NCCL") != nullptr) // NOLINT(concurrency-mt-unsafe)
    return fail("cannot load NCCL: it is not installed");
  return Nccl{newId, join, leave, allReduce, send, receive, [](int) { return "emulated error"; }};
}

} // namespace attnrt::cuda
