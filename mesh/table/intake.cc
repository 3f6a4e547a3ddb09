#include "simverbs/mesh/intake.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace simverbs::mesh {
namespace {

// Flows connect one after another, so the sum of their rates could be above the link's. Each is
// taken over the time for which the first of them wrote.
std::vector<double> RatesOverOneTime(const std::vector<const LoadResult*>& flows) {
  double longest = 0;
  // A sender that was frozen may have taken its rate long after the end of the step.
  for (const LoadResult* flow : flows)
    longest = std::max(longest, std::min(flow->writing_seconds, flow->seconds));
  std::vector<double> rates;
  rates.reserve(flows.size());
  for (const LoadResult* flow : flows)
    rates.push_back(longest != 0 ? flow->gbps * flow->writing_seconds / longest : flow->gbps);
  return rates;
}

}  // namespace

double Intake::gbps() const { return std::reduce(rates.begin(), rates.end()); }

std::vector<Intake> IntakesOf(const Loads& loads) {
  std::map<std::tuple<uint32_t, Pattern, Nic>, std::vector<Nic>> arriving;
  for (const auto& [key, load] : loads) {
    if (load.to) arriving[{load.step, load.pattern, *load.to}].push_back(key.second);
  }
  std::vector<Intake> intakes;
  for (const auto& [key, senders] : arriving) {
    const auto& [step, pattern, target] = key;
    std::vector<const LoadResult*> flows;
    flows.reserve(senders.size());
    for (const Nic sender : senders) flows.push_back(&loads.at({step, sender}));
    intakes.push_back({step, pattern, target, senders, RatesOverOneTime(flows)});
  }
  return intakes;
}

}  // namespace simverbs::mesh
