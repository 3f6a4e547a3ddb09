// The part of a round in which pings still cross a NIC's link. A bandwidth test and a ping on one
// link would spoil each other's figures, so until its end the NIC neither starts a test nor serves
// one. It ends when the NIC has pinged every peer, and each peer that answered has pinged it.
#pragma once

#include <cstddef>
#include <set>

#include "simverbs/mesh/cluster.h"
#include "simverbs/task.h"

namespace simverbs::mesh {

class PingPhase {
 public:
  // A peer that is dead or late holds the phase up only until `latest_end`.
  void Begin(size_t peers, Time latest_end);
  // Once in a round for each peer, when our pings to it are over. If they were the last, the phase
  // ends at `latest_end` even if a peer has not pinged us, as it may be unable to.
  void OnPinged(Nic peer, bool has_passed, Time latest_end);
  void OnPingedBy(Nic peer);

  // It is in the past once the phase is over.
  Time end() const { return unpinged_peers_ == 0 && awaited_.empty() ? Time::min() : latest_end_; }

 private:
  size_t unpinged_peers_ = 0;
  Time latest_end_{};
  std::set<Nic> awaited_;
  // Those that have pinged us before we pinged them. With --every that may be a round earlier, as
  // the nodes' rounds do not begin together.
  std::set<Nic> early_;
};

}  // namespace simverbs::mesh
