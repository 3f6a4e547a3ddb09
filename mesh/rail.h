// One NIC of a node: its server, and the probes of its row.
//
//   Waiting   for the round's start
//   Probing   each peer gets pings, and then with --bw a bandwidth round
//   Loading   with --load, as load_rounds.h says
//   Staying   the row is done, but peers that it reached have yet to probe this NIC
//   Settled   it goes on serving, until the node's other rails have settled too
//
// Probes start one after another. One that takes long is left to run beside the next, so that dead
// peers cost one timeout between them. A peer that has shown no sign of life is tried again until
// the wait is over, as it may only be late.
//
// A node must not leave before its peers have probed it, and cannot ask when they will. So while it
// stays for a peer it pings that one now and then, and stops waiting when that fails.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "load_rounds.h"
#include "probe.h"
#include "simverbs/mesh/node.h"

namespace simverbs::mesh {

class Rail final : public Task, private protocol::EngineObserver {
 public:
  Rail(Node& node, uint32_t rail, Backend& backend);

  Progress Poll(Time now) override;
  void BeginLoad(Time now);
  // Tells of the port, and of the clients that are still connected.
  void EndRound(Time now);

 private:
  enum class State { kWaiting, kProbing, kLoading, kStaying, kSettled };

  struct Peer {
    bool awaited() const { return reached && !has_probed_us; }

    std::unique_ptr<PairResult> result;  // From its first attempt until it is told.
    Duration backoff{};
    Time busy_until = kNever;   // When to stop asking for a bandwidth turn.
    uint8_t paths_left = 0;     // That it is still being pinged on.
    uint32_t pings_served = 0;  // Its connections to us, which are one for each path.
    bool passed = false;
    bool reached = false;
    bool has_probed_us = false;  // Or it never will.
    Reach told_reach = Reach::kNothing;
  };

  // The server's.
  void OnEnded(const protocol::Report& report) override;
  void OnPing(protocol::Role role, std::span<const std::byte> data, Duration round_trip) override;
  bool NeedsTheLink() const override;

  void BeginRound(Time now);
  Progress PollProbes(Time now);
  // Starts the next job if it is due, and otherwise says when one may be.
  Progress StartProbe(Time now);
  void OnPinged(const Probe& probe, Time now);
  void OnPingedAgain(const Probe& probe, Time now);
  void AfterPings(Nic to, Time now);
  void OnMeasured(const Probe& probe, Time now);
  void OnChecked(const Probe& probe, Time now);
  bool MustLeaveTheLink(const Job& job) const;
  void RetryBandwidth(const Job& job, Time now);
  bool MayBeLate(const Probe& probe, Time now) const;
  void Retry(const Job& job, Duration first_backoff, Time now);
  void Conclude(Nic to, Time now);
  void BeginStaying(Time now);
  void StopAwaiting(Peer& peer);
  void TellHeard(const protocol::Report& report);
  void TellLoad(LoadResult result);

  Peer& PeerAt(Nic nic) {
    return peers_[nic.node * shape_.rails_per_peer() + (shape_.cross_rail ? nic.rail : 0)];
  }
  // The longest that a healthy peer's row can take.
  Duration RowTime() const;

  Node& node_;
  const Settings& settings_;
  const Shape& shape_;
  const Nic nic_;
  Backend& backend_;
  const Duration timeout_;

  State state_ = State::kWaiting;
  uint64_t round_ = 0;
  Time round_began_{};
  Time wait_ends_{};
  Time stay_ends_{};
  std::vector<Nic> row_;  // In the order of their probes.
  std::vector<Peer> peers_;
  size_t untold_ = 0;   // The pairs of the row that have no result yet.
  size_t awaited_ = 0;  // While staying.

  std::multimap<Time, Job> jobs_;
  std::list<Probe> probes_;
  std::optional<protocol::Engine> server_;
  protocol::Ending listener_ending_;
  RouteInfo route_;
  std::optional<protocol::PortWatch> watch_;
  std::optional<uint64_t> wrong_pings_;
  std::minstd_rand jitter_;
  protocol::Histogram probe_times_;
  std::optional<LoadRounds> load_;
};

}  // namespace simverbs::mesh
