#pragma once

#include "attnrt/result.h"
#include "runtime/backend/collectives.h"

#include <memory>
#include <string>
#include <string_view>

namespace attnrt {

/// The processes that mpirun has started together. A plug-in implements it.
///
/// It watches the other ranks on a thread of its own. Once one is lost, every call returns at once,
/// and soon afterwards it reports why and ends this process.
class World : public Collectives {
public:
  /// Waits for the other ranks to leave too.
  virtual ~World() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;
  /// The same among those of this machine.
  virtual int localRank() const = 0;
  virtual int localRanks() const = 0;

  /// To each other rank, which receives it.
  virtual Status broadcast(std::string_view message) = 0;
  virtual Status send(int rank, std::string_view message) = 0;
  /// A long wait takes next to no processor time.
  virtual Status receive(int rank, std::string &message) = 0;

  // Any thread may call these.

  virtual Status health() const = 0;
  /// As if a rank were lost, for that reason.
  virtual void abandon(const Error &cause) = 0;
};

/// The MPI plug-in's one export is `const WorldPlugin attnrtWorldPlugin`.
struct WorldPlugin {
  /// The plug-in and the runtime share C++ types, so they must be of one version.
  const char *version;
  /// Call it before any thread is started, since it binds the process to its share of the cores.
  /// `report` prints the last words.
  Result<std::unique_ptr<World>> (*join)(void (*report)(std::string_view));
};

} // namespace attnrt
