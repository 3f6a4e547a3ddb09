#include "backend_sim/core/fabric.h"

#include <algorithm>
#include <utility>

#include "backend_sim/core/cm.h"
#include "backend_sim/core/transport.h"

namespace simverbs::sim {
namespace {

// Ethernet's header, checksum, preamble and gap.
constexpr uint32_t kLinkOverheadBytes = 38;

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
  if (host.dead()) return Release(core, packet);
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

}  // namespace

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

}  // namespace simverbs::sim
