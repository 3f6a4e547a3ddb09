// One NIC's part in the load rounds, which have a server of their own on the next port.
//
// The nodes must start together, with no coordinator and with clocks that may disagree. So each,
// once it has probed its rows, picks a start a little ahead, and sends every peer a note of how far
// off that is. A NIC that has the notes of all its good peers takes the latest start. One that has
// bad peers lacks their notes, so it asks the others which start they took. From there on, the
// steps follow by the length of time alone, which any two clocks agree on:
//
//   0     the flows connect and write
//   1     their rate is taken, and they stop
//   7/4   one that has not drained is broken off, and the counters are read
//   2     the next step
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "load_plan.h"
#include "simverbs/protocol/engine.h"

namespace simverbs::mesh {

// Sets the rate of a flow that has written `total` until `now`. A flow that wrote nothing has none.
void SetRate(const protocol::Report& total, Time now, LoadResult& result);

class LoadRounds final : private protocol::EngineObserver {
 public:
  // What the probes have shown of the nodes on this rail.
  struct Peers {
    std::vector<uint32_t> reached{};
    std::set<uint32_t> good{};
    Duration probe_time{};  // That of a typical one.
    Time wait_ends{};       // Until then a peer may be waiting for a late node.
    Duration row_time{};    // How long it may need for its rows after that.
  };

  // The NIC must have an address. `route` is the way to that.
  LoadRounds(const Cluster& cluster, const Settings& settings, Nic nic, Backend& backend,
             RouteInfo route, std::function<void(LoadResult)> tell);

  // Until this it only serves.
  void Begin(Peers peers, Time now);
  // It goes on serving when it is done.
  Progress Poll(Time now);
  // Short steps can be over before a note has arrived, and its peer would wait for it in vain.
  bool done() const { return state_ == State::kDone && notes_.empty() && unsent_notes_.empty(); }
  // All its targets if some flow wrote nothing or did not drain, and otherwise none.
  std::set<uint32_t> TargetsInDoubt() const {
    return had_a_stuck_flow_ ? targets_ : std::set<uint32_t>();
  }

 private:
  enum class State { kServing, kGathering, kConfirming, kAwaitingStep, kWriting, kDraining, kDone };

  struct Note {
    uint32_t to = 0;
    std::string_view opening{};
    Time start{};
  };

  bool has_bad_peers() const { return peers_.good.size() + 1 < cluster_.shape().nodes; }

  void OnStep(const protocol::Report& report, std::string_view step) override;
  bool ReadsPingData() const override { return false; }

  protocol::Config ClientConfig(const protocol::Config& kind, uint32_t node) const;
  Progress SendNotes(Time now);
  // Each moves on if it is time, and returns when it next will be.
  Time Gather(Time now);
  Time Confirm(Time now);
  Time Advance(Time now);
  // `is_known` is false if notes are missing.
  void SettleOnStart(bool is_known, Time now);
  Time TimeOf(int quarters) const;
  void StartStep(Time now);
  void EndStep();

  const Cluster& cluster_;
  const Settings& settings_;
  const Nic nic_;
  Backend& backend_;
  const RouteInfo route_;
  const std::function<void(LoadResult)> emit_;
  const std::vector<LoadStep> steps_;
  protocol::Engine server_;

  State state_ = State::kServing;
  Peers peers_;
  Time gives_up_{};
  // By node, the starts that the peers have proposed, and those that they have then taken.
  std::map<uint32_t, Time> proposed_;
  std::map<uint32_t, Time> taken_;
  std::set<uint32_t> askers_;          // The peers that have yet to be told which start we take.
  std::set<uint32_t> fully_informed_;  // The peers that hear from everyone.
  bool has_all_proposals_ = false;
  std::deque<Note> unsent_notes_;
  std::list<protocol::Engine> notes_;
  Time start_{};

  std::set<uint32_t> targets_;
  bool had_a_stuck_flow_ = false;
  size_t step_ = 0;
  LoadResult result_;
  std::optional<protocol::PortWatch> watch_;
  std::optional<protocol::Engine> flow_;
  std::optional<protocol::Engine> pings_;
};

}  // namespace simverbs::mesh
