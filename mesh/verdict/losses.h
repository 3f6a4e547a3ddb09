// Where packets are being lost. A part that loses few of them spoils only some of the probes and
// flows that cross it, and which ones is a matter of chance. So a NIC with three bad pairs may be
// sound, and an uplink whose pairs are nearly all good may not be.
#pragma once

#include <cstdint>
#include <vector>

#include "blame.h"

namespace simverbs::mesh {

// A probe or a flow of the load that lost a packet.
struct Loss {
  Nic from{};
  Nic to{};
  const LoadResult* flow = nullptr;  // The table's; null for a probe.
};

// A part of the cluster, and the losses that it explains.
struct LossSite {
  // From the narrowest to the broadest.
  enum class Kind { kPath, kNic, kNode, kUplinks, kSwitch, kAllUplinks, kRail, kFabric };

  Kind kind = Kind::kPath;
  Nic nic{};                         // For a NIC, or with only its node or its rail, for those.
  std::vector<uint32_t> switches{};  // For a switch, and for uplinks as UplinksOf takes them.
  std::vector<Loss> losses{};
};

// Whether a pair that lost a packet there is an outlier or worse, and so needs a suspect anyway.
bool HasATroubledPair(const Table& table, const LossSite& site);

// Whether the pair waited for a retransmission. A frozen host makes a probe wait as long, so the
// wait does not count if the counters of both NICs show that neither retransmitted.
bool LostAPacket(const Table& table, Nic from, Nic to);

// The likeliest sites of the losses that `blame` does not explain. Losses that are too few to
// point at one part are left at their paths.
std::vector<LossSite> LocateLosses(const Table& table, const Blame& blame);

}  // namespace simverbs::mesh
