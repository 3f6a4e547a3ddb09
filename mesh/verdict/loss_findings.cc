// Says why the flows of the load lost packets at each site: PFC is missing where the senders were
// never paused and only congestion made them lose any.
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "evidence.h"
#include "findings.h"
#include "losses.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {
namespace {

std::string TrafficClassOf(const NicInfo& nic) {
  return absl::StrFormat("ToS %u (DSCP %u)", nic.tos, nic.tos >> 2);
}

// For each sender of a flow among the losses, how often it retransmitted.
std::map<Nic, uint64_t> RetransmissionsOf(const std::vector<Loss>& losses) {
  std::map<Nic, uint64_t> counts;
  for (const Loss& loss : losses) {
    if (loss.flow != nullptr)
      counts[loss.from] += ValueOf(loss.flow->counters, Signal::kRetransmissions);
  }
  return counts;
}

class LossExplainer {
 public:
  explicit LossExplainer(Findings& findings) : findings_(findings), table_(findings.table) {
    for (const auto& [key, load] : table_.loads()) {
      has_incasts_ |= load.pattern == Pattern::kIncast;
      if (ValueOf(load.counters, Signal::kPausesReceived) == 0) continue;
      paused_.insert(key.second);
      rails_with_pauses_.insert(key.second.rail);
    }
  }

  void Run(std::vector<LossSite> sites) {
    const std::map<uint32_t, Finding> without_pfc = RailsWithoutPfc(sites);
    if (!without_pfc.empty()) findings_.AddForRails(without_pfc);
    for (LossSite& site : sites) {
      std::erase_if(site.losses,
                    [&](const Loss& loss) { return without_pfc.contains(loss.from.rail); });
      if (site.losses.empty()) continue;
      // The evidence of its pairs has said it all.
      if (std::ranges::none_of(site.losses, &Loss::flow) && !site.spoiled_pairs.empty()) continue;
      if (ArePortsWithoutPfc(site.losses)) {
        NotePortsWithoutPfc(site.losses);
      } else {
        AddLossUnderLoad(site);
      }
    }
    findings_.AddForNics(ports_without_pfc_);
  }

 private:
  // PFC would not have saved a probe, a flow on a bad link, or one that had its target to itself
  // and ran at full rate.
  bool MayBeForLackOfPfc(const Loss& loss) const {
    const NicInfo& sender = table_.nic(loss.from);
    if (loss.flow == nullptr || !sender.counts_pauses || sender.is_infiniband ||
        paused_.contains(loss.from))
      return false;
    for (const Nic end : {loss.from, loss.to}) {
      if (ValueOf(CountersOf(table_, end), Signal::kLinkErrors) != 0) return false;
    }
    return loss.flow->pattern == Pattern::kIncast || sender.link_gbps == 0 ||
           loss.flow->gbps < table_.bandwidth_share() * sender.link_gbps;
  }

  // No step fills the buffers as an incast does, so a lack of PFC would show there.
  bool MayAllBeForLackOfPfc(const std::vector<Loss>& losses) const {
    const auto is_of_an_incast = [](const Loss& loss) {
      return loss.flow != nullptr && loss.flow->pattern == Pattern::kIncast;
    };
    if (has_incasts_ && std::ranges::none_of(losses, is_of_an_incast)) return false;
    return std::ranges::all_of(losses, [&](const Loss& loss) { return MayBeForLackOfPfc(loss); });
  }

  // On such a rail it is chance which flows overflow a buffer, so their sites mean nothing.
  std::map<uint32_t, Finding> RailsWithoutPfc(const std::vector<LossSite>& sites) const {
    std::map<uint32_t, std::vector<Loss>> by_rail;
    for (const LossSite& site : sites) {
      for (const Loss& loss : site.losses) {
        if (loss.flow != nullptr) by_rail[loss.from.rail].push_back(loss);
      }
    }
    std::map<uint32_t, Finding> rails;
    for (const auto& [rail, losses] : by_rail) {
      if (rails_with_pauses_.contains(rail) || HaveANicInCommon(table_, losses) ||
          !MayAllBeForLackOfPfc(losses))
        continue;
      rails[rail] = {
          "no-pfc",
          "PFC is missing for " + TrafficClassOf(table_.nic(losses[0].from)) + ": under load " +
              Count(RetransmissionsOf(losses).size(), "NIC") +
              " sent packets again, and none was ever paused",
          "See which priority the NICs and switches map that DSCP to, and whether it has PFC; or "
          "give the --tos of the lossless class."};
    }
    return rails;
  }

  // That a NIC was never paused says something only if others were.
  bool ArePortsWithoutPfc(const std::vector<Loss>& losses) const {
    return MayAllBeForLackOfPfc(losses) && std::ranges::all_of(losses, [&](const Loss& loss) {
             return rails_with_pauses_.contains(loss.from.rail);
           });
  }

  void NotePortsWithoutPfc(const std::vector<Loss>& losses) {
    for (const auto& [nic, count] : RetransmissionsOf(losses)) {
      ports_without_pfc_[nic] = {"no-pfc",
                                 "PFC is missing on its port: under load it had " +
                                     Count(retransmissions_[nic] += count, "retransmission") +
                                     ", and was never paused",
                                 "Check PFC for " + TrafficClassOf(table_.nic(nic)) +
                                     " on the NIC and on its switch port."};
    }
  }

  void AddLossUnderLoad(const LossSite& site) {
    Finding finding{"loss-under-load",
                    "packets are lost under load: " + Count(site.losses.size(), "transfer") +
                        " had to send some again",
                    "Check the switches' counters of drops and errors, and PFC and its headroom."};
    if (site.part.kind == Suspect::Kind::kPair) return AddLossOnAPath(site, finding);
    if (site.part.kind == Suspect::Kind::kRail)
      return findings_.AddForRails({{*site.part.rail, finding}});
    const bool is_a_group = site.part.kind == Suspect::Kind::kLossyGroup;
    if (is_a_group && site.spoiled_pairs.empty()) finding.why += "; " + DoubtAbout(site.part);
    if (site.part.node || is_a_group)
      finding.advice =
          "Check the cable, and the counters of drops and errors on the NIC and its switch port.";
    findings_.AddFor(site.part, finding);
  }

  void AddLossOnAPath(const LossSite& site, Finding finding) {
    const Nic one = site.losses[0].from;
    const Nic other = site.losses[0].to;
    const bool stood_out = std::ranges::any_of(
        site.losses, [&](const Loss& loss) { return IsTroubled(table_.at(loss.from, loss.to)); });
    if (stood_out || findings_.WasSuspect(one) || findings_.WasSuspect(other) ||
        findings_.CrossesSuspectUplinks(one, other))
      return;
    finding.why += std::string("; ") + kTooFewLossesOnAPath;
    finding.advice += " --load all with a longer --duration gives more flows to compare.";
    findings_.AddFor(site.part, finding);
  }

  Findings& findings_;
  const Table& table_;
  bool has_incasts_ = false;
  std::set<Nic> paused_;
  std::set<uint32_t> rails_with_pauses_;
  std::map<Nic, uint64_t> retransmissions_;  // Of the ports without PFC, at all their sites.
  std::map<Nic, Finding> ports_without_pfc_;
};

}  // namespace

void AddLossFindings(Findings& findings, const std::vector<LossSite>& sites) {
  LossExplainer(findings).Run(sites);
}

}  // namespace simverbs::mesh
