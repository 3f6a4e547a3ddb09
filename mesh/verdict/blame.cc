#include "blame.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace simverbs::mesh {
namespace {

// A ping's data goes to the server and back, and a bandwidth round's only there.
Way WayOfWrongData(const Table& table, const Complaint& complaint, Nic server) {
  if (complaint.phase.starts_with("bw")) return Way::kForward;
  const auto port = table.ports().find(server);
  if (port == table.ports().end() || !port->second.wrong_pings) return Way::kUnknown;
  return *port->second.wrong_pings != 0 ? Way::kForward : Way::kBack;
}

}  // namespace

bool HasARateAndGoodPings(const Table& table, Nic from, Nic to) {
  const Cell& cell = table.at(from, to);
  return cell.state != PairState::kFailed && cell.gbps != 0 && !cell.stalled &&
         !table.IsSlow(from, to);
}

Way BrokenWay(const Table& table, Nic from, Nic to) {
  const Cell& forth = table.at(from, to);
  const Cell& back = table.at(to, from);
  if (table.complaint(forth).outcome == protocol::Outcome::kDataMismatch)
    return WayOfWrongData(table, table.complaint(forth), to);
  // Only a rate is measured one way. A delay or a loss in either direction holds up a ping.
  if (HasARateAndGoodPings(table, from, to) && back.state == PairState::kOk) return Way::kForward;
  if (forth.state != PairState::kFailed || back.state != PairState::kFailed) return Way::kUnknown;
  // A peer that has left rejects a probe, which says nothing about the link.
  if (table.complaint(forth).outcome == protocol::Outcome::kRejected ||
      table.complaint(back).outcome == protocol::Outcome::kRejected)
    return Way::kUnknown;
  // Every probe needs both directions, but the one that starts on the good one gets further.
  if (forth.reach != back.reach) return forth.reach < back.reach ? Way::kForward : Way::kBack;
  if (forth.lost == Lost::kClients && back.lost == Lost::kServers) return Way::kForward;
  return forth.lost == Lost::kServers && back.lost == Lost::kClients ? Way::kBack : Way::kUnknown;
}

Suspect NicOrItsNode(const Shape& shape, Nic nic) {
  if (shape.rails == 1) return {.kind = Suspect::Kind::kNode, .node = nic.node};
  return {.kind = Suspect::Kind::kNic, .node = nic.node, .rail = nic.rail};
}

bool AreTheSamePart(const Suspect& one, const Suspect& other) {
  const auto part = [](const Suspect& each) {
    return std::tie(each.kind, each.node, each.peer, each.rail, each.peer_rail, each.members,
                    each.switch_index, each.peer_switch);
  };
  return part(one) == part(other);
}

bool Crosses(const Table& table, const Suspect& part, Nic from, Nic to) {
  const auto is_at = [&](Nic end) {
    const std::optional<uint32_t> own = table.SwitchOf(end);
    if (part.switch_index) return own && (own == part.switch_index || own == part.peer_switch);
    if (!part.members.empty() && !std::ranges::binary_search(part.members, end.node)) return false;
    return part.node.value_or(end.node) == end.node && part.rail.value_or(end.rail) == end.rail;
  };
  if (part.peer) return false;
  if (part.kind == Suspect::Kind::kUplink && table.SwitchOf(from) == table.SwitchOf(to))
    return false;
  return is_at(from) || is_at(to);
}

Blame::Blame(const Table& table)
    : table_(table),
      shape_(table.shape()),
      by_node_(shape_.nodes),
      by_nic_(size_t{shape_.nodes} * shape_.rails),
      by_rail_(shape_.rails),
      is_rail_only_slow_(shape_.rails),
      by_rail_pair_(size_t{shape_.rails} * shape_.rails),
      by_group_(by_nic_.size()),
      by_switch_(table.switches().size()),
      by_uplink_(table.switches().size()) {}

size_t Blame::Add(Suspect suspect) {
  for (const size_t place : lossy_parts_) {
    if (AreTheSamePart(suspects[place], suspect)) return place;
  }
  suspects.push_back(std::move(suspect));
  return suspects.size() - 1;
}

// The node's own NICs are then left with nothing to explain, and drop out at the end.
void Blame::OnNode(uint32_t node) {
  if (!by_node_[node]) by_node_[node] = Add({.kind = Suspect::Kind::kNode, .node = node});
}

void Blame::OnNic(Nic nic) {
  if (shape_.rails == 1) return OnNode(nic.node);
  by_nic_[PlaceOf(nic)] = Add(NicOrItsNode(shape_, nic));
}

void Blame::OnRails(const std::vector<uint32_t>& rails, PairState least) {
  for (const uint32_t rail : rails) is_rail_only_slow_[rail] = least != PairState::kFailed;
  if (rails.size() == shape_.rails && rails.size() > 1) {
    std::ranges::fill(by_rail_, Add({.kind = Suspect::Kind::kFabric}));
    return;
  }
  for (const uint32_t rail : rails)
    by_rail_[rail] = Add({.kind = Suspect::Kind::kRail, .rail = rail});
}

void Blame::OnLosses(const Suspect& part, const std::set<std::pair<Nic, Nic>>& pairs) {
  // Uplinks that have failed other pairs are a suspect already.
  Place place;
  if (part.kind == Suspect::Kind::kUplink) place = by_uplink_[part.switch_index.value_or(0)].place;
  if (!place) place = Add(part);
  lossy_parts_.push_back(*place);
  for (const std::pair<Nic, Nic>& pair : pairs) by_loss_[pair] = *place;
}

void Blame::OnWaysBetween(const std::vector<std::pair<uint32_t, uint32_t>>& rails) {
  const auto working = static_cast<size_t>(std::ranges::count(by_rail_, Place()));
  Place all;
  if (rails.size() > 1 && 2 * rails.size() == working * (working - 1))
    all = Add({.kind = Suspect::Kind::kFabric});
  for (const auto& [one, other] : rails) {
    by_rail_pair_[one * shape_.rails + other] = by_rail_pair_[other * shape_.rails + one] =
        all ? *all : Add({.kind = Suspect::Kind::kRail, .rail = one, .peer_rail = other});
  }
}

// The same nodes on another rail are the same group, even if a bad NIC has taken one out of it
// there.
void Blame::OnGroup(const std::vector<uint32_t>& members, uint32_t rail) {
  const auto same = std::ranges::find_if(suspects, [&](const Suspect& other) {
    if (other.kind != Suspect::Kind::kGroup) return false;
    return std::ranges::includes(other.members, members) ||
           std::ranges::includes(members, other.members);
  });
  const auto place = static_cast<size_t>(same - suspects.begin());
  if (same == suspects.end()) {
    Add({.kind = Suspect::Kind::kGroup,
         .rail = shape_.rails > 1 ? std::optional(rail) : std::nullopt,
         .members = members});
  } else {
    same->rail.reset();
    if (members.size() > same->members.size()) same->members = members;
  }
  for (const uint32_t node : members) by_group_[PlaceOf({node, rail})] = place;
}

void Blame::OnLink(Suspect suspect, std::set<std::pair<uint32_t, uint32_t>> rails) {
  const std::pair<uint32_t, uint32_t> link = std::minmax(*suspect.node, *suspect.peer);
  by_link_[link] = {Add(std::move(suspect)), std::move(rails)};
}

void Blame::OnSwitch(uint32_t index) {
  by_switch_[index] = Add({.kind = Suspect::Kind::kSwitch, .switch_index = index});
}

void Blame::OnUplinks(const std::vector<uint32_t>& switches, PairState least) {
  Place place = by_uplink_[switches[0]].place;
  if (!place) place = Add(UplinksOf(switches));
  for (const uint32_t index : switches) by_uplink_[index] = {place, least};
}

void Blame::PassOn(Nic victim, Nic culprit) { by_nic_[PlaceOf(victim)] = OfNicOrItsNode(culprit); }

Blame::Place Blame::OfSwitchAt(Nic end, Nic other, const Cell& cell) const {
  const std::optional<uint32_t> own = table_.SwitchOf(end);
  if (!own) return std::nullopt;
  if (by_switch_[*own]) return by_switch_[*own];
  const Uplink& uplink = by_uplink_[*own];
  const bool is_explained =
      own != table_.SwitchOf(other) && (!IsTroubled(cell) || cell.state >= uplink.least);
  return is_explained ? uplink.place : std::nullopt;
}

Suspect UplinksOf(const std::vector<uint32_t>& switches) {
  Suspect suspect{.kind = Suspect::Kind::kUplink};
  if (switches.size() <= 2) suspect.switch_index = std::ranges::min(switches);
  if (switches.size() == 2) suspect.peer_switch = std::ranges::max(switches);
  return suspect;
}

std::optional<size_t> Blame::For(Nic from, Nic to) const {
  // A node that is a suspect takes the losses of its NICs with the rest of their pairs.
  if (const auto loss = by_loss_.find({from, to});
      loss != by_loss_.end() && !by_node_[from.node] && !by_node_[to.node])
    return loss->second;
  const auto of_rail = [&](uint32_t rail) {
    const bool is_beyond_it =
        is_rail_only_slow_[rail] && table_.at(from, to).state == PairState::kFailed;
    return is_beyond_it ? Place() : by_rail_[rail];
  };
  // A cause that takes in more of the cluster comes before one that takes in less.
  for (const Place& place :
       {of_rail(from.rail), of_rail(to.rail), by_rail_pair_[from.rail * shape_.rails + to.rail]}) {
    if (place) return place;
  }
  // Where both ends are suspects, the one that was found first has the worse trouble.
  Place first;
  for (const auto& [end, other] : {std::pair(from, to), std::pair(to, from)}) {
    const Place& group = by_group_[PlaceOf(end)];
    for (const Place& place :
         {OfNicOrItsNode(end), group != by_group_[PlaceOf(other)] ? group : Place(),
          OfSwitchAt(end, other, table_.at(from, to))}) {
      if (place && (!first || place < first)) first = place;
    }
  }
  if (first) return first;
  if (const auto culprit = culprits_.find({from, to}); culprit != culprits_.end())
    return OfNicOrItsNode(culprit->second);
  if (from.node > to.node) std::swap(from, to);
  const auto link = by_link_.find({from.node, to.node});
  if (link == by_link_.end() || !link->second.rails.contains({from.rail, to.rail}))
    return std::nullopt;
  return link->second.place;
}

std::optional<size_t> Blame::CountedFor(Nic from, Nic to) const {
  if (const Place place = For(from, to); place || IsTroubled(table_.at(from, to))) return place;
  for (const size_t place : lossy_parts_) {
    if (Crosses(table_, suspects[place], from, to)) return place;
  }
  return std::nullopt;
}

}  // namespace simverbs::mesh
