// One real RC queue pair, whose peer is the test: it sees each packet that the queue pair sends,
// and writes each one that it gets.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pair_fixture.h"
#include "simulation.h"
#include "simverbs/core/core.h"

namespace simverbs::sim {

class ScriptedPeer : public ::testing::Test, private RecordObserver {
 protected:
  static constexpr uint32_t kMtu = 256;
  static constexpr uint32_t kPeerQp = 99;

  // Both directions start at PSN 0. The ACK timeout is 4.2 ms.
  explicit ScriptedPeer(const HostConfig& config = {})
      : end(world.AddHost(config), {.bytes = 1 << 16}) {
    const Backend& peer = world.AddHost("peer");
    core.AddObserver(*this);
    Must(ConnectByHand(*end.qp, {}, {.gid = world.AddressOf(peer, 0).ip, .qp_num = kPeerQp},
                       {.gid_index = end.gid_index,
                        .mtu_bytes = kMtu,
                        .ack_timeout = 10,
                        .retries = 2,
                        .rnr_retries = 1}));
  }

  // A packet for the queue pair, with a payload of `bytes` that are all `psn` plus 1. What it says
  // of memory points to the start of the endpoint's.
  Packet From(WireOp op, uint32_t psn, uint32_t bytes = 0) const {
    Packet packet{};
    packet.SetOpcode(Service::kRc, op);
    packet.source = 1;
    packet.route.destination = 0;
    packet.destination_qp = end.qp->number();
    packet.psn = psn & kPsnMask;
    packet.syndrome = kSyndromeAck;
    packet.ack_request = packet.Is(kLast);
    packet.address = end.region->iova();
    packet.key = end.region->rkey();
    packet.dma_bytes = packet.payload_bytes = bytes;
    std::ranges::fill(packet.payload(), static_cast<std::byte>(psn + 1));
    return packet;
  }
  Packet Nak(uint8_t syndrome, uint32_t psn) const {
    Packet packet = From(WireOp::kAck, psn);
    packet.syndrome = syndrome;
    return packet;
  }
  Packet Read(uint32_t psn, uint32_t bytes) const {
    Packet packet = From(WireOp::kReadRequest, psn);
    packet.dma_bytes = bytes;
    return packet;
  }

  // Sends the packets, lets `time` pass, and returns what has come back: "ACK 3".
  std::vector<std::string> Exchange(const std::vector<Packet>& packets = {},
                                    Duration time = 100us) {
    heard.clear();
    for (const Packet& packet : packets) core.Transmit(packet);
    world.RunUntil(world.Now() + time);
    std::vector<std::string> names;
    names.reserve(heard.size());
    for (const Packet& packet : heard)
      names.push_back(ShortName(packet) + " " + std::to_string(packet.psn));
    return names;
  }

  std::optional<Completion> Completed() const {
    Completion completion;
    return end.cq->Poll({&completion, 1}) == 1 ? std::optional(completion) : std::nullopt;
  }
  const Counters& counters() const { return world.CountersOf(end.backend); }

  World world;
  Core& core = world.simulation().core;
  Endpoint end;
  std::vector<Packet> heard;  // In the last exchange.

 private:
  uint32_t interests() const override { return kMaskOf<record::PacketArrived>; }
  void Observe(const Record& record) override {
    if (record.device == 1) heard.push_back(std::get<record::PacketArrived>(record.what).packet);
  }
};

}  // namespace simverbs::sim
