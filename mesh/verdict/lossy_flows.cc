#include "lossy_flows.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {
namespace {

// A connection for pings times out only a few times: after a bad probe, or in a queue that holds a
// packet for longer than the connection manager's default timeout.
constexpr uint64_t kMostOfPings = 16;
// Each end of a connection that came up and then failed tries a few times more.
constexpr uint64_t kMostOfAFailedProbe = 4;
constexpr double kAckTimeoutUs = 1e6;
// A target sends only short answers, so it resends far less than a sender whose way is as bad.
constexpr uint64_t kWritesForEachAnswer = 16;

uint64_t RetransmissionsOf(const LoadResult& flow) {
  return ValueOf(flow.counters, Signal::kRetransmissions);
}

// The first step that a node did not tell of, though it had told of all its pairs.
std::optional<uint32_t> FirstStepOfASilence(const Table& table) {
  std::vector<uint32_t> steps_told(table.shape().nodes);
  for (const auto& [key, load] : table.loads()) steps_told[key.second.node] = load.step + 1;
  std::optional<uint32_t> first;
  for (uint32_t node = 0; node < table.shape().nodes; ++node) {
    if (FellSilent(table, node) && table.HasToldOfAllItsPairs(node))
      first = std::min(first.value_or(UINT32_MAX), steps_told[node]);
  }
  return first;
}

class OtherTraffic {
 public:
  explicit OtherTraffic(const Table& table) {
    table.ForEach([&](Nic from, Nic to, const Cell& cell) {
      if (cell.state != PairState::kFailed && !cell.stalled) return;
      const uint64_t left_behind = cell.reach != Reach::kNothing ? cell.failed_paths : 0;
      for (const Nic end : {from, to})
        most_of_probes_.emplace(end, kMostOfPings).first->second +=
            kMostOfAFailedProbe * left_behind;
    });
    for (const auto& [key, load] : table.loads()) {
      if (!load.to) continue;
      resent_to_[{load.step, *load.to}] += RetransmissionsOf(load);
      if (!load.was_stuck) continue;
      first_stuck_steps_.emplace(key.second, load.step);
      first_stuck_steps_.emplace(*load.to, load.step);
    }
    // A node that died has not told whose connections it left behind.
    const std::optional<uint32_t> step = FirstStepOfASilence(table);
    for (const Nic nic : step ? table.Nics() : std::vector<Nic>()) {
      uint32_t& first = first_stuck_steps_.emplace(nic, *step).first->second;
      first = std::min(first, *step);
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
    // An outage holds up one ping, and a queue most of them.
    if (flow.median_ping_us > kAckTimeoutUs / 2) return true;
    const bool has_waited_in_a_queue = flow.max_ping_us > kAckTimeoutUs && !flow.was_stuck;
    if (has_waited_in_a_queue && resent <= kMostOfPings) return true;
    const auto most = most_of_probes_.find(from);
    return most != most_of_probes_.end() && resent <= most->second;
  }

 private:
  std::map<Nic, uint64_t> most_of_probes_;  // What the bad probes of each NIC may have resent.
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
