#pragma once

namespace attnrt::mpi {

/// Binds this process to its share of the cores that its launcher may use: a NUMA node, if the
/// machine has a rank for each. Its memory then comes from that node first.
///
/// It does nothing if the user told mpirun how to bind. mpirun's own default is one core a rank.
void bindToShare(int localRank, int localRanks);

} // namespace attnrt::mpi
