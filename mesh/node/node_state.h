// All that the tasks of a node share. Any thread may make any call. None blocks for longer than it
// takes to hand a line to the sink, and each wakes the tasks that have to know of it.
//
// A round goes through these stages:
//
//   Running   from its start, until every rail has settled
//   Ending    each rail's server hands its news over, and the rail then tells of its port
//   Done      unless --every has another round follow
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "ping_phase.h"
#include "simverbs/mesh/node.h"
#include "standstill_watch.h"
#include "start_agreement.h"

namespace simverbs::mesh {

struct Round {
  enum class Stage { kRunning, kEnding, kDone };

  uint64_t number = 1;
  Time start{};
  Stage stage = Stage::kRunning;
};

// What a rail's server has seen of its clients.
struct Visits {
  std::vector<Nic> finished{};  // Those that have done all their probes of this NIC.
  bool has_connections = false;
};

class NodeState {
 public:
  NodeState(const Cluster& cluster, uint32_t index, const Settings& settings, LineSink sink);

  // Only before any task is polled.
  void AddWorker(const Worker& worker);

  // The first call begins the first round.
  Round RoundAt(Time now);
  void Emit(uint32_t rail, decltype(Line::what) what);

  void NoteAlive(uint32_t node, Time now);
  // As far as any rail has learnt; kNever if none has.
  Time AliveSince(uint32_t node) const;

  // From a rail's server to its probes.
  void AddVisits(uint32_t rail, const Visits& visits);
  Visits TakeVisits(uint32_t rail);
  void HandOver(uint32_t rail, PortResult news);
  std::optional<PortResult> TakePortResult(uint32_t rail);

  // As those of the rail's PingPhase. They do nothing in a mesh without bandwidth tests.
  void BeginPings(uint32_t rail, size_t peers, Time deadline, Duration grace);
  void OnPinged(uint32_t rail, Nic peer, bool has_passed, Time now);
  void OnPingedBy(uint32_t rail, Nic peer);
  Time EndOfPings(uint32_t rail) const;

  // A duplex round fills both directions, so a NIC is then a client or a server, and not both.
  // False if the other has the link.
  bool TakeLink(uint32_t rail, Duty duty);
  void ReleaseLink(uint32_t rail, Duty duty);

  // No rail is loaded while another is still being probed.
  void OnProbed(uint32_t rail, LoadPeers peers);
  std::optional<LoadPeers> TakePeersToLoad(uint32_t rail);
  void OnLoadAgreed(uint32_t rail, TimeSpan span);
  std::optional<TimeSpan> TakeLoadSpan(uint32_t rail);
  void OnLoaded(uint32_t rail);
  bool IsLoaded(uint32_t rail) const;

  void OnSettled();
  void OnEnded(Time now);
  // Only once no task is polled any more.
  void OnInterrupted();

 private:
  struct RailState {
    Visits visits;
    PingPhase pings;
    std::optional<PortResult> port_result;
    std::optional<Duty> has_link;
    std::optional<LoadPeers> peers_to_load;
    std::optional<TimeSpan> load_span;
    bool is_loaded = false;
    Backend* probing_backend = nullptr;
  };

  // These need the lock.
  void EmitLocked(uint32_t rail, decltype(Line::what) what);
  void WakeAll();

  const Cluster& cluster_;
  const uint32_t index_;
  const Settings& settings_;
  const LineSink sink_;
  std::vector<Backend*> backends_;

  mutable std::mutex mutex_;
  std::optional<Round> round_;
  std::vector<RailState> rails_;
  std::vector<Time> alive_since_;
  // In this round.
  uint64_t lines_reported_ = 0;
  size_t probed_rails_ = 0;
  size_t settled_rails_ = 0;
  size_t ended_rails_ = 0;
};

// What each task of a rail works with.
struct RailContext {
  const Cluster& cluster;
  const Settings& settings;
  Nic nic;
  Backend& backend;
  NodeState& node;
};

}  // namespace simverbs::mesh
