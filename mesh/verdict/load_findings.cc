// Tells the troubles of a loaded fabric apart, where its receivers keep up:
//
//   no ECN              incast builds a queue, and the target sends no CNP
//   too little uplink   flows that leave a switch are far slower than those that stay in it
//   below link rate     even the flows that stay in a switch are far slower than their links
//   a slow sender       a NIC is slow with every target, and those take more from others
#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "blame.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/load_summary.h"
#include "simverbs/mesh/quartile.h"

namespace simverbs::mesh {
namespace {

// ECMP's collisions and DCQCN cost a loaded fabric a good part of its rate, even where it has room.
constexpr double kLowShare = 0.6;
// DCQCN at first slows a flow far too much, and takes this long to settle.
constexpr double kSecondsToSettle = 0.02;
constexpr double kLowShareUntilThen = 0.35;

class LoadAnalysis {
 public:
  explicit LoadAnalysis(Findings& findings) : findings_(findings), table_(findings.table) {}

  void Run() {
    AddSlowRails();
    AddSlowSenders();
    AddMissingEcn();
    for (const auto& [link_gbps, norm] : table_.bandwidths()) AddNarrowUplinks(link_gbps);
  }

 private:
  // Calls `visit(from, load)` for each flow whose way was fine without load, and in its step.
  template <typename Visit>
  void ForEachFlow(Visit visit) const {
    for (const auto& [key, load] : table_.loads()) {
      const Nic from = key.second;
      if (!load.to || findings_.WasSuspect(from) || findings_.WasSuspect(*load.to)) continue;
      if (findings_.CrossesAnOutage(from, load)) continue;
      const auto was_fine = [&](const Cell& cell) {
        return cell.state != PairState::kFailed && !cell.stalled;
      };
      if (was_fine(table_.at(from, *load.to)) && was_fine(table_.at(*load.to, from)))
        visit(from, load);
    }
  }

  // A flow that stays in its switch and has its target to itself needs nothing but the two links.
  bool ShowsItsTwoLinks(Nic from, const LoadResult& load) const {
    return load.pattern != Pattern::kIncast && table_.ShareASwitch(from, *load.to) &&
           HasATellingRate(table_, load);
  }

  void AddSlowRails() {
    std::map<uint32_t, std::vector<double>> rates;
    ForEachFlow([&](Nic from, const LoadResult& load) {
      if (ShowsItsTwoLinks(from, load)) rates[from.rail].push_back(load.gbps);
    });
    std::map<uint32_t, Finding> by_place;
    for (auto& [rail, own] : rates) {
      std::ranges::sort(own, std::greater());
      const double gbps = BetterQuartile(own);
      if (gbps >= table_.bandwidth_share() * table_.link_gbps(rail)) continue;
      by_place[rail] = BelowLinkRate("flows inside a switch", gbps, table_.link_gbps(rail));
    }
    if (!by_place.empty()) findings_.AddForRails(by_place);
  }

  // Only a flow that stays in its switch, and lost nothing, rules out the fabric.
  void AddSlowSenders() {
    const std::set<Nic> senders = SlowWithEveryone(table_);
    std::map<Nic, Finding> by_place;
    ForEachFlow([&](Nic from, const LoadResult& load) {
      if (!senders.contains(from) || !ShowsItsTwoLinks(from, load) ||
          ValueOf(load.counters, Signal::kRetransmissions) != 0)
        return;
      by_place[from] = {
          "slow-sender",
          absl::StrFormat("it is a slow sender: under load it sends only %s inside its switch, and "
                          "each of its targets takes more from others",
                          GigabitsText(load.gbps)),
          "Look at its PCIe link, the IOMMU and its NUMA node, and for a rate limit."};
    });
    findings_.AddForNics(by_place);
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
      // A loss shows no queue: a link may be bad, or a buffer too small to reach ECN's threshold.
      const bool has_queue = is_slow || ValueOf(load.counters, Signal::kPausesReceived) != 0;
      const NicInfo& target = table_.nic(*load.to);
      if (load.pattern == Pattern::kIncast && has_queue && target.counts_cnps &&
          !target.is_infiniband)
        congested.insert(*load.to);
    });
    // Where the switches mark only the odd packet, it is chance which NICs get none.
    constexpr uint64_t kCnpsOfWorkingEcn = 100;
    std::set<uint32_t> rails_with_cnps;
    for (const auto& [nic, port] : table_.ports()) {
      if (ValueOf(port.counters.moved, Signal::kCnpsSent) >= kCnpsOfWorkingEcn)
        rails_with_cnps.insert(nic.rail);
    }
    std::map<uint32_t, Finding> rails;
    std::map<Nic, Finding> nics;
    for (const Nic nic : congested) {
      if (!table_.ports().contains(nic) || ValueOf(CountersOf(table_, nic), Signal::kCnpsSent) != 0)
        continue;
      const char* const advice =
          "Check that the switches mark this traffic class below their PFC threshold, and that "
          "DCQCN is on in the NICs.";
      if (rails_with_cnps.contains(nic.rail)) {
        nics[nic] = {"no-ecn",
                     "ECN is not working for it: incast built a queue, and it sent no CNP", advice};
      } else {
        rails[nic.rail] = {
            "no-ecn", "ECN is not working: incast built queues, and the NICs sent few CNPs or none",
            advice};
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
    double low_share = kLowShare;
    // By switch, and then by step and direction. Where switches are not known, all count as one.
    std::map<std::optional<uint32_t>, std::map<std::pair<uint32_t, bool>, std::vector<double>>>
        crossing;
    ForEachFlow([&](Nic from, const LoadResult& load) {
      if (table_.link_gbps(from.rail) != link_gbps) return;
      if (load.pattern == Pattern::kLocal) local.push_back(load.gbps);
      const std::optional<uint32_t> own = table_.SwitchOf(from);
      if (load.pattern != Pattern::kPermutation || table_.ShareASwitch(from, *load.to)) return;
      links.push_back(table_.nic(from).link_gbps);
      is_congested |= ValueOf(load.counters, Signal::kCnpsHandled) != 0 ||
                      ValueOf(load.counters, Signal::kPausesReceived) != 0;
      if (load.seconds < kSecondsToSettle && ValueOf(load.counters, Signal::kCnpsHandled) != 0)
        low_share = kLowShareUntilThen;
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
      if (best < low_share * full) narrow[index] = best;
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

void AddLoadFindings(Findings& findings) { LoadAnalysis(findings).Run(); }

}  // namespace simverbs::mesh
