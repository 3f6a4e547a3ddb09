// The task that probes one NIC's row, and tells of its port.
//
//   Waiting   for the round's start
//   Probing   each peer gets pings, and with --bw a bandwidth round after the PingPhase, any
//             Retests, and a farewell
//   Loading   with --load, until the rail's RailLoad is done; it keeps a StandstillWatch
//   Lingering the row is done, but peers that it reached have yet to probe this NIC
//   Settled   until the node's other rails have settled too; it then reads the port's counters
//
// Probes start one after another. One that takes long is left to run beside the next, so that dead
// peers cost one timeout between them. A peer that has shown no sign of life is tried again until
// the wait is over, as it may only be late.
//
// A node must not leave before its peers have probed it, and cannot ask when they will. So while it
// waits for a peer it pings that one now and then, and stops waiting when that fails.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "node_state.h"
#include "probe.h"
#include "retests.h"
#include "standstill_watch.h"

namespace simverbs::mesh {

class Rail final : public Task {
 public:
  explicit Rail(const RailContext& context);

  Progress Poll(Time now) override;

 private:
  enum class State { kWaiting, kProbing, kLoading, kLingering, kSettled };

  struct Peer {
    bool awaited() const { return reached && !has_probed_us; }

    std::unique_ptr<PairResult> result;  // From its first attempt until it is told.
    Duration backoff{};
    Time busy_until = kNever;  // When to stop asking for a bandwidth turn.
    uint8_t paths_left = 0;    // That it is still being pinged on.
    bool passed = false;
    bool reached = false;
    bool has_probed_us = false;  // Or it never will.
  };

  void BeginRound(Time now);
  Progress PollProbes(Time now);
  Progress QueueBandwidthRounds(Time now);
  // Starts the next job if it is due, and otherwise says when one may be.
  Progress StartProbe(Time now);
  void OnPinged(const Probe& probe, Time now);
  void OnPingedAgain(const Probe& probe, Time now);
  void AfterPings(Nic to, Time now);
  void OnMeasured(const Probe& probe, Time now);
  void AfterTest(const Probe& probe, bool has_a_sound_rate, Time now);
  void OnChecked(const Probe& probe, Time now);
  // False if the job must wait, as the NIC is serving a duplex round.
  bool TakeLinkFor(const Job& job);
  void ReleaseLinkIfIdle();
  void RetryBandwidth(const Job& job, Time now);
  bool MayBeLate(const Probe& probe, Time now) const;
  void Retry(const Job& job, Duration first_backoff, Time now);
  void Conclude(Nic to, Time now);
  void OnPairIsOver(Time now);
  void BeginLoading();
  Progress AwaitLoad(Time now);
  void BeginLingering(Time now);
  Progress Linger(Time now);
  void StopAwaiting(Peer& peer);
  void EndRound(PortResult news, Time now);

  Peer& PeerAt(Nic nic) { return peers_[shape_.PlaceInRow(nic)]; }
  // The longest that a healthy peer's row can take.
  Duration RowTime() const;
  Duration LongestRetests() const;
  Duration LongestPingPhase() const;
  // How often a peer that is awaited gets a ping.
  Duration CheckInterval() const { return timeout_ / 4; }

  NodeState& node_;
  const Cluster& cluster_;
  const Settings& settings_;
  const Shape& shape_;
  const Nic nic_;
  Backend& backend_;
  const Duration timeout_;

  State state_ = State::kWaiting;
  uint64_t round_ = 0;
  Time round_began_{};
  Time wait_ends_{};
  Time lingering_ends_{};
  std::vector<Nic> row_;  // In the order of their probes.
  std::vector<Peer> peers_;
  size_t open_pairs_ = 0;  // The pairs of the row that have no result yet, or no farewell.
  size_t open_tests_ = 0;  // The bandwidth tests that are queued or under way.
  size_t awaited_ = 0;     // While lingering.

  std::multimap<Time, Job> jobs_;
  std::set<Nic> unmeasured_;  // The peers whose bandwidth rounds wait for the PingPhase to end.
  std::optional<Retests> retests_;
  std::list<Probe> probes_;
  RouteInfo route_;
  std::optional<protocol::PortWatch> watch_;
  std::optional<StandstillWatch> load_watch_;
  Duration standstill_{};  // The longest in this round.
  std::minstd_rand jitter_;
  protocol::Histogram probe_times_;
};

}  // namespace simverbs::mesh
