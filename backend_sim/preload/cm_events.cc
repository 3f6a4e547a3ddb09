// librdmacm's event channels. A synchronous id has one of its own, which its calls wait on.
#include "backend_sim/core/cm.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// The new id takes after its listener as that is when the program reads the request.
void HandOverRequest(Guard& guard, Id& id, Id& listener) {
  CmTakeRequest(guard.core(), *id.ends[0]);
  id.raw.context = listener.raw.context;
  id.raw.ps = listener.raw.ps;
  id.raw.qp_type = listener.raw.qp_type;
  id.ends[0]->ack_timeout = id.ack_timeout = listener.ack_timeout;
  // Without descriptors for a channel of its own, it stays on the listener's.
  Migrate(guard, id, listener.synchronous ? nullptr : listener.channel);
}

}  // namespace

void Runtime::OnCmEvent(sim::CmId& end, const CmEvent& event) {
  auto& proxy = Make<CmEventProxy>(nullptr);
  rdma_cm_event& raw = proxy.raw;
  if (event.type == CmEventType::kConnectRequest) {
    proxy.payer = &As<Id>(*core.cm_ids.Find(end.listener));
    proxy.subject = &Make<Id>(nullptr, end);
    proxy.subject->ends = {&end};
    proxy.subject->channel = proxy.payer->channel;
    raw.listen_id = &proxy.payer->raw;
  } else {
    proxy.payer = proxy.subject = &As<Id>(end);
  }
  raw.id = &proxy.subject->raw;
  raw.event = static_cast<rdma_cm_event_type>(event.type);
  raw.status = event.status;
  const ConnectParams& peer = event.peer;
  proxy.private_data = peer.private_data;
  raw.param.conn = {peer.private_data.empty() ? nullptr : proxy.private_data.data(),
                    static_cast<uint8_t>(peer.private_data.size()),
                    peer.responder_reads,
                    peer.reads,
                    0,
                    peer.retries,
                    peer.rnr_retries,
                    0,
                    peer.qp_num};
  proxy.payer->channel->events.Push(&proxy);
}

CmChannel* OpenCmChannel(Guard& guard) {
  auto& channel = guard->Make<CmChannel>(nullptr);
  if (const int error = channel.events.Open()) {
    guard->Retire(channel);
    return Null(error);
  }
  channel.raw.fd = channel.events.fd();
  return &channel;
}

void CloseCmChannel(Guard& guard, CmChannel& channel) {
  channel.events.Close();
  guard->Retire(channel);
}

int Migrate(Guard& guard, Id& id, CmChannel* channel) {
  CmChannel* to = channel != nullptr ? channel : OpenCmChannel(guard);
  if (to == nullptr) return errno;
  CmChannel* from = std::exchange(id.channel, to);
  id.raw.channel = &to->raw;
  if (from == to) return 0;
  if (from != nullptr) {
    const auto moves = [&](const CmEventProxy* event) { return event->payer == &id; };
    for (CmEventProxy* event : from->events.Extract(moves)) {
      if (event->subject != &id) Migrate(guard, *event->subject, to);
      to->events.Push(event);
    }
    if (id.synchronous) CloseCmChannel(guard, *from);
  }
  id.synchronous = channel == nullptr;
  return 0;
}

int Acknowledge(Guard& guard, rdma_cm_event* raw) {
  auto* event = guard->Find<CmEventProxy>(raw);
  if (event == nullptr) return EINVAL;
  --event->payer->unacknowledged;
  guard->Retire(*event);
  return 0;
}

int Complete(rdma_cm_id* raw) {
  {
    Guard guard;
    const auto* id = guard->Find<Id>(raw);
    if (id == nullptr || !id->synchronous) return 0;
    if (raw->event != nullptr) Acknowledge(guard, std::exchange(raw->event, nullptr));
  }
  if (rdma_get_cm_event(raw->channel, &raw->event) != 0) return -1;
  return MinusOne(raw->event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED
                                                              : std::abs(raw->event->status));
}

extern "C" {

rdma_event_channel* rdma_create_event_channel() {
  Guard guard;
  CmChannel* channel = OpenCmChannel(guard);
  return channel != nullptr ? &channel->raw : nullptr;
}

void rdma_destroy_event_channel(rdma_event_channel* raw) {
  Guard guard;
  auto* channel = guard->Find<CmChannel>(raw);
  if (channel == nullptr) return;
  // Its ids go on, each on a channel of its own, so that they can still be destroyed.
  for (Id* id : guard->All<Id>()) {
    if (id->channel != channel || id->raw.channel == nullptr) continue;
    guard.core().Report(*guard.core().hosts[0], sim::MisuseKind::kInUse,
                        "event channel destroyed while a CM id uses it");
    if (Migrate(guard, *id, nullptr) != 0) return;
  }
  CloseCmChannel(guard, *channel);
}

int rdma_get_cm_event(rdma_event_channel* raw, rdma_cm_event** out) {
  if (out == nullptr) return MinusOne(EINVAL);
  return ReadEvent<CmChannel>(raw, [&](Guard& guard, CmEventProxy* event) {
    if (event->subject != event->payer) HandOverRequest(guard, *event->subject, *event->payer);
    Refresh(guard, *event->subject);
    ++event->payer->unacknowledged;
    *out = &event->raw;
  });
}

int rdma_ack_cm_event(rdma_cm_event* raw) {
  Guard guard;
  return MinusOne(Acknowledge(guard, raw));
}

int rdma_migrate_id(rdma_cm_id* raw, rdma_event_channel* raw_channel) {
  Guard guard;
  auto* id = guard->Find<Id>(raw);
  auto* channel = raw_channel != nullptr ? guard->Find<CmChannel>(raw_channel) : nullptr;
  if (id == nullptr || (channel == nullptr && (raw_channel != nullptr || id->synchronous)))
    return MinusOne(EINVAL);
  if (raw->event != nullptr) Acknowledge(guard, std::exchange(raw->event, nullptr));
  return MinusOne(Migrate(guard, *id, channel));
}

}  // extern "C"
}  // namespace simverbs::preload
