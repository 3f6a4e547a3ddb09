// Hosts on a simulated fabric of switches, and flows between them that always have more to send.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "network.h"

class Testbed {
 public:
  static constexpr uint32_t kMessageBytes = 128 << 10;

  struct Flow {
    Node* sender = nullptr;
    Node* receiver = nullptr;
    simverbs::Opcode opcode = simverbs::Opcode::kWrite;
    std::unique_ptr<simverbs::CompletionQueue> cq{};
    std::unique_ptr<simverbs::QueuePair> qp{};
    std::unique_ptr<simverbs::QueuePair> peer{};
    uint64_t posted = 0;
    uint64_t completed = 0;
    bool has_failed = false;
    bool is_stopped = false;  // It posts no more.
  };

  // These throw std::runtime_error for a config that the world refuses.
  explicit Testbed(const simverbs::sim::SwitchConfig& switches, uint64_t seed = 1) : world(seed) {
    Check(world.UseSwitches(switches));
    world.WatchBuffers(false);
  }

  Node& AddHost(simverbs::sim::HostConfig config) {
    Node& node = hosts.emplace_back();
    Check(node.Open(*Checked(world.TryAddHost(std::move(config))), kMessageBytes,
                    simverbs::Access::kLocalWrite | simverbs::kRemoteAccess));
    return node;
  }

  Flow& Start(Node& sender, Node& receiver, simverbs::RcSettings settings = {}) {
    Flow& flow = flows.emplace_back(Flow{&sender, &receiver});
    flow.cq =
        Checked(Checked(sender.backend->Devices())[0]->CreateCompletionQueue({.entries = kDepth}));
    flow.qp = Checked(
        sender.pd->CreateQueuePair({.send_cq = flow.cq.get(), .capacity = {.send_depth = kDepth}}));
    flow.peer = Checked(receiver.pd->CreateQueuePair({.send_cq = receiver.cq.get()}));
    const simverbs::QpEndpoint near{
        .gid = sender.gid.gid, .lid = sender.port.lid, .qp_num = flow.qp->number()};
    const simverbs::QpEndpoint far{
        .gid = receiver.gid.gid, .lid = receiver.port.lid, .qp_num = flow.peer->number()};
    settings.gid_index = sender.gid.index;
    Check(ConnectByHand(*flow.qp, near, far, settings));
    Check(ConnectByHand(*flow.peer, far, near, settings));
    return flow;
  }

  // Calls `watch` after each step.
  template <typename Watch>
  void Run(simverbs::Duration time, Watch watch) {
    for (const simverbs::Time end = world.Now() + time; world.Now() < end;) {
      for (Flow& flow : flows) TopUp(flow);
      world.RunUntil(std::min(end, world.Now() + kStep));
      watch();
    }
  }
  void Run(simverbs::Duration time) {
    Run(time, [] {});
  }

  // Runs on, and returns what each host has sent meanwhile: in Gb/s on the wire, with all headers.
  std::vector<double> Rates(simverbs::Duration time) {
    std::vector<double> rates;
    for (const Node& host : hosts) rates.push_back(-BitsSentBy(host));
    Run(time);
    for (size_t i = 0; i < hosts.size(); ++i)
      rates[i] = (rates[i] + BitsSentBy(hosts[i])) / static_cast<double>(time.count());
    return rates;
  }

  static double BitsOnTheWire(uint64_t packets, uint64_t ip_bytes) {
    constexpr uint64_t kEthernetOverhead = 38;
    return 8 * static_cast<double>(ip_bytes + packets * kEthernetOverhead);
  }

  simverbs::sim::SwitchPortStatus Port(const std::string& name) const {
    for (simverbs::sim::SwitchPortStatus& port : world.SwitchPorts()) {
      if (port.name == name) return port;
    }
    throw std::runtime_error("there is no port " + name);
  }

  simverbs::sim::World world;
  std::deque<Node> hosts;
  std::deque<Flow> flows;

 private:
  // More is posted than all the buffers on a path can hold, so only the fabric slows a flow.
  static constexpr uint32_t kDepth = 128;
  static constexpr simverbs::Duration kStep = std::chrono::microseconds(50);

  static void Check(const absl::Status& status) {
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }

  template <typename T>
  static T Checked(absl::StatusOr<T> result) {
    Check(result.status());
    return *std::move(result);
  }

  double BitsSentBy(const Node& host) const {
    const simverbs::sim::Counters& counters = world.CountersOf(*host.backend);
    return BitsOnTheWire(counters.packets_sent, counters.bytes_sent);
  }

  static void TopUp(Flow& flow) {
    for (simverbs::Completion done; flow.cq->Poll({&done, 1}) == 1; ++flow.completed)
      flow.has_failed |= !done.ok();
    const simverbs::Sge all = flow.sender->region->Slice(0, kMessageBytes);
    const simverbs::SendRequest request{.opcode = flow.opcode,
                                        .sges = {&all, 1},
                                        .remote_address = flow.receiver->region->iova(),
                                        .rkey = flow.receiver->region->rkey()};
    for (; flow.posted - flow.completed < kDepth && !flow.has_failed && !flow.is_stopped;
         ++flow.posted)
      Check(simverbs::ErrnoStatus(Post(*flow.qp, request).error, "post"));
  }
};
