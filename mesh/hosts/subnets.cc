#include "subnets.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cells.h"
#include "simverbs/address.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr size_t kMaxNodesNamed = 8;

// Few files give prefix lengths, so the usual ones are tried.
struct PrefixLength {
  size_t ipv4;
  size_t ipv6;
  size_t hosts;  // About how many addresses it has room for.
};
constexpr PrefixLength kPrefixLengths[] = {{24, 64, 250}, {16, 48, kMaxNodes}};

// As "10.1.0.0/24". Empty for a host name.
std::string SubnetOf(const std::string& word, const PrefixLength& length) {
  std::optional<SocketAddress> address = SocketAddress::Parse(word);
  if (!address) return "";
  const size_t bits = address->is_ipv4() ? length.ipv4 : length.ipv6;
  const size_t bytes = (address->is_ipv4() ? 12 : 0) + bits / 8;
  std::fill(address->ip.begin() + static_cast<ptrdiff_t>(bytes), address->ip.end(), 0);
  return ToString(address->ip) + Format("/%zu", bits);
}

class Subnets {
 public:
  Subnets(const std::vector<HostsLine>& lines, const PrefixLength& length)
      : lines_(lines), length_(length) {
    for (const HostsLine& line : lines) {
      Words& subnets = of_node_.emplace_back();
      for (const std::string& word : line.rails) {
        const size_t rail = subnets.size();
        std::vector<size_t>& counts = nics_on_rail_[subnets.emplace_back(SubnetOf(word, length))];
        counts.resize(line.rails.size());
        ++counts[rail];
      }
    }
  }

  // Empty unless two of the node's addresses are in subnets that mostly hold another rail.
  std::string WhySwapped(size_t node) const {
    const Words& subnets = of_node_[node];
    Words misplaced;
    for (size_t rail = 0; rail < subnets.size(); ++rail) {
      if (subnets[rail].empty() || std::ranges::count(subnets, subnets[rail]) > 1) continue;
      std::vector<size_t> others = nics_on_rail_.at(subnets[rail]);
      --others[rail];
      const auto most = std::ranges::max_element(others);
      if (*most <= 2 * others[rail]) continue;
      misplaced.push_back(
          lines_[node].rails[rail] +
          Format(" on rail %zu is in the subnet of rail %td", rail, most - others.begin()));
    }
    if (misplaced.size() < 2) return "";
    return "seems to have its addresses swapped: " + misplaced[0] + ", and " + misplaced[1];
  }

  // Empty unless all the other nodes share a subnet on some rail, and this one is outside it.
  std::string WhyAlone(size_t node) const {
    const size_t others = lines_.size() - 1;
    if (others < 2 || others >= length_.hosts) return "";
    for (size_t rail = 0; rail < of_node_[node].size(); ++rail) {
      const std::string& own = of_node_[node][rail];
      const std::string& usual = of_node_[node == 0 ? 1 : 0][rail];
      if (own.empty() || usual.empty() || own == usual) continue;
      if (nics_on_rail_.at(usual)[rail] == others)
        return "has " + lines_[node].rails[rail] +
               Format(" on rail %zu, where every other node is in ", rail) + usual;
    }
    return "";
  }

 private:
  const std::vector<HostsLine>& lines_;
  PrefixLength length_;
  std::vector<Words> of_node_;                               // The subnet of each rail.
  std::map<std::string, std::vector<size_t>> nics_on_rail_;  // By subnet.
};

}  // namespace

void WarnOfOddSubnets(HostsFile& file) {
  Words reasons(file.lines.size());
  for (const PrefixLength& length : kPrefixLengths) {
    const Subnets subnets(file.lines, length);
    for (size_t node = 0; node < reasons.size(); ++node) {
      if (reasons[node].empty()) reasons[node] = subnets.WhySwapped(node);
      if (reasons[node].empty()) reasons[node] = subnets.WhyAlone(node);
    }
  }
  size_t odd = 0;
  for (size_t node = 0; node < reasons.size(); ++node) {
    if (reasons[node].empty() || ++odd > kMaxNodesNamed) continue;
    const HostsLine& line = file.lines[node];
    file.warnings.push_back(At(file.path, line.number, Quote(line.name) + " " + reasons[node]));
  }
  if (odd > kMaxNodesNamed)
    file.warnings.push_back(
        At(file.path, 0, "the subnets are odd on " + Count(odd - kMaxNodesNamed, "more node")));
}

}  // namespace simverbs::mesh::hosts
