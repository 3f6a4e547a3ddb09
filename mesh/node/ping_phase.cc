#include "ping_phase.h"

#include <algorithm>

namespace simverbs::mesh {

void PingPhase::Begin(size_t peers, Time latest_end) {
  unpinged_peers_ = peers;
  latest_end_ = latest_end;
  awaited_.clear();
}

void PingPhase::OnPinged(Nic peer, bool has_passed, Time latest_end) {
  --unpinged_peers_;
  if (unpinged_peers_ == 0) latest_end_ = std::min(latest_end_, latest_end);
  const bool was_early = early_.erase(peer) != 0;
  if (has_passed && !was_early) awaited_.insert(peer);
}

void PingPhase::OnPingedBy(Nic peer) {
  const bool was_awaited = awaited_.erase(peer) != 0;
  if (!was_awaited) early_.insert(peer);
}

}  // namespace simverbs::mesh
