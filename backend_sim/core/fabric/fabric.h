// The ideal network between the ports: a switch that never queues or drops by itself. It knows who
// has each address and who is in each multicast group, and owns all packets.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "clock/recorder.h"
#include "fabric/egress_port.h"
#include "simverbs/core/views.h"

namespace simverbs::sim {

// What is behind a port.
class PacketReceiver {
 public:
  virtual ~PacketReceiver() = default;

  virtual void Receive(Packet& packet) = 0;
  // A packet that this port sent will never arrive, which no real adapter would be told.
  virtual void OnLoss(const Packet& packet) = 0;
};

class Fabric final : private Link {
 public:
  Fabric(Clock& clock, const Recorder& recorder) : clock_(clock), recorder_(recorder) {}

  // Plugs in the port of the device with the next index, and gives it its transmit side. The fabric
  // keeps the port's counters of packets.
  EgressPort& Connect(PortView& port, const HostConfig& config, PacketReceiver& receiver);
  void SetInjector(Injector* injector) { injector_ = injector; }
  DeviceIndex DeviceAt(const Gid& address) const;

  void Join(const Gid& group, DeviceIndex device, uint32_t qp_num);
  void Leave(const Gid& group, DeviceIndex device, uint32_t qp_num);

  // A packet from the pool. It goes back through EgressPort::Send, or through Release.
  PacketBuffer& NewPacket(const PacketHeader& header, uint32_t payload_bytes);
  void Release(PacketBuffer& packet);

 private:
  struct Pooled : PacketBuffer {
    Fabric* fabric = nullptr;
  };

  struct Attachment {
    PortView& port;
    const HostConfig& config;
    PacketReceiver& receiver;
    std::unique_ptr<EgressPort> egress;
    PacketBuffer* last_on_wire = nullptr;
  };

  void Carry(PacketBuffer& packet, Time departure, Duration on_wire) override;
  void Launch(PacketBuffer& packet, Time arrival);
  void Duplicate(const Packet& packet, Time arrival);
  static void Arrive(Pooled& packet);
  void Deliver(Packet& packet);
  void DeliverToGroup(const Packet& packet);
  void Lose(const Packet& packet, record::Loss why);

  Clock& clock_;
  const Recorder& recorder_;
  Injector* injector_ = nullptr;
  std::vector<Attachment> attachments_;  // By device.
  std::map<Gid, DeviceIndex> devices_by_address_;
  std::map<Gid, std::set<std::pair<DeviceIndex, uint32_t>>> groups_;
  std::vector<std::unique_ptr<Pooled>> packets_;
  PacketBuffer* free_ = nullptr;
  uint64_t next_serial_ = 0;
};

}  // namespace simverbs::sim
