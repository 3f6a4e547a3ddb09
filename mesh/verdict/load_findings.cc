// Tells the troubles of a loaded fabric apart:
//
//   a pause storm       a NIC pauses its switch for long, and takes nothing or at other times all
//   a slow receiver     it takes little in every step, and pauses its switch if it can
//   no PFC              a NIC sends again under load and not otherwise, and is never paused
//   no ECN              incast builds a queue, and the target sends no CNP
//   too little uplink   flows that leave a switch are far slower than those that stay in it
//
// A storm or a slow receiver holds up flows that have nothing to do with it, so it hides the
// others.
#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "blame.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/load_summary.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {
namespace {

// Of a step or a round, for a pause to count as long.
constexpr double kLongShare = 0.25;
// ECMP's collisions and DCQCN cost a loaded fabric a good part of its rate, even where it has room.
constexpr double kLowShare = 0.6;

std::string GigabitsText(double gbps) { return RateText(1e9 * gbps); }

double SecondsOf(const std::vector<PortCounter>& counters, Signal signal) {
  return static_cast<double>(ValueOf(counters, signal)) / 1e6;
}

// The most that each NIC was seen to take, in a bandwidth round or under load.
std::map<Nic, double> BestReceiveRates(const Table& table) {
  std::map<Nic, double> best;
  table.ForEach([&](Nic /*from*/, Nic to, const Cell& cell) {
    if (cell.gbps != 0) best[to] = std::max<double>(best[to], cell.gbps);
  });
  // A bandwidth round may be short enough for a buffer to take it, so the load says more.
  std::map<Nic, double> under_load;
  for (const auto& [pattern, nics] : SummariseLoad(table)) {
    for (const auto& [nic, own] : nics) {
      for (const double gbps : own.received_gbps) under_load[nic] = std::max(under_load[nic], gbps);
    }
  }
  return under_load.empty() ? best : under_load;
}

// By the link rate of the rails, as only NICs that are as fast can be compared.
std::map<double, double> TypicalOf(const Table& table, const std::map<Nic, double>& intakes) {
  std::map<double, std::vector<double>> all;
  for (const auto& [nic, gbps] : intakes) all[table.link_gbps(nic.rail)].push_back(gbps);
  std::map<double, double> typical;
  for (const auto& [link_gbps, own] : all) typical[link_gbps] = MedianOf(own);
  return typical;
}

// For a NIC that counts its pauses and does not time them. A pause frame lasts for at most 65,535
// quanta of 512 bits, so a storm takes many. So does a busy NIC, but that one answers its peers.
bool PausesOftenAndFails(const Table& table, Nic nic, const PortResult& port) {
  constexpr double kGigabitsInLongestPause = 65535 * 512 / 1e9;
  const auto frames = static_cast<double>(ValueOf(port.counters.moved, Signal::kPausesSent));
  const double link_gbps = table.nic(nic).link_gbps;
  if (link_gbps == 0 || SecondsOf(port.counters.moved, Signal::kMicrosecondsPausing) != 0 ||
      frames * kGigabitsInLongestPause / link_gbps <= kLongShare * port.seconds)
    return false;
  uint32_t failures = 0;
  for (Nic peer{0, nic.rail}; peer.node < table.shape().nodes; ++peer.node) {
    if (peer != nic && table.at(peer, nic).state == PairState::kFailed) ++failures;
  }
  return 2 * failures >= table.shape().nodes;
}

std::set<Nic> LongPausers(const Table& table) {
  std::set<Nic> nics;
  for (const auto& [nic, port] : table.ports()) {
    if (port.seconds == 0) continue;
    if (SecondsOf(port.counters.moved, Signal::kMicrosecondsPausing) > kLongShare * port.seconds ||
        ValueOf(port.counters.moved, Signal::kLongPausesSent) != 0 ||
        PausesOftenAndFails(table, nic, port))
      nics.insert(nic);
  }
  for (const auto& [key, load] : table.loads()) {
    if (SecondsOf(load.counters, Signal::kMicrosecondsPausing) > kLongShare * load.seconds)
      nics.insert(key.second);
  }
  return nics;
}

class LoadAnalysis {
 public:
  explicit LoadAnalysis(Findings& findings) : findings_(findings), table_(findings.table) {}

  void Run() {
    if (AddStorms() || AddSlowReceivers()) return;
    AddLosses();
    AddMissingEcn();
    for (const auto& [link_gbps, norm] : table_.bandwidths()) AddNarrowUplinks(link_gbps);
  }

 private:
  const std::vector<PortCounter>& CountersOf(Nic nic) const {
    static const std::vector<PortCounter> none;
    const auto port = table_.ports().find(nic);
    return port != table_.ports().end() ? port->second.counters.moved : none;
  }

  // Calls `visit(from, load)` for each flow whose way was fine without load.
  template <typename Visit>
  void ForEachFlow(Visit visit) const {
    for (const auto& [key, load] : table_.loads()) {
      const Nic from = key.second;
      if (!load.to || findings_.WasSuspect(from) || findings_.WasSuspect(*load.to)) continue;
      const auto was_fine = [&](const Cell& cell) {
        return cell.state != PairState::kFailed && !cell.stalled;
      };
      if (was_fine(table_.at(from, *load.to)) && was_fine(table_.at(*load.to, from)))
        visit(from, load);
    }
  }

  bool AddStorms() {
    std::map<Nic, Finding> by_place;
    for (const Nic nic : StormSources(table_)) {
      const auto victims = std::ranges::count_if(table_.ports(), [&](const auto& port) {
        return port.first != nic &&
               ValueOf(port.second.counters.moved, Signal::kPausesReceived) != 0;
      });
      const std::chrono::microseconds held(std::min<uint64_t>(
          ValueOf(CountersOf(nic), Signal::kMicrosecondsPausing), INT64_MAX / 1000));
      std::string shown_by = Listed(CountersOf(nic), Signal::kPausesSent);
      if (shown_by.empty()) shown_by = Listed(CountersOf(nic), Signal::kLongPausesSent);
      if (shown_by.empty()) shown_by = Listed(CountersOf(nic), Signal::kMicrosecondsPausing);
      by_place[nic] = {
          "pause-storm",
          absl::StrFormat(
              "it is the source of a pause storm: it held its switch up%s (%s), and %s had pauses",
              held.count() != 0 ? " for " + TimeText(held) : "", shown_by,
              Count(static_cast<uint64_t>(victims), "other NIC")),
          "Take that port out of service, and see that the PFC watchdogs of the NICs and switches "
          "are on."};
    }
    findings_.AddForNics(by_place);
    return !by_place.empty();
  }

  bool AddSlowReceivers() {
    const std::map<Nic, double> intakes = BestReceiveRates(table_);
    const std::map<double, double> typicals = TypicalOf(table_, intakes);
    std::map<Nic, Finding> by_place;
    for (const auto& [nic, gbps] : intakes) {
      const double typical = typicals.at(table_.link_gbps(nic.rail));
      const std::string pauses = Listed(CountersOf(nic), Signal::kPausesSent);
      const bool overflows = ValueOf(CountersOf(nic), Signal::kOverflows) != 0;
      // An InfiniBand port holds its switch up without a frame, so there the rate must do.
      const bool shows_it = !pauses.empty() || overflows ||
                            (table_.nic(nic).is_infiniband && !findings_.WasSuspect(nic));
      if (!shows_it || gbps >= table_.bandwidth_share() * typical) continue;
      by_place[nic] = {
          "slow-receiver",
          absl::StrFormat("it is a slow receiver: it takes at most %s, where %s is typical",
                          GigabitsText(gbps), GigabitsText(typical)) +
              (pauses.empty() ? "" : ", and pauses its switch (" + pauses + ")"),
          "Look between the NIC and memory: its PCIe link, the IOMMU, and its NUMA node."};
    }
    findings_.AddForNics(by_place);
    return !by_place.empty();
  }

  void AddLosses() {
    std::map<Nic, uint64_t> retransmissions;
    std::map<Nic, uint64_t> pauses;
    ForEachFlow([&](Nic from, const LoadResult& load) {
      if (findings_.CrossesSuspectUplinks(from, *load.to)) return;
      if (const uint64_t count = ValueOf(load.counters, Signal::kRetransmissions))
        retransmissions[from] += count;
      if (const uint64_t count = ValueOf(load.counters, Signal::kPausesReceived))
        pauses[from] += count;
    });
    std::map<uint32_t, Finding> rails;
    std::map<Nic, Finding> nics;
    for (const auto& [nic, count] : retransmissions) {
      const auto is_on_rail = [rail = nic.rail](const auto& each) {
        return each.first.rail == rail;
      };
      const auto losers = static_cast<uint64_t>(std::ranges::count_if(retransmissions, is_on_rail));
      const NicInfo& info = table_.nic(nic);
      const std::string traffic = absl::StrFormat("ToS %u (DSCP %u)", info.tos, info.tos >> 2);
      if (!info.counts_pauses || info.is_infiniband || pauses.contains(nic)) {
        rails.emplace(nic.rail, Finding{"loss-under-load",
                                        "packets are lost under load, and not without it: " +
                                            Count(losers, "NIC") + " sent some again",
                                        "Check PFC and its headroom on the links between the "
                                        "switches, and the switches' counters of drops."});
      } else if (losers > 1 && std::ranges::none_of(pauses, is_on_rail)) {
        rails.emplace(
            nic.rail,
            Finding{"no-pfc",
                    "PFC is missing for " + traffic + ": under load " + Count(losers, "NIC") +
                        " sent packets again, and none was ever paused",
                    "See which priority the NICs and switches map that DSCP to, and whether it has "
                    "PFC; or give the --tos of the lossless class."});
      } else {
        nics[nic] = {"no-pfc",
                     "PFC is missing on its port: under load it had " +
                         Count(count, "retransmission") + ", and was never paused",
                     "Check PFC for " + traffic + " on the NIC and on its switch port."};
      }
    }
    findings_.AddForNics(nics);
    if (!rails.empty()) findings_.AddForRails(rails);
  }

  void AddMissingEcn() {
    constexpr double kLongQueueUs = 200;
    std::map<std::pair<uint32_t, Nic>, int> writers;  // By step and target.
    ForEachFlow([&](Nic /*from*/, const LoadResult& load) {
      if (load.gbps != 0) ++writers[{load.step, *load.to}];
    });
    std::set<Nic> congested;
    ForEachFlow([&](Nic from, const LoadResult& load) {
      // The ping of a flow that is alone waits in its own NIC, where nothing is marked.
      const bool is_slow =
          writers[{load.step, *load.to}] > 1 &&
          load.median_ping_us > kLongQueueUs + 4 * table_.latency(from, *load.to).typical;
      const bool has_queue = is_slow || ValueOf(load.counters, Signal::kPausesReceived) != 0 ||
                             ValueOf(load.counters, Signal::kRetransmissions) != 0;
      const NicInfo& target = table_.nic(*load.to);
      if (load.pattern == Pattern::kIncast && has_queue && target.counts_cnps &&
          !target.is_infiniband)
        congested.insert(*load.to);
    });
    std::set<uint32_t> rails_with_cnps;
    for (const auto& [nic, port] : table_.ports()) {
      if (ValueOf(port.counters.moved, Signal::kCnpsSent) != 0) rails_with_cnps.insert(nic.rail);
    }
    std::map<uint32_t, Finding> rails;
    std::map<Nic, Finding> nics;
    for (const Nic nic : congested) {
      if (!table_.ports().contains(nic) || ValueOf(CountersOf(nic), Signal::kCnpsSent) != 0)
        continue;
      const char* const advice =
          "Check that the switches mark this traffic class below their PFC threshold, and that "
          "DCQCN is on in the NICs.";
      if (rails_with_cnps.contains(nic.rail)) {
        nics[nic] = {"no-ecn",
                     "ECN is not working for it: incast built a queue, and it sent no CNP", advice};
      } else {
        rails[nic.rail] = {
            "no-ecn", "ECN is not working: incast built queues, and no NIC sent a CNP", advice};
      }
    }
    findings_.AddForNics(nics);
    if (!rails.empty()) findings_.AddForRails(rails);
  }

  // For the rails with that link rate.
  void AddNarrowUplinks(double link_gbps) {
    std::vector<double> local;
    std::vector<double> links;
    bool is_congested = false;
    // By switch, and then by step and direction. Where switches are not known, all count as one.
    std::map<std::optional<uint32_t>, std::map<std::pair<uint32_t, bool>, std::vector<double>>>
        crossing;
    ForEachFlow([&](Nic from, const LoadResult& load) {
      if (table_.link_gbps(from.rail) != link_gbps) return;
      if (load.pattern == Pattern::kLocal) local.push_back(load.gbps);
      const std::optional<uint32_t> own = table_.SwitchOf(from);
      if (load.pattern != Pattern::kPermutation || (own && own == table_.SwitchOf(*load.to)))
        return;
      links.push_back(table_.nic(from).link_gbps);
      is_congested |= ValueOf(load.counters, Signal::kCnpsHandled) != 0 ||
                      ValueOf(load.counters, Signal::kPausesReceived) != 0;
      crossing[own][{load.step, true}].push_back(load.gbps);
      crossing[table_.SwitchOf(*load.to)][{load.step, false}].push_back(load.gbps);
    });
    // Without flows to compare with, only the fabric's own signs tell it from slow hosts.
    if (local.empty() && !is_congested) return;
    const double full = MedianOf(local.empty() ? links : local);
    std::map<std::optional<uint32_t>, double> narrow;
    for (const auto& [index, groups] : crossing) {
      double best = 0;
      for (const auto& [group, rates] : groups) best = std::max(best, MeanOf(rates));
      if (best < kLowShare * full) narrow[index] = best;
    }
    for (const auto& [index, gbps] : narrow) {
      std::vector<uint32_t> switches;
      for (const auto& [other, rate] : narrow) {
        if (other && (other == index || narrow.size() == crossing.size()))
          switches.push_back(*other);
      }
      findings_.AddFor(
          switches.empty() ? Suspect{.kind = Suspect::Kind::kUplink} : UplinksOf(switches),
          {"too-little-uplink",
           absl::StrFormat("there is too little uplink: when all send across the switches, a NIC "
                           "gets %s, where %s %s",
                           GigabitsText(gbps),
                           local.empty() ? "its link has" : "inside a switch it gets",
                           GigabitsText(full)),
           "Unless the fabric is meant to be oversubscribed, look for uplinks that are down or "
           "slow, and at ECMP's hash."});
    }
  }

  Findings& findings_;
  const Table& table_;
};

}  // namespace

bool WasLongPaused(const PortResult& port) {
  return port.seconds != 0 &&
         SecondsOf(port.counters.moved, Signal::kMicrosecondsPaused) > kLongShare * port.seconds;
}

std::vector<Nic> StormSources(const Table& table) {
  const std::set<Nic> pausers = LongPausers(table);
  if (pausers.empty()) return {};
  const std::map<Nic, double> intakes = BestReceiveRates(table);
  const std::map<double, double> typicals = TypicalOf(table, intakes);
  std::vector<Nic> sources;
  for (const Nic nic : pausers) {
    const double gbps = intakes.contains(nic) ? intakes.at(nic) : 0;
    if (gbps == 0 || gbps >= table.bandwidth_share() * typicals.at(table.link_gbps(nic.rail)))
      sources.push_back(nic);
  }
  // Where most NICs do it, it is how they take a load that is too much for them.
  if (2 * sources.size() > table.ports().size()) sources.clear();
  return sources;
}

void AddLoadFindings(Findings& findings) { LoadAnalysis(findings).Run(); }

}  // namespace simverbs::mesh
