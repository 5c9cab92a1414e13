#include "runtime/mpi/binding.h"

#include <hwloc.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

namespace attnrt::mpi {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap owned(hwloc_bitmap_t bitmap = hwloc_bitmap_alloc()) { return {bitmap, hwloc_bitmap_free}; }

bool userChoseBinding() {
  for (const char *name :
       {"OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"})
    if (const char *policy = std::getenv(name)) // NOLINT(concurrency-mt-unsafe): nothing sets any
      return !std::string_view(policy).starts_with("none");
  return false;
}

void bindIn(hwloc_topology_t topology, int localRank, int localRanks) {
  const Bitmap allowed = owned();
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_get_proc_cpubind(topology, getppid(), allowed.get(), HWLOC_CPUBIND_PROCESS) != 0 ||
      hwloc_topology_restrict(topology, allowed.get(), 0) != 0)
    return;
  hwloc_obj_t root = hwloc_get_root_obj(topology);
  std::vector<hwloc_cpuset_t> shares(localRanks);
  // No finer than cores, whose hardware threads share their units.
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  if (hwloc_distrib(topology, &root, 1, shares.data(), localRanks, depth, 0) != 0)
    return;
  const Bitmap nodes = owned();
  hwloc_cpuset_to_nodeset(topology, shares[localRank], nodes.get());
  if (hwloc_set_cpubind(topology, shares[localRank], HWLOC_CPUBIND_PROCESS) == 0 &&
      hwloc_bitmap_weight(nodes.get()) == 1)
    hwloc_set_membind(topology, nodes.get(), HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
  for (hwloc_cpuset_t share : shares)
    hwloc_bitmap_free(share);
}

} // namespace

void bindToShare(int localRank, int localRanks) {
  hwloc_topology_t topology = nullptr;
  if (userChoseBinding() || hwloc_topology_init(&topology) != 0)
    return;
  bindIn(topology, localRank, localRanks);
  hwloc_topology_destroy(topology);
}

} // namespace attnrt::mpi
