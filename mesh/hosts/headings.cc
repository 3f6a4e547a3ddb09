#include "headings.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr std::string_view kForNames[] = {"name",     "host",     "hostname", "node",
                                          "nodename", "nodelist", "hostlist", "machine",
                                          "server",   "fqdn",     "list"};
constexpr std::string_view kForRails[] = {"rail",       "ib",     "ibp",  "ibs", "ipoib",
                                          "infiniband", "roce",   "rdma", "mlx", "hca",
                                          "hsn",        "fabric", "plane"};
constexpr std::string_view kForAddresses[] = {
    "ip", "ipv", "addr", "address", "addresses", "ipaddr", "ipaddress", "nic", "port", "interface"};
// The names of Linux's interfaces start with these.
constexpr std::string_view kForInterfaces[] = {"eth", "eno", "ens", "enp", "bond"};
constexpr std::string_view kForSwitches[] = {"switch", "switches", "switchname", "leaf", "tor"};
// Columns that may hold addresses or switches, but never those of a rail.
constexpr std::string_view kForOthers[] = {
    "bmc",          "ipmi",       "ilo",     "idrac",   "drac",   "oob",      "mgmt",
    "mgt",          "management", "pdu",     "gateway", "gw",     "router",   "mask",
    "netmask",      "broadcast",  "dns",     "ntp",     "mac",    "guid",     "gid",
    "vip",          "hop",        "nexthop", "peer",    "remote", "neighbor", "neighbour",
    "firmware",     "fw",         "version", "model",   "serial", "spine",    "xcc",
    "imm",          "cimc",       "ilom",    "redfish", "lom",    "admin",    "console",
    "provisioning", "pxe",        "bmcip",   "bmcaddr", "ipmiip", "ipmiaddr", "mgmtip",
    "tag",          "core"};
constexpr std::string_view kForInfiniBand[] = {"ib", "ibp", "ibs", "ipoib", "infiniband"};
constexpr std::string_view kForEthernet[] = {"eth", "ethernet", "roce"};

bool IsAmong(std::span<const std::string_view> list, std::string_view word) {
  return std::ranges::any_of(list, [&](std::string_view each) {
    return word == each || (word.ends_with('s') && word.substr(0, word.size() - 1) == each);
  });
}

bool HasAny(std::span<const std::string> words, std::span<const std::string_view> list) {
  return std::ranges::any_of(words, [&](const std::string& word) { return IsAmong(list, word); });
}

// Such a word says nothing of the network.
bool IsGeneral(const std::string& word) {
  return IsAmong(kForNames, word) || IsAmong(kForAddresses, word) || IsAmong(kForSwitches, word);
}

bool IsKnown(const std::string& word) {
  return IsGeneral(word) || IsAmong(kForRails, word) || IsAmong(kForOthers, word);
}

bool IsLetter(char byte) { return absl::ascii_isalpha(byte) || !absl::ascii_isascii(byte); }
bool IsDigit(char byte) { return absl::ascii_isdigit(byte); }

// The words and the runs of digits, in lower case. "BmcIp" is two words, and "RoCE" is one.
Words PartsOf(const std::string& text) {
  Words parts;
  char last = ' ';
  for (const char byte : text) {
    const bool is_at_a_hump = absl::ascii_islower(last) && absl::ascii_isupper(byte);
    const bool goes_on = (IsLetter(byte) && IsLetter(last)) || (IsDigit(byte) && IsDigit(last));
    last = byte;
    if (!IsLetter(byte) && !IsDigit(byte)) continue;
    if (!goes_on || (is_at_a_hump && IsKnown(parts.back()))) parts.emplace_back();
    parts.back() += absl::ascii_tolower(byte);
  }
  return parts;
}

// "IP/mask" and "IP (with netmask)" hold addresses, so the words of such a remark are left out.
// "IP mask", "IP (netmask)" and "IP (BMC/mask)" do not hold those of a rail.
Words PartsWithoutRemarkOnTheMask(const std::string& text) {
  const size_t at = std::min(text.find_first_of("/("), text.size());
  Words parts = PartsOf(text.substr(0, at));
  Words remark = PartsOf(text.substr(at));
  const size_t masks =
      std::erase_if(remark, [](const std::string& word) { return word.ends_with("mask"); });
  std::erase(remark, "subnet");
  const bool is_added = masks != 0 && (text[at] == '/' || text[at + 1] == '+' || !remark.empty());
  if (!is_added || !HasAny(parts, kForAddresses) || HasAny(remark, kForOthers))
    return PartsOf(text);
  std::ranges::copy_if(remark, std::back_inserter(parts), HasDigit);
  return parts;
}

Subject SubjectOf(const Heading& heading) {
  const Words& words = heading.words;
  if (HasAny(words, kForOthers)) return Subject::kOther;
  const auto of_switch = std::ranges::find_if(
      words, [](const std::string& word) { return IsAmong(kForSwitches, word); });
  // "NIC 1 switch" is a switch, and "Switch port" and "Port on leaf" are not.
  if (of_switch != words.end()) {
    const auto from = heading.numbers.empty() ? words.begin() : of_switch;
    return HasAny({from, words.end()}, kForAddresses) ? Subject::kOther : Subject::kSwitch;
  }
  if (HasAny(words, kForRails)) return Subject::kRail;
  if (HasAny(words, kForInterfaces)) return Subject::kAddress;
  if (heading.text.empty() || !std::ranges::all_of(words, IsGeneral)) return Subject::kUnknown;
  // A number alone counts the addresses.
  return words.empty() || HasAny(words, kForAddresses) ? Subject::kAddress : Subject::kName;
}

}  // namespace

Heading ReadHeading(const std::string& text) {
  Heading heading{text};
  std::string last;
  for (const std::string& part : PartsWithoutRemarkOnTheMask(text)) {
    const std::string before = std::exchange(last, part);
    if (before == "ipv") continue;
    const bool is_a_speed = part == "g" && HasDigit(before);
    const bool is_a_number = IsDigit(part[0]) || (part.size() == 1 && !is_a_speed);
    const bool counts_switches = is_a_number && IsAmong(kForSwitches, before);
    if (!IsGeneral(part) && !counts_switches) heading.network += part + " ";
    if (is_a_number) {
      heading.numbers.push_back(ParseInteger(part).value_or(static_cast<unsigned char>(part[0])));
    } else {
      heading.words.push_back(part);
    }
  }
  heading.subject = SubjectOf(heading);
  if (HasAny(heading.words, kForEthernet)) heading.link_layer = LinkLayer::kEthernet;
  if (HasAny(heading.words, kForInfiniBand)) heading.link_layer = LinkLayer::kInfiniBand;
  return heading;
}

bool IsSameHeading(const std::string& a, const std::string& b) {
  const auto plain = [](const std::string& text) {
    return absl::StrReplaceAll(Lower(text), {{" ", ""}, {"_", ""}, {"-", ""}, {"#", ""}});
  };
  return plain(a) == plain(b);
}

bool IsWordForAName(const std::string& word) {
  const Heading heading = ReadHeading(word);
  return heading.subject == Subject::kName && heading.numbers.empty() &&
         (heading.words.size() == 1 || heading.words.back() == "name");
}

bool IsWordForARail(const std::string& word) {
  const Words parts = PartsOf(word);
  if (parts.empty() || !HasWordForARail(parts[0])) return false;
  // Such as "ibp24s0".
  if (parts.size() > 1 && IsDigit(parts[1][0]) && word.find_first_of("-.") == std::string::npos)
    return true;
  const bool counts_by_letters = parts[0] == "rail" || parts[0] == "fabric" || parts[0] == "plane";
  return std::all_of(parts.begin() + 1, parts.end(), [&](const std::string& part) {
    return IsDigit(part[0]) || IsAmong(kForAddresses, part) ||
           (part.size() == 1 && counts_by_letters);
  });
}

bool HasWordForARail(const std::string& text) {
  const Words parts = PartsOf(text);
  return HasAny(parts, kForRails) || HasAny(parts, kForAddresses) || HasAny(parts, kForInterfaces);
}

bool HasWordForAKindOfNode(const std::string& word) {
  constexpr std::string_view kKinds[] = {"cpu", "gpu", "mem", "compute", "login", "head"};
  const std::string lower = Lower(word);
  return std::ranges::any_of(
      kKinds, [&](std::string_view kind) { return lower.find(kind) != std::string::npos; });
}

}  // namespace simverbs::mesh::hosts
