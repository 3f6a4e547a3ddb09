#include "fabric/fabric.h"

#include <cassert>
#include <memory>
#include <utility>

#include "state.h"
#include "transport/lost_waits.h"
#include "transport/transports.h"

namespace simverbs::sim {

void Fabric::Connect(const Host& host) {
  last_on_wire_.push_back(nullptr);
  hosts_by_address_.emplace(host.source_gids[0].gid, host.index);
  for (const Gid& address : host.addresses) hosts_by_address_.emplace(address, host.index);
  // An address that was asked for beats another host's default.
  for (const SocketAddress& address : host.config.addresses)
    hosts_by_address_[address.ip] = host.index;
}

HostIndex Fabric::HostAt(const Gid& address) const {
  const auto found = hosts_by_address_.find(address);
  return found != hosts_by_address_.end() ? found->second : kNoHost;
}

void Fabric::Join(const Gid& group, HostIndex host, uint32_t qp_num) {
  groups_[group].emplace(host, qp_num);
}

void Fabric::Leave(const Gid& group, HostIndex host, uint32_t qp_num) {
  const auto members = groups_.find(group);
  members->second.erase({host, qp_num});
  if (members->second.empty()) groups_.erase(members);
}

Packet& Fabric::NewPacket(const PacketHeader& header, uint32_t payload_bytes) {
  assert(payload_bytes <= kMaxMtuBytes);
  if (free_ == nullptr) {
    free_ = packets_.emplace_back(std::make_unique_for_overwrite<Pooled>()).get();
    free_->fabric = this;
    free_->arrival.Bind<Arrive>(free_);
  }
  Pooled& packet = *free_;
  free_ = std::exchange(packet.next, nullptr);
  static_cast<PacketHeader&>(packet) = header;
  packet.payload_bytes = payload_bytes;
  packet.serial = next_serial_++;
  return packet;
}

void Fabric::Release(Packet& packet) {
  auto& pooled = static_cast<Pooled&>(packet);
  pooled.next = std::exchange(free_, &pooled);
}

[[gnu::cold, gnu::noinline]] void Fabric::Lose(const Packet& packet, record::Loss why) {
  ++core_.hosts[packet.source]->counters.drops;
  core_.recorder.Emit<record::PacketLost>(packet.source, packet, why);
  HurryRetryOf(core_, packet);
}

void Fabric::Carry(Host& source, Packet& packet, Time arrival, Duration on_wire) {
  const Verdict verdict = core_.injector != nullptr ? core_.injector->OnPacket(packet) : Verdict{};
  ++source.counters.packets_sent;
  source.counters.bytes_sent += packet.wire_bytes();
  if (!source.reachable()) {
    Lose(packet, record::Loss::kSenderDown);
  } else if (packet.route.destination == kNoHost && !packet.route.multicast) {
    Lose(packet, record::Loss::kNoSuchHost);
  } else {
    core_.recorder.Emit<record::PacketSent>(source.index, packet);
    if (!verdict.drop) {
      Launch(static_cast<Pooled&>(packet), arrival + verdict.delay);
      if (verdict.duplicate) Duplicate(packet, arrival + verdict.delay + on_wire);
      return;
    }
    Lose(packet, record::Loss::kFault);
  }
  Release(packet);
}

// Packets that follow each other on a wire are chained, and only the first has its timer set. So
// the event queue stays short however many are in flight.
void Fabric::Launch(Pooled& packet, Time arrival) {
  Pooled* ahead = std::exchange(last_on_wire_[packet.source], &packet);
  if (ahead == nullptr || ahead->arrival.when > arrival)
    return core_.clock.ScheduleTraffic(packet.arrival, arrival);
  packet.arrival.when = arrival;
  ahead->next = &packet;
}

[[gnu::cold, gnu::noinline]] void Fabric::Duplicate(const Packet& packet, Time arrival) {
  auto& copy = static_cast<Pooled&>(NewPacket(packet, packet.payload_bytes));
  copy.buffer = packet.buffer;
  core_.recorder.Emit<record::PacketSent>(copy.source, copy);
  core_.clock.ScheduleTraffic(copy.arrival, arrival);
}

[[gnu::flatten]] void Fabric::Arrive(Pooled& packet) {
  Fabric& fabric = *packet.fabric;
  if (packet.next != nullptr)
    fabric.core_.clock.ScheduleTraffic(packet.next->arrival, packet.next->arrival.when);
  Pooled*& last = fabric.last_on_wire_[packet.source];
  if (last == &packet) last = nullptr;

  if (packet.route.multicast) {
    fabric.DeliverToGroup(packet);
  } else {
    fabric.Deliver(*fabric.core_.hosts[packet.route.destination], packet);
  }
  fabric.Release(packet);
}

void Fabric::Deliver(Host& host, Packet& packet) {
  if (!host.reachable()) return Lose(packet, record::Loss::kReceiverDown);
  ++host.counters.packets_received;
  host.counters.bytes_received += packet.wire_bytes();
  core_.recorder.Emit<record::PacketArrived>(host.index, packet);
  ReceivePacket(host, packet);
}

// Each member gets a copy of its own, which a fault on its receive may change.
[[gnu::noinline]] void Fabric::DeliverToGroup(const Packet& packet) {
  const auto members = groups_.find(packet.route.destination_gid);
  if (members == groups_.end() || packet.destination_qp != kMulticastQp) return;
  for (const auto& [host, qp_num] : members->second) {
    if (core_.hosts[host]->is_roce() != core_.hosts[packet.source]->is_roce()) continue;

    Packet copy = packet;
    copy.route.destination = host;
    copy.destination_qp = qp_num;
    Deliver(*core_.hosts[host], copy);
  }
}

}  // namespace simverbs::sim
