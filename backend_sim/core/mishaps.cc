#include "backend_sim/core/mishaps.h"

#include "backend_sim/core/cm.h"
#include "backend_sim/core/transport.h"
#include "backend_sim/core/verbs.h"

namespace simverbs::sim {

void FlushQps(Core& core, Host& host, uint32_t qp_num) {
  core.qps.ForEach([&](Qp& qp) {
    if (qp.host == &host && (qp_num == 0 || qp.number == qp_num) && qp.state != QpState::kReset)
      FailQp(core, qp);
  });
}

void OverrunCqs(Core& core, Host& host, uint32_t qp_num) {
  core.qps.ForEach([&](Qp& qp) {
    if (qp.host != &host || (qp_num != 0 && qp.number != qp_num)) return;
    Overrun(core, *qp.send_side.cq);
    Overrun(core, *qp.receive_side.cq);
  });
}

void DisconnectIds(Core& core, Host& host, uint32_t qp_num) {
  core.cm_ids.ForEach([&](CmId& id) {
    if (id.host != &host || (qp_num != 0 && id.ours.qp_num != qp_num)) return;
    if (id.state != CmId::State::kEstablished && id.state != CmId::State::kRepSent) return;
    Disconnect(core, id);
  });
}

void RejectRequests(Core& core, Host& host) {
  host.reject_next = true;
  core.cm_ids.ForEach([&](CmId& id) {
    if (id.host != &host || id.state != CmId::State::kReqReceived) return;
    SendReject(core, id, kRejectByPeer);
    host.reject_next = false;
  });
}

void CutLink(Core& core, Host& host) {
  ++host.troubles;
  if (host.links_down++ == 0) core.Raise(host, nullptr, AsyncEvent::kPortError);
}

void RestoreLink(Core& core, Host& host) {
  --host.troubles;
  if (--host.links_down == 0) core.Raise(host, nullptr, AsyncEvent::kPortActive);
}

void RemoveDevice(Core& core, Host& host) {
  if (std::exchange(host.removed, true)) return;
  ++host.troubles;
  core.Raise(host, nullptr, AsyncEvent::kDeviceFatal);
  core.cm_ids.ForEach([&](CmId& id) {
    if (id.host == &host && !id.local.is_wildcard())
      RaiseCm(core, id, {.type = CmEventType::kDeviceRemoval});
  });
}

void Crash(Core& core, Host& host) {
  host.crashed = true;
  ++host.troubles;
  core.sink.OnActivity(host);
}

PortInfo QueryPort(const Host& host) {
  return {.state = host.links_down == 0 ? PortState::kActive : PortState::kDown,
          .link_layer = host.config.link_layer,
          .mtu_bytes = host.config.mtu_bytes,
          .max_message_bytes = host.config.max_message_bytes,
          .lid = host.lid,
          .qkey_violations = host.qkey_violations};
}

}  // namespace simverbs::sim
