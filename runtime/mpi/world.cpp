// Everything is sent without blocking and then polled, so that no call outlasts a lost rank.

#include "runtime/ranks/world.h"

#include "runtime/backend/rows.h"
#include "runtime/format/shares.h"
#include "runtime/mpi/binding.h"
#include "runtime/support/errors.h"
#include "runtime/support/lasting_error.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>
#include <vector>

namespace attnrt::mpi {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kBeat = 100ms;
constexpr auto kSilence = 10s;
/// mpirun sends SIGCONT a second before it kills the ranks, as it does once one has died. That
/// second is the time to tell clients why.
constexpr auto kNotice = 1s;
constexpr auto kHurriedSilence = 400ms;
std::atomic<bool> wasContinued = false;
/// For requests to get their errors, before the process ends.
constexpr auto kLastWords = 300ms;

/// A wait first keeps its core, then offers it, and at last sleeps for a share of its length.
constexpr auto kSpin = 20us;
constexpr auto kSleepAfter = 20ms;
constexpr auto kLongestSleep = 4ms;

/// Up to so many floats from all others, one exchange of whole inputs beats two of shares.
constexpr int64_t kMostExchangedWhole = int64_t{1} << 13;
/// MPI counts in int.
constexpr int64_t kMostBytesAtOnce = int64_t{1} << 30;

enum Tag : uint8_t { kMessage, kValues, kHeartbeat, kFarewell };

class MpiWorld final : public World {
public:
  explicit MpiWorld(void (*report)(std::string_view)) : report_(report) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    MPI_Comm local = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local);
    MPI_Comm_rank(local, &localRank_);
    MPI_Comm_size(local, &localRanks_);
    MPI_Comm_free(&local);
    bindToShare(localRank_, localRanks_);
    heard_ = decltype(heard_)(ranks_);
    std::ranges::for_each(heard_, [](auto &at) { at = Clock::now(); });
    std::signal(SIGCONT, [](int) { wasContinued = true; });
    watcher_ = std::thread([this] { watch(); });
  }

  ~MpiWorld() override {
    // An empty exchange, so that none stops its heartbeats while another still listens for them.
    exchange([](int) { return Transfer{{&kNothing, 1}, {}}; }, 1);
    leaving_ = true;
    watcher_.join();
    alarm(std::chrono::seconds(kSilence).count()); // a link may yet be cut
    MPI_Finalize();
    alarm(0);
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  int localRank() const override { return localRank_; }
  int localRanks() const override { return localRanks_; }

  Status broadcast(std::string_view message) override {
    for (int peer = 0; peer < ranks_; ++peer)
      if (peer != rank_)
        post(MPI_Isend, std::span(message), peer, kMessage);
    return finishRequests();
  }

  Status send(int rank, std::string_view message) override {
    post(MPI_Isend, std::span(message), rank, kMessage);
    return finishRequests();
  }

  Status receive(int rank, std::string &message) override {
    message.clear();
    // A long one comes in pieces, of which only the last is short.
    for (int bytes = kMostBytesAtOnce; bytes == kMostBytesAtOnce;) {
      MPI_Status found = {};
      ATTN_TRY(waitUntil(
          [&](int *done) { return MPI_Iprobe(rank, kMessage, MPI_COMM_WORLD, done, &found); }));
      {
        const std::lock_guard lock(mutex_);
        MPI_Get_count(&found, MPI_BYTE, &bytes);
        message.resize(message.size() + bytes);
        check(MPI_Irecv(message.data() + message.size() - bytes, bytes, MPI_BYTE, rank, kMessage,
                        MPI_COMM_WORLD, &requests_.emplace_back()));
      }
      ATTN_TRY(finishRequests());
    }
    return {};
  }

  /// Every sum is in the order of the ranks, so its bits do not depend on the size or on MPI.
  void run(const kernel::AllReduce &sum) override {
    const int64_t count = sum.out->shape[0] * sum.out->shape[1];
    const std::span<const float> own(sum.input->data, count);
    const std::span<float> out(sum.out->data, count);
    if (ranks_ == 2 || count * (ranks_ - 1) <= kMostExchangedWhole) {
      exchange([&](int) { return Transfer{own, {}}; }, count);
      return addInOrder(own, out);
    }
    const auto shareOf = [&](auto values, int rank) {
      const int64_t start = format::shareStart(count, 16, rank, ranks_);
      return values.subspan(start, format::shareStart(count, 16, rank + 1, ranks_) - start);
    };
    const std::span<float> summed = shareOf(out, rank_);
    exchange([&](int peer) { return Transfer{shareOf(own, peer), {}}; }, std::ssize(summed));
    addInOrder(shareOf(own, rank_), summed);
    exchange([&](int peer) { return Transfer{summed, shareOf(out, peer)}; }, 0);
  }

  void run(const kernel::Gather &gather) override {
    const auto [rows, columns] = std::pair(gather.input->shape[0], gather.input->shape[1]);
    const std::span<const float> own(gather.input->data, rows * columns);
    if (rank_ != 0)
      return exchange([&](int peer) { return Transfer{own.first(peer == 0 ? own.size() : 0), {}}; },
                      0);
    // No share is larger than the first.
    exchange([](int) { return Transfer(); }, std::ssize(own));
    for (int rank = 0; rank < ranks_ && health(); ++rank) {
      const auto start = [&](int of) {
        return format::shareStart(gather.out->shape[1], gather.unit, of, ranks_);
      };
      const int64_t width = start(rank + 1) - start(rank);
      const float *part = rank == 0 ? own.data() : receivedFrom(rank, std::ssize(own)).data();
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(part + row * width, width, rowAt(*gather.out, row) + start(rank));
    }
  }

  Status health() const override { return lost_.status(); }
  void abandon(const Error &cause) override { lost_.set(cause); }

private:
  static constexpr float kNothing = 0;

  /// With one other rank.
  struct Transfer {
    std::span<const float> sent;
    std::span<float> received;
  };

  void check(int code) {
    if (code == MPI_SUCCESS)
      return;
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(code, text, &length);
    lost_.set(fail("rank {} cannot reach the others: {}", rank_, text));
  }

  /// Starts to send or to receive. The last piece is short, or empty.
  template <class Data>
  void post(int (*start)(Data *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *), auto items,
            int peer, Tag tag) {
    auto *data = items.data();
    const auto bytes = static_cast<int64_t>(items.size_bytes());
    const std::lock_guard lock(mutex_);
    for (int64_t first = 0; first <= bytes && health(); first += kMostBytesAtOnce)
      check(start(data + first / int64_t{sizeof *data},
                  static_cast<int>(lesser(kMostBytesAtOnce, bytes - first)), MPI_BYTE, peer, tag,
                  MPI_COMM_WORLD, &requests_.emplace_back(MPI_REQUEST_NULL)));
  }

  std::span<float> receivedFrom(int peer, int64_t count) {
    return std::span(received_).subspan((peer - (peer > rank_ ? 1 : 0)) * count, count);
  }

  /// With `count` above 0, up to so many floats from each go to receivedFrom().
  void exchange(const auto &transferWith, int64_t count) {
    received_.resize(std::max<size_t>(received_.size(), (ranks_ - 1) * count));
    // Each starts with its neighbour, so that not all send to one at once.
    for (int distance = 1; distance < ranks_; ++distance) {
      const int peer = (rank_ + distance) % ranks_;
      const Transfer transfer = transferWith(peer);
      if (const auto into = count > 0 ? receivedFrom(peer, count) : transfer.received;
          !into.empty())
        post(MPI_Irecv, into, peer, kValues);
      if (!transfer.sent.empty())
        post(MPI_Isend, transfer.sent, peer, kValues);
    }
    std::ignore = finishRequests(); // health() tells
  }

  void addInOrder(std::span<const float> own, std::span<float> out) {
    const auto termOf = [&](int rank) {
      return rank == rank_ ? own.data() : receivedFrom(rank, std::ssize(own)).data();
    };
    for (int rank = 1; rank < ranks_; ++rank) {
      const float *sum = rank == 1 ? termOf(0) : out.data();
      std::transform(sum, sum + own.size(), termOf(rank), out.begin(), std::plus());
    }
  }

  Status finishRequests() {
    const Status status = waitUntil([&](int *done) {
      return MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), done,
                         MPI_STATUSES_IGNORE);
    });
    requests_.clear();
    return status;
  }

  /// After a loss MPI is not called again, so it never touches a buffer that was left in its care.
  Status waitUntil(const auto &test) {
    const Clock::time_point start = Clock::now();
    for (int done = 0;;) {
      const Clock::time_point now = Clock::now();
      {
        const std::lock_guard lock(mutex_);
        ATTN_TRY(health());
        check(test(&done));
        if (done != 0)
          return health();
        listen(now);
      }
      if (const auto waited = now - start; waited > kSleepAfter)
        std::this_thread::sleep_for(std::min<Clock::duration>(waited / 1000, kLongestSleep));
      else if (waited > kSpin)
        std::this_thread::yield();
    }
  }

  void tellOthers(std::string_view text, Tag tag) {
    for (int peer = 0; peer < ranks_; ++peer)
      if (MPI_Request request = MPI_REQUEST_NULL;
          peer != rank_ && MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_BYTE, peer,
                                     tag, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
  }

  /// Takes one message of that kind, if any has come. Returns its sender, or else -1.
  int takeNotice(Tag tag, std::string &text) {
    int found = 0;
    MPI_Status status = {};
    check(MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, &status));
    if (found == 0)
      return -1;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    text.resize(bytes);
    check(MPI_Recv(text.data(), bytes, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE));
    return status.MPI_SOURCE;
  }

  /// Sends and takes heartbeats, if they are due. Whichever thread has the lock does it.
  void listen(Clock::time_point now) {
    if (now - heard_[rank_].load() < kBeat)
      return;
    tellOthers({}, kHeartbeat);
    std::string text;
    for (int peer = rank_; peer >= 0; peer = takeNotice(kHeartbeat, text))
      heard_[peer] = now;
    if (takeNotice(kFarewell, text) >= 0) {
      wasTold_ = true;
      lost_.set({text});
    }
  }

  /// Needs no lock, since Open MPI may block while it reports a broken connection.
  void checkSilence(Clock::time_point now, Clock::time_point resumed, Clock::duration longest) {
    const auto quietest = std::ranges::min_element(heard_, {}, [](auto &at) { return at.load(); });
    const std::chrono::duration<double> silence = now - std::max(quietest->load(), resumed);
    if (silence <= longest)
      return;
    const bool isDeaf = heard_[rank_].load() - quietest->load() < longest / 2;
    lost_.set(fail("rank {} has heard nothing from {} for {:.1f} s: a rank has ended, or a link is "
                   "down; start the job again",
                   rank_, isDeaf ? "the others" : fmt::format("rank {}", quietest - heard_.begin()),
                   silence.count()));
  }

  void watch() {
    Clock::time_point now = Clock::now();
    Clock::time_point resumed;
    Clock::time_point warned;
    for (; health(); std::this_thread::sleep_for(kBeat / 2)) {
      if (leaving_)
        return;
      const bool isContinued = wasContinued.exchange(false);
      // The others are not to blame if this process was stopped.
      if (const Clock::time_point before = std::exchange(now, Clock::now());
          now - before > kHurriedSilence)
        resumed = now;
      if (isContinued && now - resumed > kNotice)
        warned = now;
      if (const std::unique_lock lock(mutex_, std::try_to_lock); lock && health())
        listen(now);
      checkSilence(now, resumed,
                   now - warned < kNotice ? kHurriedSilence : Clock::duration(kSilence));
    }
    // Short enough for MPI to send it at once.
    const std::string cause = health().error().message.substr(0, 1024);
    if (!wasTold_ || rank_ == 0)
      report_(cause);
    std::thread([&] {
      if (const std::lock_guard lock(mutex_); !wasTold_)
        tellOthers(cause, kFarewell);
    }).detach();
    std::this_thread::sleep_for(rank_ == 0 ? kLastWords : 2 * kLastWords);
    _exit(1);
  }

  void (*report_)(std::string_view);
  int rank_ = 0;
  int ranks_ = 0;
  int localRank_ = 0;
  int localRanks_ = 0;
  std::vector<MPI_Request> requests_;
  std::vector<float> received_;
  LastingError lost_;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> wasTold_ = false;
  /// When each rank's last heartbeat was taken, and this one's sent.
  std::vector<std::atomic<Clock::time_point>> heard_;
  std::mutex mutex_; // guards MPI

  std::thread watcher_;
};

Result<std::unique_ptr<World>> join(void (*report)(std::string_view)) {
  // The threads that start here must leave signals to the program's own.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  int level = MPI_THREAD_SINGLE;
  std::unique_ptr<World> world;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level) == MPI_SUCCESS &&
      level >= MPI_THREAD_SERIALIZED)
    world = std::make_unique<MpiWorld>(report);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!world)
    return fail("MPI cannot start with MPI_THREAD_SERIALIZED; use one that was built with threads");
  return world;
}

} // namespace
} // namespace attnrt::mpi

extern "C" [[gnu::visibility("default")]] const attnrt::WorldPlugin attnrtWorldPlugin = {
    ATTNRT_VERSION, attnrt::mpi::join};
