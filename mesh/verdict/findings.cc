#include "findings.h"

#include <algorithm>
#include <utility>

#include "evidence.h"

namespace simverbs::mesh {

const std::vector<PortCounter>& CountersOf(const Table& table, Nic nic) {
  static const std::vector<PortCounter> none;
  const auto port = table.ports().find(nic);
  return port != table.ports().end() ? port->second.counters.moved : none;
}

Findings::Findings(const Table& table, const IdleFlows& idle_flows, std::vector<Suspect> suspects)
    : table(table), idle_flows(idle_flows), suspects_(std::move(suspects)) {
  for (const Suspect& suspect : suspects_) {
    if (suspect.peer || suspect.kind == Suspect::Kind::kUplink) continue;
    const std::vector<Nic> nics = NicsOf(table, suspect);
    earlier_.insert(nics.begin(), nics.end());
  }
}

bool Findings::Has(const Suspect& part) const {
  return std::ranges::any_of(suspects_,
                             [&](const Suspect& each) { return AreTheSamePart(each, part); });
}

bool Findings::CrossesSuspectUplinks(Nic from, Nic to) const {
  return std::ranges::any_of(suspects_, [&](const Suspect& suspect) {
    return suspect.kind == Suspect::Kind::kUplink && Crosses(table, suspect, from, to);
  });
}

bool Findings::CrossesAnOutage(Nic from, const LoadResult& flow) const {
  if (!idle_flows.WasNearAnOutage(from, flow)) return false;
  return flow.gbps == 0 || std::ranges::any_of(suspects_, [&](const Suspect& suspect) {
           return std::ranges::count(suspect.causes, kCutOff) != 0 &&
                  Crosses(table, suspect, from, *flow.to);
         });
}

bool Findings::Covers(const Suspect& suspect, const Suspect& part) const {
  using Kind = Suspect::Kind;
  if (AreTheSamePart(suspect, part)) return true;
  if (part.kind == Kind::kFabric) return suspect.kind == Kind::kRail && table.shape().rails == 1;
  if (part.kind == Kind::kUplink)
    return suspect.kind == Kind::kSwitch &&
           (suspect.switch_index == part.switch_index || suspect.switch_index == part.peer_switch);
  if (!part.node) return false;
  if (suspect.kind == Kind::kNode) return suspect.node == part.node;
  return suspect.kind == Kind::kSwitch &&
         suspect.switch_index == table.SwitchOf({*part.node, part.rail.value_or(0)});
}

void Findings::AddFor(Suspect part, const Finding& finding) {
  auto suspect =
      std::ranges::find_if(suspects_, [&](const Suspect& each) { return Covers(each, part); });
  if (suspect == suspects_.end()) {
    part.title = TitleOf(table, part);
    part.worst = PairState::kOutlier;
    suspect = suspects_.insert(suspects_.end(), std::move(part));
  }
  if (std::ranges::count(suspect->causes, finding.cause) != 0) return;
  suspect->causes.emplace_back(finding.cause);
  // A cause says more than its symptoms, so it goes first.
  suspect->why = finding.why + (suspect->why.empty() ? "" : "; ") + suspect->why;
  suspect->advice = finding.advice + (suspect->advice.empty() ? "" : " ") + suspect->advice;
}

void Findings::SetAside(const std::map<Nic, Finding>& by_place) {
  AddForNics(by_place);
  for (const auto& [nic, finding] : by_place) earlier_.insert(nic);
}

void Findings::AddForRails(const std::map<uint32_t, Finding>& by_place) {
  if (by_place.size() == table.shape().rails)
    return AddFor({.kind = Suspect::Kind::kFabric}, by_place.begin()->second);
  for (const auto& [rail, finding] : by_place)
    AddFor({.kind = Suspect::Kind::kRail, .rail = rail}, finding);
}

void Findings::AddForNics(const std::map<Nic, Finding>& by_place) {
  if (by_place.empty()) return;
  const Shape& shape = table.shape();
  // Each of these has one that is not charged.
  std::set<uint32_t> sound_rails;
  std::set<uint32_t> sound_nodes;
  std::set<std::optional<uint32_t>> sound_switches = {std::nullopt};
  std::map<std::optional<uint32_t>, std::set<uint32_t>> nodes_by_switch;
  for (const Nic nic : table.Nics()) {
    nodes_by_switch[table.SwitchOf(nic)].insert(nic.node);
    if (by_place.contains(nic)) continue;
    sound_rails.insert(nic.rail);
    sound_nodes.insert(nic.node);
    sound_switches.insert(table.SwitchOf(nic));
  }
  std::map<uint32_t, Finding> rails;
  for (const auto& [nic, finding] : by_place) {
    const std::optional<uint32_t> own_switch = table.SwitchOf(nic);
    const Finding example{finding.cause,
                          "on each of its NICs, as on " + table.NameOf(nic) + ", " + finding.why,
                          finding.advice};
    if (!sound_rails.contains(nic.rail)) {
      rails.emplace(nic.rail, example);
    } else if (!sound_switches.contains(own_switch) && nodes_by_switch[own_switch].size() > 1) {
      AddFor({.kind = Suspect::Kind::kSwitch, .switch_index = own_switch}, example);
    } else if (!sound_nodes.contains(nic.node)) {
      AddFor({.kind = Suspect::Kind::kNode, .node = nic.node}, shape.rails > 1 ? example : finding);
    } else {
      AddFor({.kind = Suspect::Kind::kNic, .node = nic.node, .rail = nic.rail}, finding);
    }
  }
  if (!rails.empty()) AddForRails(rails);
}

}  // namespace simverbs::mesh
