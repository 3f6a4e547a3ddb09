// What the heading of a table's column says about it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cells.h"

namespace simverbs::mesh::hosts {

enum class Subject : uint8_t {
  kName,     // Hostname
  kRail,     // Rail 0, ib1, RoCE IP
  kAddress,  // IP, eth0, NIC 1: a rail, or just as well the management network
  kSwitch,   // Leaf switch
  kOther,    // BMC IP, Gateway, Switch port
  kUnknown,  // Rack, Primary IP
};

enum class LinkLayer : uint8_t { kUnsaid, kInfiniBand, kEthernet };

struct Heading {
  std::string text{};
  Subject subject = Subject::kUnknown;
  // "RoCE IP 2" has the words {"roce", "ip"} and the numbers {2}. A lone letter counts as a number.
  Words words{};
  std::vector<uint64_t> numbers{};
  // What it says of the network: "Rail 1 IP" and "Rail 1 leaf" have "rail 1 ", "Leaf 1" nothing.
  std::string network{};
  LinkLayer link_layer = LinkLayer::kUnsaid;
};

Heading ReadHeading(const std::string& text);

// Whatever their letter case, and the blanks, dashes, underscores and number signs in them.
bool IsSameHeading(const std::string& a, const std::string& b);

// Such as "Host" or "node_name", but not the hosts "node1" and "name-server".
bool IsWordForAName(const std::string& word);
// Such as "ib0", "eth" or "Rail-A", but not the hosts "roce-a" and "ib-server".
bool IsWordForARail(const std::string& word);
// Such as "n1-ib0".
bool HasWordForARail(const std::string& text);
// Such as "gpu01" or "login".
bool HasWordForAKindOfNode(const std::string& word);

}  // namespace simverbs::mesh::hosts
