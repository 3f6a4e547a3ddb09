// One NIC's part in the load rounds, which have a server of their own on the next port.
//
// The NICs first agree on a start. From there on, the steps follow by the length of time alone,
// which any two clocks agree on:
//
//   0     the flows connect and write
//   1     their rate is taken, and they stop
//   7/4   one that has not drained is broken off
//   15/8  the counters are read, with what the targets sent until they learnt of that
//   2     the next step
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "load_plan.h"
#include "node_state.h"
#include "simverbs/protocol/engine.h"
#include "start_agreement.h"

namespace simverbs::mesh {

// Sets the rate of a flow that has written `total` until `now`. A flow that wrote nothing has none.
void SetRate(const protocol::Report& total, Time now, LoadResult& result);

class LoadRounds final : private protocol::EngineObserver {
 public:
  // The NIC must have an address. `route` is the way to that.
  LoadRounds(const RailContext& rail, RouteInfo route, std::function<void(LoadResult)> tell);

  // Until this it only serves.
  void Begin(LoadPeers peers, Time now);
  // It goes on serving when it is done.
  Progress Poll(Time now);
  // Short steps can be over before a note has arrived, and its peer would wait for it in vain.
  bool done() const { return state_ == State::kDone && notes_.empty() && !agreement_.has_notes(); }
  // All its targets if some flow wrote nothing or did not drain, and otherwise none.
  std::set<uint32_t> TargetsInDoubt() const {
    return had_a_stuck_flow_ ? targets_ : std::set<uint32_t>();
  }

 private:
  enum class State { kServing, kAgreeing, kAwaitingStep, kWriting, kDraining, kClosing, kDone };

  void OnStep(const protocol::Report& report, std::string_view step) override;
  bool ReadsPingData() const override { return false; }

  protocol::Config ClientConfig(const protocol::Config& kind, uint32_t node) const;
  Progress SendNotes(Time now);
  // Each moves on if it is time, and returns when it next will be.
  Time Agree(Time now);
  Time Advance(Time now);
  Time TimeOf(int eighths) const;
  void StartStep(Time now);
  void EndFlow();
  void EndStep();

  const Cluster& cluster_;
  const Settings& settings_;
  const Nic nic_;
  Backend& backend_;
  NodeState& node_;
  const RouteInfo route_;
  const uint64_t bytes_under_way_;  // On each connection.
  const std::function<void(LoadResult)> emit_;
  const std::vector<LoadStep> steps_;
  protocol::Engine server_;

  State state_ = State::kServing;
  StartAgreement agreement_;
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
