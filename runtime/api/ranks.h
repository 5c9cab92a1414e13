#pragma once

#include "runtime/api/placing.h"
#include "runtime/engine/other_ranks.h"
#include "runtime/ranks/message.h"
#include "runtime/ranks/world.h"

// Running a sharded plan. Rank 0 has the engine, and the other ranks only run its steps.
namespace attnrt {

/// This process as one of those that mpirun has started. There is at most one.
class Ranks {
public:
  /// Null unless mpirun has started several. Call it before any thread is started; `report` prints
  /// why the process ends when a rank is lost.
  static Result<std::unique_ptr<Ranks>> join(void (*report)(std::string_view));
  static Ranks *current();

  /// Rank 0 lets the others end. Another that leaves before that ends them all.
  ~Ranks();

  World &world() const { return *world_; }

  /// Says which plan this rank was started with. Rank 0 refuses one for another number of ranks.
  Status adopt(const std::string &plan);

  /// On the other ranks: serves rank 0 until that ends. Of the options, only those that choose
  /// processors and memory count.
  Status follow(const EngineOptions &options);

private:
  friend class Followers;
  explicit Ranks(std::unique_ptr<World> world);

  std::unique_ptr<World> world_;
  std::string plan_;
  int32_t engines_ = 0;
  bool wasDismissed_ = false;
};

/// What rank 0 tells the others when an engine is created, before its plan's path.
struct EngineOrder {
  uint64_t identity = 0;
  /// They were started with that plan too, perhaps under another path.
  bool isAdopted = false;
  bool speculation = false;
  bool mayShortenContext = false;
  int64_t context = 0;
  int64_t chunk = 0;
};

/// What a rank has room for, in one of a plan's programs.
struct Room {
  int64_t context = 0;
  int64_t chunk = 0;
  double cachedTokens = 0;
};

/// For each program that is in use, from the model's own on.
std::vector<Room> roomOf(const Plan &plan, PlacedPlans &placed);

/// What the rank's GPU needs to join the others', if it has all the layers.
Result<std::string> peerInvitationOf(const Placed &placed);

/// One engine's other ranks.
class Followers {
public:
  /// They start to load their parts. Refuses a process that is not rank 0 of as many as the plan
  /// has.
  static Result<std::unique_ptr<Followers>> start(const Plan &plan, const PlacingOptions &options);
  ~Followers();

  /// Waits for them, reduces the sizes to what all have room for, and lets GPUs find each other.
  Status agree(const Plan &plan, PlacedPlans &placed);

  /// For the executor of that entry, which has this backend. This must outlive the result.
  std::unique_ptr<OtherRanks> of(const Plan &plan, size_t entry, Backend &backend);

private:
  friend class EntryFollowers;
  Followers(World &world, int32_t engine) : world_(world), engine_(engine) {}

  MessageWriter &begin(Command command);
  /// Takes each rank's reply, and passes what follows its status to `read`. Gives the first
  /// failure.
  Status collect(const std::function<void(MessageReader &)> &read = {});
  Status joinPeers(Placed &placed, std::string objection);

  World &world_;
  int32_t engine_;
  bool owesReplies_ = false;
  MessageWriter message_;
  std::string reply_;
};

} // namespace attnrt
