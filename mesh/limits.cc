// The limits that a line's figures are held to.
#include <string>

#include "simverbs/mesh/line.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {

std::string Limits::MissedBy(const PairResult& pair) const {
  if (pair.failed()) return "";
  if (max_latency && pair.max_latency_us > Microseconds(*max_latency))
    return "a ping took longer than --max-latency " + FormatDuration(*max_latency);
  const auto least = static_cast<double>(min_bits_per_second.value_or(0));
  if (pair.gbps * 1e9 >= least) return "";
  if (pair.gbps == 0)
    return "no rate was measured for --min-bandwidth, as the nodes ran without --bw";
  return "the rate was below --min-bandwidth " + RateText(least);
}

std::string Limits::MissedBy(const PortNews& port) const {
  if (!max_retransmits || port.counters.device.empty()) return "";
  return port.counters.WhyOver(*max_retransmits);
}

}  // namespace simverbs::mesh
