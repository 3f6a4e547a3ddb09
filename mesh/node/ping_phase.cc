#include "ping_phase.h"

#include <algorithm>

namespace simverbs::mesh {

void PingPhase::Begin(size_t peers, Time deadline, Duration grace) {
  unpinged_peers_ = peers;
  deadline_ = deadline;
  grace_ = grace;
  awaited_.clear();
}

void PingPhase::OnPinged(Nic peer, bool has_passed, Time now) {
  --unpinged_peers_;
  if (unpinged_peers_ == 0) deadline_ = std::min(deadline_, After(now, grace_));
  const bool was_early = early_.erase(peer) != 0;
  if (has_passed && !was_early) awaited_.insert(peer);
}

void PingPhase::OnPingedBy(Nic peer) {
  const bool was_awaited = awaited_.erase(peer) != 0;
  if (!was_awaited) early_.insert(peer);
}

}  // namespace simverbs::mesh
