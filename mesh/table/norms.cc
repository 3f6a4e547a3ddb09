// The typical pair is at the better quartile, and how far the best lie from it shows the noise of
// the run. But half the nodes, or the links between the switches, have a part in more than three
// quarters of the pairs. So where a few pairs are clearly better than the rest, they set the norm.
#include "norms.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "simverbs/mesh/quartile.h"

namespace simverbs::mesh {
namespace {

// A table with fewer pairs than this has no outliers, unless a margin is given.
constexpr size_t kFewestForANorm = 6;

// For each, `Limit` is the value beyond which a pair is an outlier beside one with that value.
// `IsBeyondSwitches` says whether the way through a few more switches cannot cost so much.
struct Latencies {
  static bool IsBetter(double one, double other) { return one < other; }
  static double Limit(double us) { return std::max(3 * us, us + 20); }
  static bool IsBeyondSwitches(double near_us, double far_us) { return far_us > near_us + 100; }
};

struct Rates {
  static bool IsBetter(double one, double other) { return one > other; }
  static double Limit(double gbps) { return Margins::kBandwidthShare * gbps; }
  // Uplinks may be oversubscribed by any ratio.
  static bool IsBeyondSwitches(double /*near_gbps*/, double /*far_gbps*/) { return false; }
};

// A pair's latency or its rate. It is 0 for a pair that has none, or that is not compared.
using Measure = std::function<float(Nic from, Nic to)>;

std::vector<float> Measurements(const Table& table, const Measure& measure) {
  std::vector<float> values;
  table.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
    if (const float value = measure(from, to); value != 0) values.push_back(value);
  });
  return values;
}

// The pairs whose values lie in a range. They may be a part of the cluster, or only the lucky or
// unlucky probes of a noisy run.
class Band {
 public:
  Band(const Table& table, const Measure& measure, float one_end, float other_end)
      : table_(table),
        measure_(measure),
        least_(std::min(one_end, other_end)),
        most_(std::max(one_end, other_end)) {
    table.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
      if (!Has(from, to)) return;
      clients_.insert(from);
      if (IsOutside(to, from)) holds_both_ways_ = false;
    });
  }

  // Whether they hold in both directions, and take in over a quarter of the nodes.
  bool IsWidespread() const {
    std::set<uint32_t> nodes;
    for (const Nic nic : clients_) nodes.insert(nic.node);
    return holds_both_ways_ && nodes.size() >= 2 && 4 * nodes.size() > table_.shape().nodes;
  }

  // Whether they are all the pairs among some NICs, however few.
  bool IsClique() const {
    bool is_complete = holds_both_ways_ && clients_.size() >= 2;
    table_.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
      if (IsOutside(from, to) && clients_.contains(from) && clients_.contains(to))
        is_complete = false;
    });
    return is_complete;
  }

  // Whether they are just the pairs that stay inside a switch.
  bool FollowsTheSwitches() const {
    bool follows = true;
    table_.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
      if (table_.ShareASwitch(from, to) ? IsOutside(from, to) : Has(from, to)) follows = false;
    });
    return follows;
  }

  // Whether one of them crosses uplinks, while a pair that stays inside a switch is not among them.
  bool ContradictsTheSwitches() const {
    bool has_a_far_pair = false;
    bool lacks_a_near_pair = false;
    table_.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
      if (table_.CrossesUplinks(from, to) && Has(from, to)) has_a_far_pair = true;
      if (table_.ShareASwitch(from, to) && IsOutside(from, to)) lacks_a_near_pair = true;
    });
    return has_a_far_pair && lacks_a_near_pair;
  }

 private:
  bool Has(Nic from, Nic to) const {
    const float value = measure_(from, to);
    return value >= least_ && value <= most_;
  }
  bool IsOutside(Nic from, Nic to) const { return measure_(from, to) != 0 && !Has(from, to); }

  const Table& table_;
  const Measure& measure_;
  const float least_;
  const float most_;
  std::set<Nic> clients_;
  bool holds_both_ways_ = true;
};

// The place in `values`, from `first` to `last`, of the first that is an outlier beside the one
// before it, and for which `parts_the_cluster` holds.
template <typename Scale>
std::optional<size_t> FindGap(const std::vector<float>& values, size_t first, size_t last,
                              const std::function<bool(size_t)>& parts_the_cluster) {
  for (size_t place = first; place <= last; ++place) {
    if (Scale::IsBetter(Scale::Limit(values[place - 1]), values[place]) && parts_the_cluster(place))
      return place;
  }
  return std::nullopt;
}

// Where a gap parts the best values from the better quartile, it leaves only those. A few NICs that
// do well with each other show what the rest should do, unless they may merely share a switch. If
// that cannot be decided, it leaves all the values, and returns Norm::best_of_a_few.
template <typename Scale>
double KeepThoseBeforeAGap(const Table& table, const Measure& measure, std::vector<float>& values) {
  double best_of_a_few = 0;
  const auto set_the_norm = [&](size_t place) {
    const Band best(table, measure, values[0], values[place - 1]);
    if (best.IsWidespread()) return true;
    if (!best.IsClique() || best.FollowsTheSwitches()) return false;
    if (Scale::IsBeyondSwitches(values[place - 1], values[place]) || best.ContradictsTheSwitches())
      return true;
    best_of_a_few = values[0];
    return false;
  };
  const std::optional<size_t> gap =
      FindGap<Scale>(values, 2, PlaceOfBetterQuartile(values.size()), set_the_norm);
  if (!gap) return best_of_a_few;
  values.resize(*gap);
  return 0;
}

// However noisy the run, the values behind a gap are no noise. So the threshold is at most there.
template <typename Scale>
double AtMostAtAGap(const Table& table, const Measure& measure, const std::vector<float>& values,
                    double threshold) {
  const auto are_a_part = [&](size_t place) {
    return Band(table, measure, values[place], values.back()).IsWidespread();
  };
  const std::optional<size_t> gap = FindGap<Scale>(values, PlaceOfBetterQuartile(values.size()) + 1,
                                                   values.size() - 1, are_a_part);
  return gap ? std::min(threshold, Scale::Limit(values[*gap - 1]), Scale::IsBetter) : threshold;
}

// Whether some pair is beyond the usual threshold, and not beyond the wider one.
template <typename Scale>
bool ExcusesAny(const std::vector<float>& values, double usual, double threshold) {
  return std::ranges::any_of(values, [&](double value) {
    return Scale::IsBetter(usual, value) && !Scale::IsBetter(threshold, value);
  });
}

// It is 0 for a pair that failed.
float FigureOf(const Cell& cell, float Cell::*figure) {
  return cell.state != PairState::kFailed ? cell.*figure : 0;
}

// That figure of the pairs whose Table::LinkGbps is `link_gbps`.
Measure MeasureOf(const Table& table, float Cell::*figure, double link_gbps) {
  return [&table, figure, link_gbps](Nic from, Nic to) {
    return table.LinkGbps(from, to) == link_gbps ? FigureOf(table.at(from, to), figure) : 0;
  };
}

// A ping's bytes go to the server and back.
double MicrosecondsOnTheWire(uint32_t ping_bytes, double link_gbps) {
  return 2 * 8e-3 * ping_bytes / link_gbps;
}

// All nodes probe at once, so a ping may share a link with a ping from each other node and with one
// to it. A small ping may also wait behind a large one at a host, and again on an uplink.
void AllowForQueues(const Table& table, double link_gbps, Norm& norm) {
  constexpr uint32_t kMostOnOneLink = 32;
  const Workload& workload = table.workload();
  const uint32_t pings = std::min(2 * table.shape().nodes, kMostOnOneLink);
  const double behind_its_like = pings * MicrosecondsOnTheWire(workload.ping_bytes, link_gbps);
  const double behind_a_large_one = MicrosecondsOnTheWire(workload.largest_ping_bytes, link_gbps);
  norm.threshold = std::max(norm.threshold, norm.typical + behind_its_like);
  norm.most_by_chance = 2 * (norm.typical + behind_a_large_one);
}

// For each link rate, how much of a ping's time is excused because its bytes take longer there than
// on the fastest links. That is never more than the best pings of the two differ by.
std::map<double, double> AllowancesForSlowerLinks(const Table& table) {
  std::map<double, double> allowances;
  for (uint32_t rail = 0; rail < table.shape().rails; ++rail) allowances[table.link_gbps(rail)] = 0;
  double fastest_gbps = 0;
  double fastest_us = 0;
  for (auto each = allowances.rbegin(); each != allowances.rend(); ++each) {
    auto& [gbps, allowance] = *each;
    const std::vector<float> values =
        Measurements(table, MeasureOf(table, &Cell::latency_us, gbps));
    if (values.empty()) continue;
    const double best_us = std::ranges::min(values);
    if (fastest_us == 0) {
      fastest_gbps = gbps;
      fastest_us = best_us;
      continue;
    }
    // A ping of unknown size may have spent all its time on the wire.
    const uint32_t bytes = table.workload().ping_bytes;
    const double wire_us = bytes != 0 ? MicrosecondsOnTheWire(bytes, fastest_gbps) : fastest_us;
    allowance = std::clamp(best_us - fastest_us, 0.0, (fastest_gbps / gbps - 1) * wire_us);
  }
  return allowances;
}

Norm LatencyNorm(const Table& table, const Measure& latency, const Margins& margins) {
  std::vector<float> values = Measurements(table, latency);
  if (values.empty()) return {};
  const bool are_enough = values.size() >= kFewestForANorm;
  std::ranges::sort(values);
  const double best_of_a_few = KeepThoseBeforeAGap<Latencies>(table, latency, values);
  const double typical = BetterQuartile(values);
  if (margins.latency_factor)
    return {typical, *margins.latency_factor * typical, false, best_of_a_few};
  if (!are_enough) return {typical};
  const double noise = typical - values[0];
  const double usual = Latencies::Limit(typical);
  const double threshold =
      AtMostAtAGap<Latencies>(table, latency, values, std::max(usual, typical + 20 * noise));
  return {typical, threshold, ExcusesAny<Latencies>(values, usual, threshold), best_of_a_few};
}

}  // namespace

// The pings of all rails make one norm, as if all had the fastest links.
std::map<double, Norm> LatencyNorms(const Table& table, const Margins& margins) {
  const std::map<double, double> allowances = AllowancesForSlowerLinks(table);
  const Measure on_the_fastest_links = [&](Nic from, Nic to) {
    const double us = FigureOf(table.at(from, to), &Cell::latency_us);
    return static_cast<float>(us != 0 ? us - allowances.at(table.LinkGbps(from, to)) : 0);
  };
  const Norm common = LatencyNorm(table, on_the_fastest_links, margins);
  std::map<double, Norm> norms;
  for (const auto& [gbps, allowance] : allowances) {
    Norm& norm = norms[gbps] = common;
    for (double* us : {&norm.typical, &norm.threshold, &norm.best_of_a_few}) {
      if (*us != 0) *us += allowance;
    }
    if (norm.threshold != 0 && gbps != 0 && !margins.latency_factor)
      AllowForQueues(table, gbps, norm);
  }
  return norms;
}

Norm BandwidthNorm(const Table& table, double link_gbps, const Margins& margins) {
  const Measure rate = MeasureOf(table, &Cell::gbps, link_gbps);
  std::vector<float> values = Measurements(table, rate);
  if (values.empty()) return {};
  const Measure any_rate = [&](Nic from, Nic to) {
    return FigureOf(table.at(from, to), &Cell::gbps);
  };
  const bool are_enough =
      values.size() >= kFewestForANorm || Measurements(table, any_rate).size() >= kFewestForANorm;
  std::ranges::sort(values, std::greater());
  // No luck takes a pair near the rate of its links, so that needs neither a gap nor a margin for
  // noise.
  const auto is_near_link_rate = [&](double gbps) {
    return link_gbps != 0 && gbps >= Rates::Limit(link_gbps);
  };
  double best_of_a_few = 0;
  if (!is_near_link_rate(values[0])) {
    best_of_a_few = KeepThoseBeforeAGap<Rates>(table, rate, values);
  } else if (!is_near_link_rate(BetterQuartile(values))) {
    std::erase_if(values, std::not_fn(is_near_link_rate));
  }
  const double typical = BetterQuartile(values);
  if (margins.bandwidth_share)
    return {typical, *margins.bandwidth_share * typical, false, best_of_a_few};
  if (!are_enough || table.workload().has_tiny_writes()) return {typical};
  const double noise = is_near_link_rate(typical) ? 0 : values[0] - typical;
  const double usual = Rates::Limit(typical);
  const double threshold = AtMostAtAGap<Rates>(
      table, rate, values, std::clamp(typical - 8 * noise, 0.1 * typical, usual));
  return {typical, threshold, ExcusesAny<Rates>(values, usual, threshold), best_of_a_few};
}

}  // namespace simverbs::mesh
