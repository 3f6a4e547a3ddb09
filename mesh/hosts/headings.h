// What the heading of a table's column says about it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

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
  bool is_all_known = true;  // No word of it is outside our lists.
  // Such as "rdma-a" or "roceServer": several words, of which the last is not name, IP or nodes.
  bool is_like_a_host_name = false;
  // "RoCE IP 2" has the family "roce" and the numbers {2}. A lone letter counts as a number.
  std::string family{};
  std::vector<uint64_t> numbers{};
  std::string rail_words{};  // "Rail 0 VIP" has "rail".
  // What it is about, up to any word for a switch: "Rail 1 IP" and "Rail 1 leaf" have "rail 1".
  std::string topic{};
  LinkLayer link_layer = LinkLayer::kUnsaid;
};

Heading ReadHeading(const std::string& text);

// Whatever their letter case, and the blanks, dashes and underscores in them.
bool IsSameHeading(const std::string& a, const std::string& b);

// Such as "ib0" or "eth".
bool IsWordForARail(const std::string& word);
// Such as "n1-ib0".
bool HasWordForARail(const std::string& text);

}  // namespace simverbs::mesh::hosts
