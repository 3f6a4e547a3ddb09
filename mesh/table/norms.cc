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

namespace simverbs::mesh {
namespace {

// Fewer pairs than this have no norm.
constexpr size_t kFewestForANorm = 6;

// For each, `Limit` is the value beyond which a pair is an outlier beside one with that value.
struct Latencies {
  static bool IsBetter(double one, double other) { return one < other; }
  static double Limit(double us) { return std::max(3 * us, us + 20); }
};

struct Rates {
  static bool IsBetter(double one, double other) { return one > other; }
  static double Limit(double gbps) { return Margins::kBandwidthShare * gbps; }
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

// Of values that have the best first.
double BetterQuartile(const std::vector<float>& values) { return values[(values.size() - 1) / 4]; }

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

// Where a gap parts the best values from the better quartile, it leaves only those.
template <typename Scale>
void KeepThoseBeforeAGap(const Table& table, const Measure& measure, std::vector<float>& values) {
  const auto are_a_part = [&](size_t place) {
    const Band best(table, measure, values[0], values[place - 1]);
    // A few NICs that do well with each other show what the rest should do, unless they are merely
    // the only ones that share a switch.
    return best.IsWidespread() || (best.IsClique() && !best.FollowsTheSwitches());
  };
  values.resize(
      FindGap<Scale>(values, 2, (values.size() - 1) / 4, are_a_part).value_or(values.size()));
}

// However noisy the run, the values behind a gap are no noise. So the threshold is at most there.
template <typename Scale>
double AtMostAtAGap(const Table& table, const Measure& measure, const std::vector<float>& values,
                    double threshold) {
  const auto are_a_part = [&](size_t place) {
    return Band(table, measure, values[place], values.back()).IsWidespread();
  };
  const std::optional<size_t> gap =
      FindGap<Scale>(values, (values.size() - 1) / 4 + 1, values.size() - 1, are_a_part);
  return gap ? std::min(threshold, Scale::Limit(values[*gap - 1]), Scale::IsBetter) : threshold;
}

// Whether some pair is beyond the usual threshold, and not beyond the wider one.
template <typename Scale>
bool ExcusesAny(const std::vector<float>& values, double usual, double threshold) {
  return std::ranges::any_of(values, [&](double value) {
    return Scale::IsBetter(usual, value) && !Scale::IsBetter(threshold, value);
  });
}

// That figure of the pairs that passed, and whose Table::LinkGbps is `link_gbps`.
Measure MeasureOf(const Table& table, float Cell::*figure, double link_gbps) {
  return [&table, figure, link_gbps](Nic from, Nic to) {
    const Cell& cell = table.at(from, to);
    const bool counts = cell.state != PairState::kFailed && table.LinkGbps(from, to) == link_gbps;
    return counts ? cell.*figure : 0;
  };
}

Norm LatencyNorm(const Table& table, double link_gbps, const Margins& margins) {
  const Measure latency = MeasureOf(table, &Cell::latency_us, link_gbps);
  std::vector<float> values = Measurements(table, latency);
  if (values.empty()) return {};
  const bool are_enough = values.size() >= kFewestForANorm;
  std::ranges::sort(values);
  KeepThoseBeforeAGap<Latencies>(table, latency, values);
  const double typical = BetterQuartile(values);
  if (margins.latency_factor) return {typical, *margins.latency_factor * typical};
  if (!are_enough) return {typical};
  const double noise = typical - values[0];
  const double usual = Latencies::Limit(typical);
  const double threshold =
      AtMostAtAGap<Latencies>(table, latency, values, std::max(usual, typical + 20 * noise));
  return {typical, threshold, ExcusesAny<Latencies>(values, usual, threshold)};
}

// The most that a norm allows for links that are `slowdown` times slower. At worst, all of a ping's
// time is that of its bytes on the wire.
Norm ForSlowerLinks(const Norm& norm, double slowdown) {
  const double extra_us = (slowdown - 1) * norm.typical;
  return {norm.typical + extra_us, norm.threshold + extra_us};
}

}  // namespace

std::map<double, Norm> LatencyNorms(const Table& table, const Margins& margins) {
  std::map<double, Norm> own_norms;
  for (uint32_t rail = 0; rail < table.shape().rails; ++rail) {
    const double gbps = table.link_gbps(rail);
    if (!own_norms.contains(gbps)) own_norms[gbps] = LatencyNorm(table, gbps, margins);
  }
  // Rails that are slow throughout have no outliers by their own norm, so they are held to that of
  // the other rails if their link rate cannot explain the difference.
  std::map<double, Norm> norms = own_norms;
  for (auto& [gbps, norm] : norms) {
    for (const auto& [other_gbps, other] : own_norms) {
      if (other_gbps == gbps || other.threshold == 0) continue;
      const Norm allowed = ForSlowerLinks(other, std::max(other_gbps / gbps, 1.0));
      if (norm.typical > allowed.threshold) norm = allowed;
    }
  }
  return norms;
}

Norm BandwidthNorm(const Table& table, double link_gbps, const Margins& margins) {
  const Measure rate = MeasureOf(table, &Cell::gbps, link_gbps);
  std::vector<float> values = Measurements(table, rate);
  if (values.empty()) return {};
  const bool are_enough = values.size() >= kFewestForANorm;
  std::ranges::sort(values, std::greater());
  // No luck takes a pair near the rate of its links, so that needs neither a gap nor a margin for
  // noise.
  const auto is_near_link_rate = [&](double gbps) {
    return link_gbps != 0 && gbps >= Rates::Limit(link_gbps);
  };
  if (!is_near_link_rate(values[0])) {
    KeepThoseBeforeAGap<Rates>(table, rate, values);
  } else if (!is_near_link_rate(BetterQuartile(values))) {
    std::erase_if(values, std::not_fn(is_near_link_rate));
  }
  const double typical = BetterQuartile(values);
  if (margins.bandwidth_share) return {typical, *margins.bandwidth_share * typical};
  if (!are_enough) return {typical};
  const double noise = is_near_link_rate(typical) ? 0 : values[0] - typical;
  const double usual = Rates::Limit(typical);
  const double threshold = AtMostAtAGap<Rates>(
      table, rate, values, std::clamp(typical - 8 * noise, 0.1 * typical, usual));
  return {typical, threshold, ExcusesAny<Rates>(values, usual, threshold)};
}

}  // namespace simverbs::mesh
