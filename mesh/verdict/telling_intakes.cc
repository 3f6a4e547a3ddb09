#include "telling_intakes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "dropouts.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/load_summary.h"

namespace simverbs::mesh {
namespace {

// The mean of the senders that connected, or 0 if none did.
double PingOf(const Table& table, const Intake& intake) {
  std::vector<double> pings;
  for (const Nic sender : intake.senders) {
    const LoadResult& flow = table.loads().at({intake.step, sender});
    if (flow.was_unanswered) continue;
    const bool came_back = flow.median_ping_us != 0;
    pings.push_back(came_back ? flow.median_ping_us : 1e6 * flow.seconds);
  }
  return MeanOf(pings);
}

bool DidASenderCount(const Table& table, const Intake& intake, Signal signal) {
  return std::ranges::any_of(intake.senders, [&](Nic sender) {
    return ValueOf(table.loads().at({intake.step, sender}).counters, signal) != 0;
  });
}

bool HasSignsOfAnOutage(const Table& table, const Intake& intake) {
  return SecondsOfStandstill(table, intake.nic.node) != 0 ||
         ValueOf(CountersOf(table, intake.nic), Signal::kLinkErrors) != 0 ||
         DidASenderCount(table, intake, Signal::kRetransmissions) ||
         DidASenderCount(table, intake, Signal::kLostFromIt);
}

}  // namespace

std::vector<Intake> TellingIntakes(const Table& table) {
  constexpr double kLongerPing = 1.25;
  // Here a flow counts even if its step was too short to prove an outage.
  OutageSteps outage_steps;
  for (const auto& [key, load] : table.loads()) {
    if (load.was_unanswered) outage_steps.Add(load.step, key.second.rail);
  }
  std::map<std::pair<Pattern, uint32_t>, std::vector<double>> good_pings;  // By rail too.
  for (const Intake& intake : table.intakes()) {
    if (IsAGoodRateFor(table, intake.nic, intake.gbps()))
      good_pings[{intake.pattern, intake.nic.rail}].push_back(PingOf(table, intake));
  }
  std::vector<Intake> intakes = table.intakes();
  std::erase_if(intakes, [&](const Intake& intake) {
    if (!table.nic(intake.nic).is_infiniband || IsAGoodRateFor(table, intake.nic, intake.gbps()))
      return false;
    if (!outage_steps.Has(intake.step, intake.nic.rail) && !HasSignsOfAnOutage(table, intake))
      return false;
    const double usual_us = MedianOf(good_pings[{intake.pattern, intake.nic.rail}]);
    const bool had_a_slow_queue = usual_us != 0 && PingOf(table, intake) >= kLongerPing * usual_us;
    return !had_a_slow_queue || !DidASenderCount(table, intake, Signal::kTransmitWaits);
  });
  return intakes;
}

}  // namespace simverbs::mesh
