// Where packets are being lost. A part that loses few of them spoils only some of the probes and
// flows that cross it, and which ones is a matter of chance. So a NIC with three bad pairs may be
// sound, and an uplink whose pairs are nearly all good may not be.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "blame.h"

namespace simverbs::mesh {

// A probe or a flow of the load that lost a packet, or all of them.
struct Loss {
  Nic from{};
  Nic to{};
  const LoadResult* flow = nullptr;  // The table's; null for a probe.
};

// A part of the cluster, and the losses that it explains.
struct LossSite {
  Suspect part{};  // Only its kind, and what that applies to. A path is a kPair.
  std::vector<Loss> losses{};
  // The pairs that losses in their own probes have made outliers or worse.
  std::set<std::pair<Nic, Nic>> spoiled_pairs{};
};

bool HaveANicInCommon(const Table& table, const std::vector<Loss>& losses);

// Whether the pair waited for a retransmission. A frozen host makes a probe wait as long, so the
// wait does not count if the counters of both NICs show that neither retransmitted.
bool LostAPacket(const Table& table, Nic from, Nic to);

// The likeliest sites of the losses that `blame` does not explain. Losses that are too few to
// point at one part are left at their paths.
std::vector<LossSite> LocateLosses(const Table& table, const Blame& blame,
                                   std::set<const LoadResult*> lossy_flows);

}  // namespace simverbs::mesh
