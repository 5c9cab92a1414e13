// Rank 0's side.

#include "runtime/api/ranks.h"

#include "runtime/api/plugins.h"
#include "runtime/backend/device.h"
#include "runtime/ranks/step_relay.h"
#include "runtime/support/errors.h"

#include <cstdlib>

namespace attnrt {
namespace {

Ranks *currentRanks = nullptr;

/// As Open MPI's launcher says it, and MPICH's.
bool isOneOfSeveral() {
  for (const char *name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (const char *count = std::getenv(name)) // NOLINT(concurrency-mt-unsafe): none is started
      return std::string_view(count) != "1";
  return false;
}

Status checkCount(const PlanInfo &plan, int started) {
  if (plan.ranks == started)
    return {};
  if (started == 1)
    return fail("{} is sharded over {} ranks; start attn-rt or attn-serve with mpirun -n {}, or "
                "compile it again without --ranks",
                plan.path, plan.ranks, plan.ranks);
  return fail("{} is for {} rank{}, but mpirun started {}; use mpirun -n {}, or compile it again "
              "with --ranks {}",
              plan.path, plan.ranks, plan.ranks == 1 ? "" : "s", started, plan.ranks, started);
}

Placed &entryOf(PlacedPlans &placed, size_t entry) {
  return entry == 0 ? placed.target : placed.predictors[entry - 1];
}

} // namespace

Result<std::unique_ptr<Ranks>> Ranks::join(void (*report)(std::string_view)) {
  if (!isOneOfSeveral())
    return std::unique_ptr<Ranks>();
  ATTN_ASSIGN(const WorldPlugin *plugin, mpiPlugin());
  ATTN_ASSIGN(std::unique_ptr<World> world, plugin->join(report));
  return std::unique_ptr<Ranks>(new Ranks(std::move(world)));
}

Ranks *Ranks::current() { return currentRanks; }

Ranks::Ranks(std::unique_ptr<World> world) : world_(std::move(world)) { currentRanks = this; }

Ranks::~Ranks() {
  currentRanks = nullptr;
  std::string next;
  if (world_->rank() == 0)
    std::ignore = world_->broadcast(MessageWriter().put(Command::Finish).bytes());
  else if (!wasDismissed_ && world_->receive(0, next) &&
           MessageReader(next).take<Command>() != Command::Finish)
    world_->abandon(fail("rank {} could not start", world_->rank()));
}

Status Ranks::adopt(const std::string &plan) {
  plan_ = plan;
  if (world_->rank() != 0)
    return {};
  ATTN_ASSIGN(const std::unique_ptr<Plan> opened, Plan::open(plan));
  return checkCount(opened->info(), world_->ranks());
}

std::vector<Room> roomOf(const Plan &plan, PlacedPlans &placed) {
  std::vector<Room> rooms;
  for (size_t entry = 0; entry <= placed.predictors.size(); ++entry) {
    const Placed &own = entryOf(placed, entry);
    const double contexts = static_cast<double>(own.cacheBytes) /
                            contextBytes(plan.program(entry), own, placed.context);
    rooms.push_back({placed.context, own.chunk, contexts * static_cast<double>(placed.context)});
  }
  return rooms;
}

Result<std::string> peerInvitationOf(const Placed &placed) {
  if (placed.backend->device() == nullptr ||
      placed.placement->deviceLayers < placed.placement->layers)
    return fail("it has layers on the CPU");
  return placed.backend->device()->peerInvitation();
}

class EntryFollowers final : public OtherRanks {
public:
  EntryFollowers(Followers &followers, const Plan &plan, size_t entry, Backend &backend)
      : followers_(followers), world_(followers.world_), entry_(entry),
        sender_(plan.program(entry).layers, backend) {}

  Collectives &collectives() override { return world_; }

  void announce(const StepOrder &order) override {
    if (std::exchange(followers_.owesReplies_, true))
      world_.abandon({"rank 0 left a step unfinished"});
    MessageWriter &message = followers_.begin(Command::Step).put(entry_);
    sender_.write(order, message);
    std::ignore = world_.broadcast(message.bytes()); // collect() tells
  }

  Status collect(const Status &own) override {
    if (const Status all = own ? followers_.collect() : own; !all)
      world_.abandon(all.error());
    return world_.health();
  }

  Status health() const override { return world_.health(); }

private:
  Followers &followers_;
  World &world_;
  size_t entry_;
  StepSender sender_;
};

Result<std::unique_ptr<Followers>> Followers::start(const Plan &plan,
                                                    const PlacingOptions &options) {
  Ranks *ranks = Ranks::current();
  ATTN_TRY(checkCount(plan.info(), ranks != nullptr ? ranks->world().ranks() : 1));
  std::unique_ptr<Followers> followers(new Followers(ranks->world(), ranks->engines_++));
  const EngineOrder order = {.identity = plan.info().identity,
                             .isAdopted = plan.info().path == ranks->plan_,
                             .speculation = options.speculation,
                             .mayShortenContext = options.mayShortenContext,
                             .context = options.context,
                             .chunk = options.chunk};
  ATTN_TRY(ranks->world().broadcast(
      followers->begin(Command::Start).put(order).putAll(plan.info().path).bytes()));
  followers->owesReplies_ = true;
  return followers;
}

Followers::~Followers() {
  if (owesReplies_)
    std::ignore = collect();
  std::ignore = world_.broadcast(begin(Command::Stop).bytes());
}

MessageWriter &Followers::begin(Command command) {
  return message_.restart().put(command).put(engine_);
}

Status Followers::collect(const std::function<void(MessageReader &)> &read) {
  owesReplies_ = false;
  Status first;
  std::string failure;
  for (int rank = 1; rank < world_.ranks(); ++rank) {
    ATTN_TRY(world_.receive(rank, reply_));
    MessageReader reply(reply_);
    reply.takeAll(failure);
    if (failure.empty() && read)
      read(reply);
    else if (!failure.empty() && first)
      first = fail("rank {}: {}", rank, failure);
  }
  return first;
}

Status Followers::agree(const Plan &plan, PlacedPlans &placed) {
  const std::vector<Room> own = roomOf(plan, placed);
  std::vector<Room> least = own;
  std::string objection;
  ATTN_TRY(collect([&](MessageReader &reply) {
    std::vector<Room> rooms;
    reply.takeAll(rooms);
    for (size_t entry = 0; entry < rooms.size(); ++entry)
      least[entry] = {lesser(least[entry].context, rooms[entry].context),
                      lesser(least[entry].chunk, rooms[entry].chunk),
                      std::min(least[entry].cachedTokens, rooms[entry].cachedTokens)};
    if (objection.empty())
      reply.takeAll(objection);
  }));
  for (size_t entry = 0; entry < own.size(); ++entry) {
    Placed &sizes = entryOf(placed, entry);
    sizes.chunk = least[entry].chunk;
    sizes.cacheBytes = static_cast<int64_t>(static_cast<double>(sizes.cacheBytes) *
                                            (least[entry].cachedTokens / own[entry].cachedTokens));
  }
  std::optional<Placement> &placement = placed.target.placement;
  if (placement && least[0].context < placed.context)
    placement->shortenedContext = least[0].context;
  placed.context = least[0].context;
  return placement ? joinPeers(placed.target, objection) : Status();
}

Status Followers::joinPeers(Placed &placed, std::string objection) {
  const Result<std::string> invitation = peerInvitationOf(placed);
  if (!invitation)
    objection = "rank 0: " + invitation.error().message;
  if (objection.empty()) {
    Device &device = *placed.backend->device();
    ATTN_TRY(world_.broadcast(begin(Command::JoinPeers).putAll(*invitation).bytes()));
    const Status own = device.joinPeers(*invitation, 0, world_.ranks());
    if (const Status others = collect(); !own || !others) {
      objection = (own ? others : own).error().message;
      device.leavePeers();
      ATTN_TRY(world_.broadcast(begin(Command::LeavePeers).bytes()));
    }
  }
  placed.placement->peers = objection.empty() ? "their GPUs exchange sums through NCCL"
                                              : "sums pass through the CPU and MPI; " + objection;
  return {};
}

std::unique_ptr<OtherRanks> Followers::of(const Plan &plan, size_t entry, Backend &backend) {
  return std::make_unique<EntryFollowers>(*this, plan, entry, backend);
}

} // namespace attnrt
