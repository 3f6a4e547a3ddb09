// The part of a round in which pings still cross a NIC's link. A bandwidth test and a ping on one
// link would spoil each other's figures, so the NIC's tests wait for the end of this phase. It ends
// when the NIC has pinged every peer, and each peer that answered has pinged it.
//
// It is not thread-safe. NodeState owns it, and holds its lock for each call.
#pragma once

#include <cstddef>
#include <set>

#include "simverbs/mesh/cluster.h"
#include "simverbs/task.h"

namespace simverbs::mesh {

class PingPhase {
 public:
  // A peer may be dead, late, or unable to reach us. So the phase also ends at `deadline`, or
  // `grace` after our own last ping, whichever is first.
  void Begin(size_t peers, Time deadline, Duration grace);
  // Call it once in a round for each peer, when our pings to it are over.
  void OnPinged(Nic peer, bool has_passed, Time now);
  void OnPingedBy(Nic peer);

  // It is in the past once the phase is over.
  Time end() const { return unpinged_peers_ == 0 && awaited_.empty() ? Time::min() : deadline_; }

 private:
  size_t unpinged_peers_ = 0;
  Time deadline_{};
  Duration grace_{};
  std::set<Nic> awaited_;
  // The peers that have pinged us before we pinged them. With --every that may be a round earlier,
  // as the nodes' rounds do not begin together.
  std::set<Nic> early_;
};

}  // namespace simverbs::mesh
