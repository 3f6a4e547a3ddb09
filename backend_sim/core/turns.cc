// The line in which a host's queue pairs wait for their turns on its link.
#include <utility>

#include "backend_sim/core/fabric.h"
#include "backend_sim/core/transport.h"

namespace simverbs::sim {
namespace {

// How far ahead of the wire a device fetches payloads.
constexpr Duration kLookAhead = std::chrono::microseconds(1);
constexpr uint32_t kLongLine = 64;
constexpr Duration kTimeSlice = std::chrono::microseconds(500);

// A device with thousands of busy queue pairs stays a while with those whose state it has at hand,
// and so does this: where the line is long, a QP's doorbells go to its front for one time slice,
// and the next to its back. Strict turns would miss the processor's caches on every packet.
bool JumpsLine(Host& host, Qp& qp, Time now) {
  if (host.waiting < kLongLine) return false;
  if (qp.slice_ends == Time::zero()) qp.slice_ends = now + kTimeSlice;
  if (now >= qp.slice_ends) {
    qp.slice_ends = Time::zero();
    return false;
  }
  ++host.waiting;
  qp.ready = true;
  qp.next_ready = std::exchange(host.first_ready, &qp);
  return true;
}

void JoinLine(Host& host, Qp& qp) {
  ++host.waiting;
  qp.ready = true;
  qp.next_ready = nullptr;
  (host.first_ready == nullptr ? host.first_ready : host.last_ready->next_ready) = &qp;
  host.last_ready = &qp;
}

}  // namespace

void RequestLink(Core& core, Qp& qp) {
  if (qp.ready) return;
  Host& host = *qp.host;
  if (!JumpsLine(host, qp, core.now)) JoinLine(host, qp);
  if (host.transmit.pending()) return;
  // The time from a doorbell to the fetch of the request, in which a buffer can still be spoilt.
  const Duration doorbell(100 + host.doorbell_random.Jitter());
  core.ScheduleTraffic(host.transmit, core.now + doorbell);
}

void LeaveLink(Qp& qp) {
  if (!qp.ready) return;
  qp.ready = false;
  Host& host = *qp.host;
  --host.waiting;
  Qp* previous = nullptr;
  for (Qp* at = host.first_ready; at != &qp; at = at->next_ready) previous = at;
  (previous == nullptr ? host.first_ready : previous->next_ready) = qp.next_ready;
  if (host.last_ready == &qp) host.last_ready = previous;
}

[[gnu::flatten]] void ServeLink(Core& core, Host& host) {
  while (host.first_ready != nullptr && (host.reachable() || !(host.crashed || host.removed))) {
    if (host.link_free_at > core.now + kLookAhead)
      return core.ScheduleTraffic(host.transmit, host.link_free_at);
    Qp& qp = *host.first_ready;
    host.first_ready = qp.next_ready;
    --host.waiting;
    qp.ready = false;
    bool more = false;
    if (qp.type == QpType::kDatagram) {
      more = SendNextDatagram(core, qp);
    } else {
      if (!qp.responder.replies.empty()) more = SendNextReply(core, qp);
      more = SendNextRequest(core, qp) || more;
    }
    if (more && !qp.ready) JoinLine(host, qp);
  }
}

}  // namespace simverbs::sim
