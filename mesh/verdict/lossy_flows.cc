#include "lossy_flows.h"

#include <map>
#include <utility>

#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {
namespace {

// The connection of an earlier probe times out only a few times.
constexpr uint64_t kMostOfOldProbes = 16;
// A target sends only short answers, so it resends far less than a sender whose way is as bad.
constexpr uint64_t kWritesForEachAnswer = 50;

uint64_t RetransmissionsOf(const LoadResult& flow) {
  return ValueOf(flow.counters, Signal::kRetransmissions);
}

class OtherTraffic {
 public:
  explicit OtherTraffic(const Table& table) {
    table.ForEach([&](Nic from, Nic to, const Cell& cell) {
      if (cell.state == PairState::kFailed || cell.stalled) with_bad_probes_.insert({from, to});
    });
    for (const auto& [key, load] : table.loads()) {
      if (!load.to) continue;
      resent_to_[{load.step, *load.to}] += RetransmissionsOf(load);
      if (!load.was_stuck) continue;
      first_stuck_steps_.emplace(key.second, load.step);
      first_stuck_steps_.emplace(*load.to, load.step);
    }
  }

  bool Explains(Nic from, const LoadResult& flow) const {
    const uint64_t resent = RetransmissionsOf(flow);
    const auto resent_to_it = resent_to_.find({flow.step, from});
    if (resent_to_it != resent_to_.end() && resent_to_it->second / kWritesForEachAnswer > resent)
      return true;
    // An old connection times out, and gets no NAK.
    if (ValueOf(flow.counters, Signal::kSequenceNaks) != 0) return false;
    // Both ends of a flow that was broken off may go on resending for many seconds.
    const auto stuck = first_stuck_steps_.find(from);
    if (stuck != first_stuck_steps_.end() && stuck->second <= flow.step && !flow.was_stuck)
      return true;
    return with_bad_probes_.contains(from) && resent <= kMostOfOldProbes;
  }

 private:
  std::set<Nic> with_bad_probes_;
  std::map<std::pair<uint32_t, Nic>, uint64_t> resent_to_;  // By step and target.
  std::map<Nic, uint32_t> first_stuck_steps_;
};

}  // namespace

std::set<const LoadResult*> FlowsThatLostPackets(const Table& table, const IdleFlows& idle_flows) {
  if (table.loads().empty()) return {};
  const OtherTraffic other_traffic(table);
  std::set<const LoadResult*> flows;
  for (const auto& [key, load] : table.loads()) {
    if (idle_flows.WasNearAnOutage(key.second, load)) continue;
    if (load.to && RetransmissionsOf(load) != 0 && !other_traffic.Explains(key.second, load))
      flows.insert(&load);
  }
  return flows;
}

}  // namespace simverbs::mesh
