// Finds the NICs that do not take what they are sent:
//
//   a pause storm     a NIC pauses its switch for long, and takes nothing or at other times all
//   a slow receiver   it takes little, and pauses its switch or discards packets
#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "dropouts.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/load_summary.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "telling_intakes.h"

namespace simverbs::mesh {
namespace {

// Of a step or a round, for a pause to count as long.
constexpr double kLongShare = 0.25;
// Any busy NIC pauses, waits or discards now and then. To be what limits a step, that must account
// for these shares of what the step fell short by. They are small because a pause also makes DCQCN
// slow the senders, and a discard costs far more than its own packet.
constexpr double kShareOfShortfallHeldUp = 0.1;
constexpr double kShareOfShortfallDiscarded = 0.001;

double SecondsOf(const std::vector<PortCounter>& counters, Signal signal) {
  return static_cast<double>(ValueOf(counters, signal)) / 1e6;
}

// For a NIC that counts its pauses and does not time them: the longest that they can have lasted.
// A pause frame lasts for at most 65,535 quanta of 512 bits. It is 0 for any other NIC.
double MostSecondsOfUntimedPauses(const NicInfo& nic, const std::vector<PortCounter>& counters) {
  constexpr double kGigabitsInLongestPause = 65535 * 512 / 1e9;
  if (nic.link_gbps == 0 || SecondsOf(counters, Signal::kMicrosecondsPausing) != 0) return 0;
  const auto frames = static_cast<double>(ValueOf(counters, Signal::kPausesSent));
  return frames * kGigabitsInLongestPause / nic.link_gbps;
}

// The most that each NIC was seen to take, in a bandwidth round or under load.
std::map<Nic, double> BestReceiveRates(const Table& table, const std::vector<Intake>& intakes) {
  std::map<Nic, double> best;
  for (const Intake& intake : intakes) best[intake.nic] = std::max(best[intake.nic], intake.gbps());
  // A bandwidth round may be short enough for a buffer to take it, so the load says more.
  if (!best.empty()) return best;
  table.ForEach([&](Nic /*from*/, Nic to, const Cell& cell) {
    if (cell.gbps != 0) best[to] = std::max<double>(best[to], cell.gbps);
  });
  return best;
}

bool IsLowEvenWithUnfinishedWrites(const Table& table, const Intake& intake,
                                   const LoadResult& flow) {
  if (flow.pattern != Pattern::kIncast || flow.gbps == 0 || !table.CanFillALink(intake.nic.rail))
    return false;
  if (ValueOf(flow.counters, Signal::kRetransmissions) != 0) return false;
  const double unfinished_gbps =
      8e-9 * static_cast<double>(UnfinishedBytes(table, flow)) / flow.seconds_of_rate();
  // In a still shorter step, the late acknowledgements of finished WRITEs matter as much.
  const double full_gbps = FullRateOf(table, intake.nic);
  return unfinished_gbps < 0.15 * full_gbps && intake.gbps() + unfinished_gbps < 0.5 * full_gbps;
}

// An InfiniBand port holds its switch up without a frame, so that shows only at a sender, and only
// at one that needs no uplink. In an incast the senders wait anyway, but no congestion control
// slows them, so there the rate is the evidence. The length of a tick of waiting is the vendor's
// choice, and this takes it for a microsecond.
bool HoldsUpAnInfinibandSender(const Table& table, const Intake& intake, double shortfall) {
  return std::ranges::any_of(intake.senders, [&](Nic from) {
    const LoadResult& flow = table.loads().at({intake.step, from});
    return table.ShareASwitch(from, intake.nic) &&
           (HasATellingRate(table, flow) || IsLowEvenWithUnfinishedWrites(table, intake, flow)) &&
           SecondsOf(flow.counters, Signal::kTransmitWaits) >
               kShareOfShortfallHeldUp * shortfall * flow.seconds;
  });
}

// Whether it was the receiver that kept a step below `full_gbps`, and not the senders or the
// network.
bool IsLimitedByItsNic(const Table& table, const Intake& intake, double full_gbps) {
  const NicInfo& nic = table.nic(intake.nic);
  const double shortfall = 1 - intake.gbps() / full_gbps;
  if (nic.is_infiniband) return HoldsUpAnInfinibandSender(table, intake, shortfall);
  const auto own = table.loads().find({intake.step, intake.nic});
  if (own == table.loads().end()) return false;
  const LoadResult& step = own->second;
  constexpr double kGigabitsInLargestPacket = 4096 * 8e-9;
  const double lost_seconds = shortfall * step.seconds;
  const double pausing_seconds = SecondsOf(step.counters, Signal::kMicrosecondsPausing);
  const double discarded_seconds = static_cast<double>(ValueOf(step.counters, Signal::kOverflows)) *
                                   kGigabitsInLargestPacket / full_gbps;
  return pausing_seconds > kShareOfShortfallHeldUp * lost_seconds ||
         MostSecondsOfUntimedPauses(nic, step.counters) > step.seconds ||
         discarded_seconds > kShareOfShortfallDiscarded * lost_seconds;
}

// The NICs that held a step of the load well below the rate of their links, each with the most that
// it took in such a step. That needs no faster NIC to compare with. A good rate clears a NIC of the
// steps before it, but not of later ones, as a NIC may turn slow.
std::map<Nic, double> Bottlenecks(const Table& table, const std::vector<Intake>& intakes) {
  const std::set<Nic> slow_senders = SlowWithEveryone(table);
  std::map<Nic, double> rates;
  for (const Intake& intake : intakes) {
    if (intake.has_one_sender() && slow_senders.contains(intake.senders[0])) continue;
    if (IsAGoodRateFor(table, intake.nic, intake.gbps())) {
      rates.erase(intake.nic);
    } else if (IsLimitedByItsNic(table, intake, FullRateOf(table, intake.nic))) {
      rates[intake.nic] = std::max(rates[intake.nic], intake.gbps());
    }
  }
  return rates;
}

// What the NICs take, and what they should.
struct ReceiveRates {
  explicit ReceiveRates(const Table& table)
      : table(table),
        intakes(TellingIntakes(table)),
        best(BestReceiveRates(table, intakes)),
        bottlenecks(Bottlenecks(table, intakes)) {
    std::map<double, std::vector<double>> all;
    for (const auto& [nic, gbps] : best) {
      if (!bottlenecks.contains(nic)) all[table.link_gbps(nic.rail)].push_back(gbps);
    }
    for (const auto& [link_gbps, own] : all) typicals[link_gbps] = MedianOf(own);
  }

  // The typical rate of the NICs whose rails are as fast; the link rate if all are bottlenecks.
  double ExpectedOf(Nic nic) const {
    const auto typical = typicals.find(table.link_gbps(nic.rail));
    return typical != typicals.end() ? typical->second : table.link_gbps(nic.rail);
  }
  bool IsAlwaysSlow(Nic nic) const {
    return best.contains(nic) && best.at(nic) < table.bandwidth_share() * ExpectedOf(nic);
  }

  const Table& table;
  const std::vector<Intake> intakes;
  const std::map<Nic, double> best;
  const std::map<Nic, double> bottlenecks;
  std::map<double, double> typicals;  // By the link rate of the rails.
};

// A storm takes many pause frames. So does a busy NIC, but that one answers its peers.
bool PausesOftenAndFails(const Table& table, Nic nic, const PortResult& port) {
  if (MostSecondsOfUntimedPauses(table.nic(nic), port.counters.moved) <= kLongShare * port.seconds)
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

// Of the NICs that always take less than is typical, those that are themselves the reason.
std::set<Nic> SlowerThanTheirPeers(const Findings& findings, const ReceiveRates& rates) {
  const Table& table = findings.table;
  const auto is_slower = [&](Nic nic) {
    return rates.IsAlwaysSlow(nic) && rates.typicals.contains(table.link_gbps(nic.rail));
  };
  std::set<Nic> nics;
  for (const Intake& intake : rates.intakes) {
    if (!is_slower(intake.nic)) continue;
    // A still slower receiver is slow to take the acknowledgements of what it sends.
    const auto seems_sound = [&](Nic sender) {
      if (findings.WasSuspect(sender)) return false;
      return !is_slower(sender) || rates.best.at(sender) >= 0.5 * rates.best.at(intake.nic);
    };
    // On InfiniBand the rate may be all the evidence, so it is enough that a sender seems sound.
    if (table.nic(intake.nic).is_infiniband
            ? std::ranges::any_of(intake.senders, seems_sound)
            : IsLimitedByItsNic(table, intake, rates.ExpectedOf(intake.nic)))
      nics.insert(intake.nic);
  }
  if (!table.intakes().empty()) return nics;
  // Without a load, the counters are those of the whole run, and cannot be set against a rate.
  for (const Nic nic : table.Nics()) {
    const std::vector<PortCounter>& counters = CountersOf(table, nic);
    if (is_slower(nic) &&
        (table.nic(nic).is_infiniband || ValueOf(counters, Signal::kPausesSent) != 0 ||
         ValueOf(counters, Signal::kOverflows) != 0))
      nics.insert(nic);
  }
  return nics;
}

// Whether a bandwidth test from the NIC was good, and no probe to it failed.
bool WorksOtherwise(const Table& table, Nic nic) {
  bool sends_well = false;
  for (Nic peer{0, nic.rail}; peer.node < table.shape().nodes; ++peer.node) {
    if (table.at(peer, nic).state == PairState::kFailed) return false;
    const Cell& cell = table.at(nic, peer);
    if (cell.state == PairState::kOk && cell.gbps != 0) sends_well = true;
  }
  return sends_well;
}

}  // namespace

bool WasLongPaused(const PortResult& port) {
  return port.seconds != 0 &&
         SecondsOf(port.counters.moved, Signal::kMicrosecondsPaused) > kLongShare * port.seconds;
}

std::vector<Nic> StormSources(const Table& table) {
  const std::set<Nic> pausers = LongPausers(table);
  if (pausers.empty()) return {};
  const ReceiveRates rates(table);
  // A NIC that takes connections takes something, even if no whole WRITE fits into a step.
  std::set<Nic> answering;
  for (const auto& [key, load] : table.loads()) {
    if (load.to && !load.was_unanswered) answering.insert(*load.to);
  }
  for (const Nic nic : CutOffNics(table)) answering.erase(nic);
  std::vector<Nic> sources;
  std::vector<uint32_t> overloaded(table.shape().rails);
  for (const Nic nic : table.Nics()) {
    const bool takes_nothing =
        !rates.best.contains(nic) || (rates.best.at(nic) == 0 && !answering.contains(nic));
    const bool is_source = pausers.contains(nic) && (takes_nothing || !rates.IsAlwaysSlow(nic));
    if (is_source) sources.push_back(nic);
    if (is_source || rates.bottlenecks.contains(nic)) ++overloaded[nic.rail];
  }
  // Where most NICs of a rail do it, it is how they take a load that is too much for them.
  std::erase_if(sources, [&](Nic nic) { return 2 * overloaded[nic.rail] > table.shape().nodes; });
  return sources;
}

bool AddStorms(Findings& findings) {
  const Table& table = findings.table;
  std::map<Nic, Finding> by_place;
  for (const Nic nic : StormSources(table)) {
    const std::vector<PortCounter>& counters = CountersOf(table, nic);
    const auto victims = std::ranges::count_if(table.ports(), [&](const auto& port) {
      return port.first != nic && ValueOf(port.second.counters.moved, Signal::kPausesReceived) != 0;
    });
    const std::chrono::microseconds held(
        std::min<uint64_t>(ValueOf(counters, Signal::kMicrosecondsPausing), INT64_MAX / 1000));
    std::string shown_by = Listed(counters, Signal::kPausesSent);
    if (shown_by.empty()) shown_by = Listed(counters, Signal::kLongPausesSent);
    if (shown_by.empty()) shown_by = Listed(counters, Signal::kMicrosecondsPausing);
    by_place[nic] = {
        "pause-storm",
        absl::StrFormat(
            "it is the source of a pause storm: it held its switch up%s (%s), and %s had pauses",
            held.count() != 0 ? " for " + TimeText(held) : "", shown_by,
            Count(static_cast<uint64_t>(victims), "other NIC")),
        "Take that port out of service, and see that the PFC watchdogs of the NICs and switches "
        "are on."};
  }
  findings.AddForNics(by_place);
  return !by_place.empty();
}

bool AddSlowReceivers(Findings& findings) {
  const Table& table = findings.table;
  const ReceiveRates rates(table);
  const std::set<Nic> slower = SlowerThanTheirPeers(findings, rates);
  std::map<Nic, Finding> by_place;
  const std::set<Nic> cut_off = CutOffNics(table);
  for (const auto& [nic, gbps] : rates.best) {
    if (cut_off.contains(nic) || (gbps == 0 && findings.WasSuspect(nic))) continue;
    // On InfiniBand only a good rate the other way shows that a suspect has no other trouble.
    if (table.nic(nic).is_infiniband && findings.WasSuspect(nic) && !WorksOtherwise(table, nic))
      continue;
    std::string why = "it is a slow receiver: ";
    if (slower.contains(nic)) {
      why += gbps != 0 ? "it takes at most " + GigabitsText(gbps) : "it takes almost nothing";
      why += ", where " + GigabitsText(rates.ExpectedOf(nic)) + " is typical";
    } else if (rates.bottlenecks.contains(nic)) {
      absl::StrAppendFormat(&why, "under load it takes only %s on a link of %g Gb/s",
                            GigabitsText(rates.bottlenecks.at(nic)), table.nic(nic).link_gbps);
    } else {
      continue;
    }
    const std::string pauses = Listed(CountersOf(table, nic), Signal::kPausesSent);
    if (!pauses.empty()) why += ", and pauses its switch (" + pauses + ")";
    by_place[nic] = {
        "slow-receiver", why,
        "Look between the NIC and memory: its PCIe link, the IOMMU, and its NUMA node."};
  }
  findings.SetAside(by_place);
  return !by_place.empty();
}

}  // namespace simverbs::mesh
