#include "blame.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace simverbs::mesh {

Way BrokenWay(const Table& table, Nic from, Nic to) {
  const Cell& forth = table.at(from, to);
  const Cell& back = table.at(to, from);
  if (back.state == PairState::kOk) return Way::kForward;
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

Blame::Blame(const Shape& shape)
    : shape_(shape),
      by_node_(shape.nodes),
      by_nic_(size_t{shape.nodes} * shape.rails),
      by_rail_(shape.rails),
      by_rail_pair_(size_t{shape.rails} * shape.rails),
      by_group_(by_nic_.size()) {}

size_t Blame::Add(Suspect suspect) {
  suspects.push_back(std::move(suspect));
  return suspects.size() - 1;
}

// The node's own NICs are then left with nothing to explain, and drop out at the end.
void Blame::OnNode(uint32_t node) {
  if (!by_node_[node]) by_node_[node] = Add({.kind = Suspect::Kind::kNode, .node = node});
}

void Blame::OnNic(Nic nic) {
  if (shape_.rails == 1) return OnNode(nic.node);
  by_nic_[PlaceOf(nic)] = Add({.kind = Suspect::Kind::kNic, .node = nic.node, .rail = nic.rail});
}

void Blame::OnRails(const std::vector<uint32_t>& rails) {
  if (rails.size() == shape_.rails && rails.size() > 1) {
    std::ranges::fill(by_rail_, Add({.kind = Suspect::Kind::kFabric}));
    return;
  }
  for (const uint32_t rail : rails)
    by_rail_[rail] = Add({.kind = Suspect::Kind::kRail, .rail = rail});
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
    return other.kind == Suspect::Kind::kGroup && (std::ranges::includes(other.members, members) ||
                                                   std::ranges::includes(members, other.members));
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

void Blame::OnLink(Suspect suspect) {
  const std::pair<uint32_t, uint32_t> link = std::minmax(*suspect.node, *suspect.peer);
  by_link_[link] = Add(std::move(suspect));
}

std::optional<size_t> Blame::For(Nic from, Nic to) const {
  // A cause that takes in more of the cluster comes before one that takes in less.
  for (const Place& place : {by_rail_[from.rail], by_rail_[to.rail],
                             by_rail_pair_[from.rail * shape_.rails + to.rail]}) {
    if (place) return place;
  }
  // Where both ends are suspects, the one that was found first has the worse trouble.
  Place first;
  for (const auto& [end, other] : {std::pair(from, to), std::pair(to, from)}) {
    const Place& group = by_group_[PlaceOf(end)];
    for (const Place& place : {by_node_[end.node] ? by_node_[end.node] : by_nic_[PlaceOf(end)],
                               group != by_group_[PlaceOf(other)] ? group : Place()}) {
      if (place && (!first || place < first)) first = place;
    }
  }
  if (first) return first;
  const auto link = by_link_.find(std::minmax(from.node, to.node));
  return link != by_link_.end() ? Place(link->second) : std::nullopt;
}

}  // namespace simverbs::mesh
