#include "backend_sim/core/fabric.h"

#include <algorithm>
#include <utility>

#include "backend_sim/core/cm.h"
#include "backend_sim/core/format.h"
#include "backend_sim/core/transport.h"

namespace simverbs::sim {
namespace {

// How far ahead of the wire a device fetches payloads.
constexpr Duration kLookAhead = std::chrono::microseconds(1);
// Ethernet's header, checksum, preamble and gap.
constexpr uint32_t kLinkOverheadBytes = 38;
constexpr uint32_t kLongLine = 64;
constexpr Duration kTimeSlice = std::chrono::microseconds(500);

[[gnu::cold, gnu::noinline]] void Lose(Core& core, Packet& packet, const char* why) {
  core.Emit({.kind = Record::kPacketLost, .host = packet.source, .packet = &packet, .text = why});
  Release(core, packet);
}

Qp* FindQp(const Core& core, const Host& host, uint32_t number) {
  Qp* qp = core.qps.AtSlot(SlotOf(number) - kFirstQpNumber);
  return qp != nullptr && qp->number == number && qp->host == &host ? qp : nullptr;
}

[[gnu::flatten]] void Arrive(Core& core, Packet& packet) {
  if (packet.next != nullptr) core.ScheduleTraffic(packet.next->arrival, packet.next->arrival.when);
  if (packet.source->last_on_wire == &packet) packet.source->last_on_wire = nullptr;
  Host& host = *packet.route.destination;
  if (!host.reachable()) return Lose(core, packet, "the receiver is down");
  if (core.Wants(Record::kPacketArrived))
    core.Emit({.kind = Record::kPacketArrived, .host = &host, .packet = &packet});
  if (Qp* qp = FindQp(core, host, packet.destination_qp)) {
    if (qp->type == QpType::kDatagram) {
      if (packet.Is(kHasDeth)) OnDatagram(core, *qp, packet);
    } else if (qp->route.destination == packet.source && !packet.Is(kHasDeth)) {
      packet.Is(kIsResponse) ? OnResponse(core, *qp, packet) : OnRequest(core, *qp, packet);
    }
  } else if (packet.is_cm()) {
    OnCmMessage(core, packet);
  }
  Release(core, packet);
}

[[gnu::cold, gnu::noinline]] void AllocatePacket(Core& core) {
  core.free_packets = core.packets.emplace_back(std::make_unique_for_overwrite<Packet>()).get();
  core.free_packets->arrival.Bind<Arrive>(core.free_packets);
}

[[gnu::cold, gnu::noinline]] void Duplicate(Core& core, const Packet& packet, Time arrival) {
  Packet& copy = NewPacket(core, *packet.source, packet.route, packet.payload_bytes);
  static_cast<PacketHeader&>(copy) = packet;
  std::copy_n(packet.buffer.data(), packet.is_cm() ? sizeof(CmMessage) : packet.payload_bytes,
              copy.buffer.data());
  core.Emit(
      {.kind = Record::kPacketSent, .host = copy.source, .packet = &copy, .arrival = arrival});
  core.ScheduleTraffic(copy.arrival, arrival);
}

Duration TimeOnWire(const Packet& packet) {
  return Duration((packet.wire_bytes() + kLinkOverheadBytes) * packet.source->time_per_byte >>
                  kByteTimeShift);
}

// Keeps the sender's link busy with the packet, and says when that arrives.
Time TakeWire(const Core& core, const Packet& packet) {
  Host& host = *packet.source;
  host.link_free_at = std::max(host.link_free_at, core.now) + TimeOnWire(packet);
  return host.link_free_at + host.config.latency;
}

// Packets that follow each other on a wire are chained, and only the first has its timer set. So
// the event queue stays short however many are in flight.
void Launch(Core& core, Packet& packet, Time arrival) {
  Packet* ahead = std::exchange(packet.source->last_on_wire, &packet);
  if (ahead == nullptr || ahead->arrival.when > arrival)
    return core.ScheduleTraffic(packet.arrival, arrival);
  packet.arrival.when = arrival;
  ahead->next = &packet;
}

// Transmit, where a fault, an observer or an outage has a say.
[[gnu::noinline]] void TransmitWatched(Core& core, Packet& packet, Duration extra_delay) {
  Host& host = *packet.source;
  if (host.crashed || host.removed) return Release(core, packet);
  const Verdict verdict = core.injector != nullptr ? core.injector->OnPacket(packet) : Verdict{};
  const Time arrival = TakeWire(core, packet) + extra_delay + verdict.delay;
  if (!host.reachable()) return Lose(core, packet, "the sender is down");
  if (packet.route.destination == nullptr) return Lose(core, packet, "no host has that address");
  if (core.Wants(Record::kPacketSent))
    core.Emit({.kind = Record::kPacketSent, .host = &host, .packet = &packet, .arrival = arrival});
  if (verdict.drop) return Lose(core, packet, "dropped by a fault");
  Launch(core, packet, arrival);
  if (verdict.duplicate) Duplicate(core, packet, arrival + TimeOnWire(packet));
}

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

int CheckPath(const Core& core, const Host& host, const Path& path, const char* what) {
  const auto refuse = [&](const std::string& why, int error = EINVAL) {
    return core.Report(host, MisuseKind::kBadCall, std::string(what) + " " + why, error);
  };
  if (path.port != 1) return refuse(Format("names port %u; the device has only port 1", path.port));
  if (host.config.link_layer == LinkLayer::kEthernet) {
    if (!path.gid) return refuse("has no GID, which RoCE needs (is_global)");
    if (*path.gid == Gid{}) return refuse("has an all-zero GID, which RoCE cannot route to");
  }
  if (path.gid && path.source_gid_index >= host.gids.size())
    return refuse(Format("names source GID %u, which is empty", path.source_gid_index), ENODATA);
  return 0;
}

Route FindRoute(const Core& core, const Host& source, const Path& path) {
  Route route{.source_gid = &source.gids[path.gid ? path.source_gid_index : 0],
              .traffic_class = path.traffic_class,
              .hop_limit = path.hop_limit,
              .global = path.gid.has_value()};
  Host* host = nullptr;
  if (source.config.link_layer == LinkLayer::kInfiniBand) {
    route.framing_bytes = route.global ? 54 : 14;
    if (path.lid >= 1 && path.lid <= core.hosts.size()) host = core.hosts[path.lid - 1].get();
  } else {
    route.framing_bytes = IsMappedIpv4(*path.gid) ? 32 : 52;
    if (const auto found = core.hosts_by_address.find(*path.gid);
        found != core.hosts_by_address.end())
      host = found->second;
  }
  if (host == nullptr || host->config.link_layer != source.config.link_layer) return route;
  const auto gid =
      path.gid ? std::find(host->gids.begin(), host->gids.end(), *path.gid) : host->gids.begin();
  if (gid == host->gids.end()) return route;
  route.destination = host;
  route.destination_gid = &*gid;
  return route;
}

Route ReverseRoute(const Packet& packet) {
  Route route = packet.route;
  route.destination = packet.source;
  std::swap(route.source_gid, route.destination_gid);
  return route;
}

Packet& NewPacket(Core& core, Host& source, const Route& route, uint32_t payload_bytes) {
  assert(payload_bytes <= sizeof(Packet::buffer));
  if (core.free_packets == nullptr) AllocatePacket(core);
  Packet& packet = *core.free_packets;
  core.free_packets = std::exchange(packet.next, nullptr);
  static_cast<PacketHeader&>(packet) = {
      .source = &source, .route = route, .payload_bytes = payload_bytes};

  return packet;
}

void Release(Core& core, Packet& packet) {
  packet.next = core.free_packets;
  core.free_packets = &packet;
}

void Transmit(Core& core, Packet& packet, Duration extra_delay) {
  Host& host = *packet.source;
  if (core.injector != nullptr || core.Wants(Record::kPacketSent) || !host.reachable() ||
      packet.route.destination == nullptr)
    return TransmitWatched(core, packet, extra_delay);
  Launch(core, packet, TakeWire(core, packet) + extra_delay);
}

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
