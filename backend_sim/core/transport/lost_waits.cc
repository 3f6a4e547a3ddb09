#include "transport/lost_waits.h"

#include "hca/hca.h"

namespace simverbs::sim {
namespace {

void HurryCmId(State& core, uint32_t handle) {
  CmId* id = core.cm_ids.Find(handle);
  if (id == nullptr || !id->timer.pending()) return;
  const bool resends = id->state == CmState::kReqSent || id->state == CmState::kRepSent ||
                       id->state == CmState::kDreqSent;
  const Time soon = core.clock.now() + kHurriedRetryWait;
  if (resends && soon < id->timer.when) core.clock.Schedule(id->timer, soon);
}

}  // namespace

void HurryRetryOf(State& core, const Packet& packet) {
  if (!core.skips_retry_waits) return;
  if (packet.is_cm()) {
    // A question is sent again by its sender, and an answer only when it is asked for again.
    HurryCmId(core, packet.cm().sender_id);
    HurryCmId(core, packet.cm().receiver_id);
    return;
  }
  const bool is_response = packet.Is(kIsResponse);
  const HostIndex host = is_response ? packet.route.destination : packet.source;
  if (host == kNoHost) return;
  Qp* qp = QpByNumber(*core.hosts[host], is_response ? packet.destination_qp : packet.source_qp);
  if (qp != nullptr && qp->transport->reliable) qp->requester.Hurry();
}

}  // namespace simverbs::sim
