#include "interface_names.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "headings.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

// One way to read a name as that of a node and one of its interfaces.
struct Reading {
  bool is_surely_right() const {
    return IsWordForARail(interface) || is_of_a_bmc() || (interface == "mgmt" && HasDigit(node));
  }
  bool is_of_a_bmc() const {
    return interface == "bmc" || interface == "ipmi" || interface == "ilo" || interface == "idrac";
  }
  // "gpu" and "gpu-admin" may well be two nodes.
  bool is_of_management() const {
    return HasDigit(node) ? ReadHeading(interface).subject == Subject::kOther : interface == "bmc";
  }

  std::string node{};
  std::string interface {};
};

std::string ShortNameOf(const std::string& name) { return Lower(name.substr(0, name.find('.'))); }

std::vector<Reading> ReadingsOf(const std::string& name) {
  std::vector<Reading> readings;
  for (size_t at = 1; at < name.size(); ++at) {
    if (name[at] == '-') {
      readings.push_back({name.substr(0, at), name.substr(at + 1)});
      readings.push_back({name.substr(at + 1), name.substr(0, at)});
    } else if (absl::ascii_isdigit(name[at - 1]) && absl::ascii_isalpha(name[at])) {
      const Reading joined{name.substr(0, at), name.substr(at)};
      if (joined.is_surely_right()) readings.push_back(joined);
    }
  }
  return readings;
}

// The node that the name surely belongs to: "n1" for "n1-ib0", "n1-mgmt" and "n1bmc".
std::string OwnerOf(const std::string& name) {
  for (const Reading& reading : ReadingsOf(name)) {
    if (!name.starts_with(reading.node) || reading.interface.find('-') != std::string::npos)
      continue;
    if (reading.is_surely_right()) return reading.node;
  }
  return name;
}

absl::Status SameNodeAgain(const std::string& path, const HostsLine& line, size_t other) {
  return Mistake(path, line.number,
                 Quote(line.name) +
                     Format(" seems to be the node of line %zu again, as in /etc/hosts; ", other) +
                     "give each node one line, with its name and then the addresses of its rails");
}

}  // namespace

absl::Status CheckOneLineForEachNode(const HostsFile& file, bool is_like_etc_hosts) {
  // Each gives the number of a line.
  std::map<std::string, size_t> names;
  std::map<std::string, size_t> owners;
  for (const HostsLine& line : file.lines) {
    if (IsAddress(line.name)) continue;
    const std::string name = ShortNameOf(line.name);
    names.emplace(name, line.number);
    if (!is_like_etc_hosts) continue;
    const auto [earlier, is_new] = owners.emplace(OwnerOf(name), line.number);
    if (!is_new) return SameNodeAgain(file.path, line, earlier->second);
  }
  for (const HostsLine& line : file.lines) {
    const std::string name = ShortNameOf(line.name);
    for (const Reading& reading : ReadingsOf(name)) {
      const bool may_be_any_interface = is_like_etc_hosts && HasDigit(reading.node) &&
                                        !ReadHeading(reading.interface).words.empty();
      if (names.contains(reading.node) && (reading.is_of_management() || may_be_any_interface))
        return SameNodeAgain(file.path, line, names.at(reading.node));
      // Beside "r1-mgmt", the name "r1-data" is an interface too, but "r1-gpu" and "r1-a1" are
      // nodes.
      const bool is_like_a_node =
          HasDigit(reading.interface) || HasWordForAKindOfNode(reading.interface);
      if (may_be_any_interface && !is_like_a_node && owners.contains(reading.node) &&
          reading.node != OwnerOf(name))
        return SameNodeAgain(file.path, line, owners.at(reading.node));
    }
  }
  return absl::OkStatus();
}

bool IsTheBmcOf(const std::string& node, const std::string& word) {
  return std::ranges::any_of(ReadingsOf(ShortNameOf(word)), [&](const Reading& reading) {
    return reading.node == ShortNameOf(node) && reading.is_of_a_bmc();
  });
}

}  // namespace simverbs::mesh::hosts
