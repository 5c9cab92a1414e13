// The side of every rank but 0.

#include "runtime/api/ranks.h"
#include "runtime/backend/device.h"
#include "runtime/engine/executor.h"
#include "runtime/ranks/step_relay.h"
#include "runtime/support/boundary.h"
#include "runtime/support/errors.h"

#include <condition_variable>
#include <thread>

namespace attnrt {
namespace {

/// This rank's part of one of rank 0's engines.
class EnginePart {
public:
  explicit EnginePart(World &world) : world_(world) {}

  Status start(MessageReader &message, const std::string &adopted, const EngineOptions &own,
               MessageWriter &reply) {
    const auto order = message.take<EngineOrder>();
    std::string path;
    message.takeAll(path);
    ATTN_TRY(open(order.isAdopted ? adopted : path, order.identity));
    ATTN_ASSIGN(PlacingOptions options, resolve(own, *plan_));
    options.context = order.context;
    options.chunk = order.chunk;
    options.speculation = order.speculation;
    options.mayShortenContext = order.mayShortenContext;
    ATTN_ASSIGN(PlacedPlans placed, place(*plan_, nullptr, options));

    const Result<std::string> invitation = peerInvitationOf(placed.target);
    reply.putAll(roomOf(*plan_, placed))
        .putAll(invitation ? ""
                           : fmt::format("rank {}: {}", world_.rank(), invitation.error().message));
    device_ = placed.target.backend->device();
    ATTN_TRY(add(std::move(placed.target.backend), order.context));
    for (Placed &predictor : placed.predictors)
      ATTN_TRY(add(std::move(predictor.backend), order.context));
    return {};
  }

  Status joinPeers(MessageReader &message) {
    std::string invitation;
    message.takeAll(invitation);
    return device_->joinPeers(invitation, world_.rank(), world_.ranks());
  }

  void leavePeers() { device_->leavePeers(); }

  Status step(MessageReader &message) {
    Entry &entry = entries_.at(message.take<size_t>());
    ATTN_ASSIGN(StepOrder order, entry.receiver->read(message));
    order.step.collectives = &world_;
    return entry.executor->follow(order);
  }

private:
  struct Entry {
    std::unique_ptr<Executor> executor;
    std::unique_ptr<StepReceiver> receiver;
  };

  Status open(const std::string &path, uint64_t identity) {
    // Every plan has a rank 0, but another plan may have no part for this one.
    ATTN_ASSIGN(plan_, Plan::open(path));
    if (plan_->info().identity != identity)
      return fail("{} is not the plan that rank 0 has; copy that one to every host", path);
    ATTN_ASSIGN(plan_, Plan::open(path, world_.rank()));
    return {};
  }

  Status add(std::unique_ptr<Backend> backend, int64_t context) {
    Entry entry;
    ATTN_ASSIGN(entry.executor, Executor::create(*plan_, std::move(backend),
                                                 {.entry = entries_.size(), .context = context}));
    entry.receiver =
        std::make_unique<StepReceiver>(entry.executor->program().layers, entry.executor->backend());
    entries_.push_back(std::move(entry));
    return {};
  }

  World &world_;
  std::unique_ptr<Plan> plan_;
  std::vector<Entry> entries_;
  Device *device_ = nullptr;
};

/// Unless it is destroyed first. If only one rank fails to join, NCCL lets the others wait for
/// ever.
std::jthread abandonSoon(World &world, Error cause) {
  return std::jthread([&world, cause = std::move(cause)](const std::stop_token &stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, std::chrono::seconds(30), std::false_type());
    if (!stop.stop_requested())
      world.abandon(cause);
  });
}

} // namespace

Status Ranks::follow(const EngineOptions &options) {
  std::map<int32_t, EnginePart> engines;
  std::string received;
  MessageWriter reply;
  std::jthread deadline;
  while (true) {
    ATTN_TRY(world_->receive(0, received));
    deadline = {};
    MessageReader message(received);
    const auto command = message.take<Command>();
    wasDismissed_ = command == Command::Finish;
    if (wasDismissed_)
      return {};
    const auto engine = engines.try_emplace(message.take<int32_t>(), *world_).first;
    if (command == Command::Stop) {
      engines.erase(engine);
      continue;
    }
    EnginePart &part = engine->second;
    if (command == Command::LeavePeers) {
      part.leavePeers();
      continue;
    }
    reply.restart().putAll(std::string_view());
    const Status status = withoutExceptions([&] {
      return command == Command::Start  ? part.start(message, plan_, options, reply)
             : command == Command::Step ? part.step(message)
                                        : part.joinPeers(message);
    });
    // The others may be waiting for this rank in the midst of their steps.
    if (!status && command == Command::Step)
      world_->abandon(fail("rank {}: {}", world_->rank(), status.error().message));
    if (!status)
      reply.restart().putAll(status.error().message);
    ATTN_TRY(world_->send(0, reply.bytes()));
    if (!status && command == Command::JoinPeers)
      deadline = abandonSoon(*world_, fail("rank {}: {}; NCCL_SOCKET_IFNAME may have to name the "
                                           "hosts' network",
                                           world_->rank(), status.error().message));
  }
}

} // namespace attnrt
