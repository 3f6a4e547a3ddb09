// What faults do to a host, and to one work request.
#include <algorithm>
#include <span>
#include <vector>

#include "cm/cm.h"
#include "hca/hca.h"

namespace simverbs::sim {
namespace {

// A `qp_num` of 0 means all of the host's queue pairs.
template <typename Visit>
void ForEachQp(const Host& host, uint32_t qp_num, Visit visit) {
  host.core.qps.ForEach([&](Qp& qp) {
    if (qp.host == &host && (qp_num == 0 || qp.number == qp_num)) visit(qp);
  });
}

template <typename Visit>
void ForEachCmId(const Host& host, Visit visit) {
  host.core.cm_ids.ForEach([&](CmId& id) {
    if (id.host == &host) visit(id);
  });
}

bool IsConnectedThrough(const CmId& id, uint32_t qp_num) {
  if (qp_num != 0 && id.ours.qp_num != qp_num) return false;
  return id.state == CmState::kEstablished || id.state == CmState::kRepSent;
}

// As when the IPv4 address is removed and added again. Linux takes the old entries out of the
// adapter at once, so whatever sends from them falls silent. It does not reuse their places while
// they are referred to (del_gid, in cache.c), so the address comes back at other indexes.
void MoveIpv4Gids(Host& host) {
  const Gid address = host.addresses[0];
  const std::vector<GidEntry> before = host.source_gids;
  uint8_t free_index = 0;
  for (GidEntry& entry : host.source_gids) {
    if (entry.gid != address) continue;
    while (GidAt(before, free_index) != nullptr) ++free_index;
    entry.index = free_index++;
  }
  std::ranges::sort(host.source_gids, {}, &GidEntry::index);
  host.gids = host.source_gids;
  ++host.gid_changes;

  const auto silence = [&](Route& route) {
    if (route.source_gid != address) return false;
    route.destination = kNoHost;
    route.multicast = false;
    return true;
  };
  ForEachQp(host, 0, [&](Qp& qp) {
    if (silence(qp.header.route)) qp.trouble.OnSourceGidLost();
  });
  host.core.ahs.ForEach([&](Ah& ah) {
    if (ah.host == &host) silence(ah.route);
  });
}

}  // namespace

bool Core::HasQps(HostIndex host, uint32_t qp_num) const {
  bool found = false;
  ForEachQp(*state_->hosts[host], qp_num, [&](const Qp& /*qp*/) { found = true; });
  return found;
}

bool Core::HasConnections(HostIndex host, uint32_t qp_num) const {
  bool found = false;
  ForEachCmId(*state_->hosts[host],
              [&](const CmId& id) { found = found || IsConnectedThrough(id, qp_num); });
  return found;
}

void Core::FlushQps(HostIndex host, uint32_t qp_num) {
  ForEachQp(*state_->hosts[host], qp_num, [](Qp& qp) {
    if (qp.state != QpState::kReset) FailQp(qp);
  });
}

void Core::OverrunCqs(HostIndex host, uint32_t qp_num) {
  ForEachQp(*state_->hosts[host], qp_num, [](const Qp& qp) {
    for (Cq* cq : {qp.send_feed.cq, qp.receive_feed.cq}) {
      if (cq != nullptr) Overrun(*cq);
    }
  });
}

void Core::DisconnectIds(HostIndex host, uint32_t qp_num) {
  ForEachCmId(*state_->hosts[host], [&](CmId& id) {
    if (!IsConnectedThrough(id, qp_num)) return;
    // A program that moves its queue pair itself would have failed it before it disconnected.
    if (id.qp == 0 && id.ours.qp_num != 0) FlushQps(host, id.ours.qp_num);
    Disconnect(id);
  });
}

void Core::RejectRequests(HostIndex index) {
  Host& host = *state_->hosts[index];
  host.reject_next = true;
  ForEachCmId(host, [&](CmId& id) {
    if (id.state != CmState::kReqReceived) return;
    SendReject(id, kRejectByPeer);
    host.reject_next = false;
  });
}

void Core::CutLink(HostIndex index) {
  Host& host = *state_->hosts[index];
  host.down = true;
  if (++host.links_down == 1) Raise(host, {}, AsyncEvent::kPortError);
}

void Core::RestoreLink(HostIndex index) {
  Host& host = *state_->hosts[index];
  if (--host.links_down != 0) return;
  host.down = host.dead();
  host.link_restored_at = NowAt(host);
  Raise(host, {}, AsyncEvent::kPortActive);
}

void Core::ChangeGids(HostIndex index) {
  Host& host = *state_->hosts[index];
  if (host.is_roce() && !host.nic.iwarp) MoveIpv4Gids(host);
  Raise(host, {}, AsyncEvent::kGidChange);
}

void Core::RemoveDevice(HostIndex index) {
  Host& host = *state_->hosts[index];
  if (host.removed) return;
  host.removed = host.down = true;
  Raise(host, {}, AsyncEvent::kDeviceFatal);
  ForEachCmId(host, [](CmId& id) {
    if (!id.local.is_wildcard()) RaiseCm(id, {.type = CmEventType::kDeviceRemoval});
  });
}

void Core::Crash(HostIndex index) {
  Host& host = *state_->hosts[index];
  host.crashed = host.down = true;
  state_->sink.OnCrash(index);
}

void Core::Pause(HostIndex index, Time until) {
  Host& host = *state_->hosts[index];
  host.paused_until = std::max(host.paused_until, until);
}

void Core::Transmit(const Packet& packet) {
  Packet& pooled = state_->fabric.NewPacket(packet, packet.payload_bytes);
  pooled.buffer = packet.buffer;
  state_->hosts[packet.source]->arbiter.Send(pooled);
}

void Core::NoteFault(HostIndex host, const Rule& rule) {
  state_->recorder.Emit<record::FaultFired>(host, rule);
}

[[gnu::cold, gnu::noinline]] void Tamper::Apply(uint64_t offset, std::span<std::byte> data) const {
  // Unsigned wrap-around puts positions before `offset` out of range too.
  for (const Patch& patch : patches) {
    for (size_t i = 0; i < patch.bytes.size(); ++i) {
      const uint64_t at = patch.offset + i - offset;
      if (at >= data.size()) continue;
      data[at] = patch.bytes[i];
      *patch.applied = true;
    }
  }
  if (!flip) return;
  const uint64_t at = flip->bit / 8 - offset;
  if (at >= data.size()) return;
  data[at] ^= std::byte{1} << (flip->bit % 8);
  *flip->applied = true;
}

}  // namespace simverbs::sim
