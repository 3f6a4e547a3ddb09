#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/quartile.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {
namespace {

// A card of an older kind, or with fewer lanes, is no fault if it can still fill its port.
bool HasAllThePcieItNeeds(const NicInfo& nic) {
  constexpr double kPayloadShare = 0.8;
  const double gbps = kPayloadShare * nic.pcie.gigatransfers_per_second * nic.pcie.lanes;
  const bool is_at_its_best = nic.best_pcie.lanes != 0 && !IsBelow(nic.pcie, nic.best_pcie);
  return is_at_its_best && nic.link_gbps != 0 && gbps >= nic.link_gbps;
}

struct Trait {
  const char* cause;
  const char* noun;
  std::string (*of)(const NicInfo& nic);  // Empty where it is not known.
  double (*merit)(const NicInfo& nic);    // Null where no value is better than another.
  const char* advice;
  bool (*may_differ)(const NicInfo& nic) = nullptr;
};

constexpr Trait kTraits[] = {
    {"odd-link-rate", "link rate",
     [](const NicInfo& nic) {
       return nic.link_gbps != 0 ? absl::StrFormat("%g Gb/s", nic.link_gbps) : "";
     },
     [](const NicInfo& nic) { return nic.link_gbps; },
     "Check the cable, and the speed that the switch port is set to."},
    {"odd-pcie", "PCIe link",
     [](const NicInfo& nic) { return nic.pcie.lanes != 0 ? ToString(nic.pcie) : ""; },
     [](const NicInfo& nic) { return nic.pcie.gigatransfers_per_second * nic.pcie.lanes; },
     "Seat the card again, or try another slot. If the slow link is above a PCIe switch, `rping "
     "--list-devices` names it.",
     HasAllThePcieItNeeds},
    {"odd-mtu", "MTU",
     [](const NicInfo& nic) { return nic.mtu_bytes != 0 ? std::to_string(nic.mtu_bytes) : ""; },
     [](const NicInfo& nic) { return static_cast<double>(nic.mtu_bytes); },
     "Set the interface's MTU as on the others."},
    {"odd-firmware", "firmware", [](const NicInfo& nic) { return nic.firmware; }, nullptr,
     "Bring the firmware into line with the others."},
};

// The NIC whose value the others of its rail should have. That is the best value that a quarter of
// them reach, as a link comes up worse than it should far more often than better. Values without
// merit go by the most common, and then by the earlier node.
Nic ModelOf(const Table& table, const Trait& trait, std::vector<Nic> nics,
            const std::map<std::string, uint32_t>& counts) {
  if (trait.merit == nullptr)
    return std::ranges::max(nics, {}, [&](Nic nic) { return counts.at(trait.of(table.nic(nic))); });
  std::ranges::stable_sort(nics, {}, [&](Nic nic) { return trait.merit(table.nic(nic)); });
  return nics[nics.size() * 3 / 4];
}

// Rails may rightly differ, so a NIC is compared with the others of its own.
void AddDifferingNics(Findings& findings, const Trait& trait) {
  const Table& table = findings.table;
  std::map<Nic, Finding> odd;
  std::map<uint32_t, Finding> rails;
  for (uint32_t rail = 0; rail < table.shape().rails; ++rail) {
    std::vector<Nic> known;
    std::map<std::string, uint32_t> counts;
    for (Nic nic{0, rail}; nic.node < table.shape().nodes; ++nic.node) {
      const std::string value = trait.of(table.nic(nic));
      if (value.empty()) continue;
      known.push_back(nic);
      ++counts[value];
    }
    if (known.empty()) continue;
    const NicInfo& model = table.nic(ModelOf(table, trait, known, counts));
    const std::string usual = trait.of(model);
    for (const Nic nic : known) {
      const NicInfo& own = table.nic(nic);
      // A NIC is not at fault for being better than the others.
      const bool is_better = trait.merit != nullptr && trait.merit(own) > trait.merit(model);
      const NicInfo& worse = is_better ? model : own;
      if (trait.of(own) == usual || (trait.may_differ != nullptr && trait.may_differ(worse)))
        continue;
      if (is_better) {
        rails[rail] = {
            trait.cause,
            absl::StrFormat("the %s of %s is %s, where that of %s is %s", trait.noun,
                            Count(counts[usual], "NIC"), usual, table.NameOf(nic), trait.of(own)),
            "See whether they should all have the better value."};
      } else {
        odd[nic] = {trait.cause,
                    absl::StrFormat("its %s is %s, where that of %u on its rail is %s", trait.noun,
                                    trait.of(own), counts[usual], usual),
                    trait.advice};
      }
    }
  }
  findings.AddForNics(odd);
  if (!rails.empty()) findings.AddForRails(rails);
}

void AddLinkErrors(Findings& findings) {
  std::map<Nic, Finding> by_place;
  for (const auto& [nic, port] : findings.table.ports()) {
    const std::string errors = Listed(port.counters.moved, Signal::kLinkErrors);
    if (errors.empty()) continue;
    by_place[nic] = {"link-errors", "its link had errors during the run: " + errors,
                     "Check the cable and the optics, and the switch port's own counters."};
  }
  findings.AddForNics(by_place);
}

// For each pair of the rail whose state is no worse than that, its share of its links' rate, and
// that rate.
std::vector<std::pair<float, float>> SharesOfLinkRate(const Table& table, uint32_t rail,
                                                      PairState worst) {
  std::vector<std::pair<float, float>> shares;
  for (Nic from{0, rail}; from.node < table.shape().nodes; ++from.node) {
    for (Nic to{0, rail}; to.node < table.shape().nodes; ++to.node) {
      const Cell& cell = table.at(from, to);
      const double link = std::min(table.nic(from).link_gbps, table.nic(to).link_gbps);
      if (cell.state <= worst && cell.gbps != 0 && link != 0)
        shares.emplace_back(cell.gbps / link, link);
    }
  }
  return shares;
}

// Where all pairs are slow alike, none is an outlier.
void AddRatesBelowTheLinks(Findings& findings) {
  const Table& table = findings.table;
  std::map<uint32_t, Finding> by_place;
  for (uint32_t rail = 0; rail < table.shape().rails; ++rail) {
    if (!table.CanFillALink(rail)) continue;
    // The pairs that stand out have their own suspects.
    auto shares = SharesOfLinkRate(table, rail, PairState::kOk);
    if (shares.empty()) shares = SharesOfLinkRate(table, rail, PairState::kFailed);
    if (shares.empty()) continue;
    std::ranges::sort(shares, std::greater());
    const auto [share, link] = BetterQuartile(shares);
    if (share >= table.bandwidth_share()) continue;
    by_place[rail] = BelowLinkRate("pairs", share * link, link);
  }
  if (!by_place.empty()) findings.AddForRails(by_place);
}

}  // namespace

Finding BelowLinkRate(const char* what, double gbps, double link_gbps) {
  return {
      "below-link-rate",
      absl::StrFormat("even the faster %s reach only %s, which is %.0f%% of their links' %g Gb/s",
                      what, GigabitsText(gbps), 100 * gbps / link_gbps, link_gbps),
      "Look for what all nodes share: PCIe links, which `rping --list-devices` shows, the IOMMU, "
      "or a rate limit."};
}

void AddHardwareFindings(Findings& findings) {
  for (const Trait& trait : kTraits) AddDifferingNics(findings, trait);
  AddLinkErrors(findings);
  AddRatesBelowTheLinks(findings);
}

}  // namespace simverbs::mesh
