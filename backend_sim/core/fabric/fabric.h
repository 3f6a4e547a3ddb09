// The switch between the hosts' ports. It knows who has each address and who is in each multicast
// group, owns all packets, and carries them to their destinations. It never queues or drops by
// itself.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "simverbs/core/packet.h"
#include "simverbs/core/records.h"
#include "simverbs/core/timer.h"

namespace simverbs::sim {

struct Host;
struct State;

class Fabric {
 public:
  explicit Fabric(State& core) : core_(core) {}

  void Connect(const Host& host);
  HostIndex HostAt(const Gid& address) const;

  void Join(const Gid& group, HostIndex host, uint32_t qp_num);
  void Leave(const Gid& group, HostIndex host, uint32_t qp_num);

  // A packet from the pool. It goes back through its port's Arbiter::Send, or through Release.
  Packet& NewPacket(const PacketHeader& header, uint32_t payload_bytes);
  void Release(Packet& packet);

  // Takes a packet that has left `source`, where it took the time `on_wire`. The injector may have
  // its way with it.
  void Carry(Host& source, Packet& packet, Time arrival, Duration on_wire);

 private:
  struct Pooled : Packet {
    Fabric* fabric = nullptr;
    Pooled* next = nullptr;  // Behind it on the wire, or in the pool.
    Timer arrival;
  };

  static void Arrive(Pooled& packet);
  void Launch(Pooled& packet, Time arrival);
  void Duplicate(const Packet& packet, Time arrival);
  void Deliver(Host& host, Packet& packet);
  void DeliverToGroup(const Packet& packet);
  void Lose(const Packet& packet, record::Loss why);

  State& core_;
  std::map<Gid, HostIndex> hosts_by_address_;
  std::map<Gid, std::set<std::pair<HostIndex, uint32_t>>> groups_;
  std::vector<Pooled*> last_on_wire_;  // For each host.
  std::vector<std::unique_ptr<Pooled>> packets_;
  Pooled* free_ = nullptr;
  uint64_t next_serial_ = 0;
};

}  // namespace simverbs::sim
