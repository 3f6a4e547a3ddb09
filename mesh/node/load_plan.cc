#include "load_plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <string>

namespace simverbs::mesh {
namespace {

// Fewer senders than such a group has may never fill a buffer.
constexpr size_t kSmallestGroup = 8;

using NodeList = std::vector<uint32_t>;

std::vector<NodeList> BySwitch(const Cluster& cluster, uint32_t rail) {
  std::vector<NodeList> switches;
  std::map<std::string, size_t> places;
  for (uint32_t node = 0; node < cluster.shape().nodes; ++node) {
    const auto [place, is_new] = places.emplace(cluster.switch_name({node, rail}), switches.size());
    if (is_new) switches.emplace_back();
    switches[place->second].push_back(node);
  }
  return switches;
}

size_t PlaceIn(const NodeList& nodes, uint32_t node) {
  return static_cast<size_t>(std::ranges::find(nodes, node) - nodes.begin());
}

std::optional<uint32_t> Shifted(const NodeList& ring, uint32_t node, size_t shift) {
  const uint32_t other = ring[(PlaceIn(ring, node) + shift) % ring.size()];
  return other != node ? std::optional(other) : std::nullopt;
}

// One ring through all the nodes, in hops of `shift` places. Where those come back to their start,
// it goes on with the next node. Several short rings would say less: in a ring of three, an outage
// of one node stops the same flows as one of the two others.
NodeList RingWithHopsOf(const NodeList& order, size_t shift) {
  const size_t laps = std::gcd(order.size(), shift);
  NodeList ring;
  for (size_t first = 0; first < laps; ++first) {
    for (size_t hop = 0; hop < order.size() / laps; ++hop)
      ring.push_back(order[(first + hop * shift) % order.size()]);
  }
  return ring;
}

// Two halves get pairs of opposite nodes, and then the neighbours of those. So each NIC has three
// peers, and its flows can tell a bad NIC from bad paths.
std::array<std::optional<uint32_t>, 2> TargetsOf(const NodeList& order, uint32_t node,
                                                 size_t shift) {
  if (2 * shift != order.size()) {
    const NodeList ring = RingWithHopsOf(order, shift);
    return {Shifted(ring, node, 1), Shifted(ring, node, ring.size() - 1)};
  }
  const size_t place = PlaceIn(order, node);
  const size_t other_half = place < shift ? shift : 0;
  return {Shifted(order, node, shift), order[other_half + (place + 1) % shift]};
}

void AddPermutations(const std::vector<NodeList>& switches, NodeList order, uint32_t node,
                     std::vector<LoadStep>& steps) {
  // Without switches, nodes that are far apart in the file are likeliest to be on different ones.
  size_t shift = order.size() / 2;
  if (switches.size() > 1) {
    const NodeList& largest = *std::ranges::max_element(switches, {}, &NodeList::size);
    shift = std::min(shift, largest.size());
    // A switch that has half of the nodes is then one half of the ring.
    std::rotate(order.begin(), std::ranges::find(order, largest.front()), order.end());
    for (const NodeList& own : switches) {
      if (PlaceIn(own, node) != own.size())
        steps.push_back({Pattern::kLocal, Shifted(own, node, 1)});
    }
  }
  for (const std::optional<uint32_t> target : TargetsOf(order, node, shift))
    steps.push_back({Pattern::kPermutation, target});
}

void AddIncasts(const NodeList& order, uint32_t node, std::vector<LoadStep>& steps) {
  const size_t groups = std::max<size_t>(order.size() / kSmallestGroup, 1);
  const auto group_of = [&](size_t place) { return place * groups / order.size(); };
  const size_t own = group_of(PlaceIn(order, node));
  NodeList group;
  for (size_t place = 0; place < order.size(); ++place) {
    if (group_of(place) == own) group.push_back(order[place]);
  }
  for (size_t turn = 0; turn < (order.size() + groups - 1) / groups; ++turn) {
    LoadStep& step =
        steps.emplace_back(LoadStep{.senders = static_cast<uint32_t>(group.size() - 1)});
    if (turn < group.size() && group[turn] != node) step.to = group[turn];
  }
}

}  // namespace

std::vector<LoadStep> PlanLoad(const Cluster& cluster, const Settings& settings, Nic nic) {
  const std::vector<NodeList> switches = BySwitch(cluster, nic.rail);
  NodeList order;
  for (const NodeList& each : switches) order.insert(order.end(), each.begin(), each.end());
  std::vector<LoadStep> steps;
  if (settings.has_permutation) AddPermutations(switches, order, nic.node, steps);
  if (settings.has_incast) AddIncasts(order, nic.node, steps);
  return steps;
}

}  // namespace simverbs::mesh
